"""A study from wherever a user points: DICOM, a folder of NIfTI files, or the files themselves."""

from contextlib import suppress
from pathlib import Path

from photopeak.errors import RefusalError
from photopeak.imaging.dicom.files import Source
from photopeak.imaging.dicom.reading import read_dicom_study, read_pet_study, series_under
from photopeak.imaging.nifti import is_nifti
from photopeak.imaging.nifti_names import NiftiPair, nifti_pair_in
from photopeak.imaging.nifti_study import read_nifti_pet, read_nifti_study
from photopeak.imaging.options import ReadOptions
from photopeak.imaging.study import PetStudy, Study
from photopeak.imaging.suv.tracer import OtherTracerError


def source_at(path: Path) -> Path | NiftiPair:
    """The NIfTI files that a path stands for, or else the path, as DICOM."""
    if is_nifti(path):
        return NiftiPair(path, None)
    pair = nifti_pair_in(path)
    return pair if pair and not _has_dicom_pet(path) else path


def read_any_study(source: Source | NiftiPair, options: ReadOptions) -> PetStudy:
    """A PET of any tracer. With a CT, it is a `Study`."""
    if not isinstance(source, NiftiPair):
        return read_pet_study(source, options)
    if source.ct is None:
        return read_nifti_pet(source.pet, options)
    return read_nifti_study(source.pet, source.ct, options)


def read_fdg_study(source: Source | NiftiPair, options: ReadOptions) -> Study:
    """An FDG PET and its CT, as the search for lesions needs."""
    if not isinstance(source, NiftiPair):
        return read_dicom_study(source, options)
    if source.ct is None:
        raise RefusalError(
            f"{source.pet} comes with no CT, which the search for lesions needs.",
            "Give a folder with suv.nii.gz and ct.nii.gz, or the PET and the CT apart.",
            "missing",
        )
    study = read_nifti_study(source.pet, source.ct, options)
    if not study.is_fdg:
        raise OtherTracerError(
            "The tracer is not FDG.",
            "Lesion detection is for FDG only, though a mask can be measured with any tracer. "
            "If it is FDG after all, give FDG as {field}.",
            "not_applicable",
            "tracer",
        )
    return study


def _has_dicom_pet(folder: Path) -> bool:
    """Such a PET outranks volumes that were written beside it, since it has its headers."""
    with suppress(RefusalError), series_under(folder) as series:
        return any(one.modality == "PT" for one in series)
    return False
