"""The Python functions for one study, which the commands call too."""

from collections.abc import Callable
from pathlib import Path

from photopeak.anatomy import label_anatomy, organs_on, working_ct
from photopeak.errors import RefusalError
from photopeak.findings import LesionSettings, Result
from photopeak.identity import Identity
from photopeak.imaging import (
    NiftiPair,
    ReadOptions,
    Study,
    is_nifti,
    read_dicom_ct,
    read_nifti_ct,
    save_volume,
    volume_fingerprint,
)
from photopeak.models import open_models
from photopeak.pipeline import Request, analyse, check_scan
from photopeak.quantify import Delineation
from photopeak.reporting import OUTPUTS, destination_of, write_outputs

PathLike = str | Path


def analyze(
    path: PathLike | None = None,
    out: PathLike | None = None,
    *,
    pet: PathLike | None = None,
    ct: PathLike | None = None,
    organs: PathLike | None = None,
    models: PathLike | None = None,
    delineation: str = Delineation.NETWORK,
    min_volume_ml: float = LesionSettings.min_volume_ml,
    smooth_mm: float = 0.0,
    options: ReadOptions = ReadOptions(),
    dicom: bool = False,
    volumes: bool = False,
    progress: Callable[[str], None] = lambda _stage: None,
) -> Result:
    """The lung lesions of one FDG PET/CT, and its foci anywhere, found and measured.

    Give `path`, a DICOM folder, zip or DICOMDIR; or `pet` and `ct`, NIfTI files in SUV and HU.
    The report and the other outputs are written to the folder `out`, if it is given;
    with `dicom`, so are a SEG, a structured report, an RTSTRUCT and key images.
    Input that cannot be used raises `RefusalError`.
    """
    settings = LesionSettings(delineation, min_volume_ml, smooth_mm=smooth_mm)  # type: ignore[arg-type]
    if dicom and (path is None or out is None):
        raise RefusalError(
            "DICOM results are filed in the DICOM study that they came from, and need a folder.",
            "Give the study's folder or zip and a folder for the outputs, or leave out {field}.",
            "not_applicable",
            "dicom",
        )
    request = Request(
        source=_source(path, pet, ct),
        options=options,
        settings=settings,
        organs=None if organs is None else Path(organs),
    )

    def with_room(study: Study) -> Study:
        if out is not None:
            destination_of(study, Path(out), pet, ct, organs).check(*OUTPUTS)
        return study

    analysis = analyse(request, open_models(models), with_room, progress)
    if out is not None:
        progress("Writing the report")
        with destination_of(analysis.study, Path(out), pet, ct, organs).staged() as stage:
            write_outputs(analysis, stage, dicom=dicom, volumes=volumes)
    return analysis.result


def check_identity(
    path: PathLike, *, models: PathLike | None = None, options: ReadOptions = ReadOptions()
) -> Identity:
    """Whether a DICOM study's images fit its recorded sex, age and weight.

    It needs no CT, and no weight or dose. Input that cannot be used raises `RefusalError`.
    """
    return check_scan(Path(path), options, open_models(models))[1]


def write_organs(path: Path, out: Path, models: Path | None, options: ReadOptions) -> list[str]:
    """The repairs made in labelling a DICOM study's CT, or a NIfTI CT, on its own grid."""
    networks = open_models(models)
    networks.start_loading(["organs", "anatomy"])
    if is_nifti(path):
        ct, repairs = read_nifti_ct(path)
    else:
        assembly = read_dicom_ct(path, options)
        ct, repairs = assembly.volume, assembly.repairs
    organs = label_anatomy(working_ct(ct), networks)
    save_volume(organs_on(organs, ct.grid), out, f"Photopeak organs {volume_fingerprint(ct)}")
    return repairs


def _source(path: PathLike | None, pet: PathLike | None, ct: PathLike | None) -> Path | NiftiPair:
    if path is not None and pet is None and ct is None:
        return Path(path)
    if path is None and pet is not None and ct is not None:
        return NiftiPair(Path(pet), Path(ct))
    if path is None and pet is None and ct is None:
        raise RefusalError(
            "No study was given.", "Give its DICOM folder or zip.", "missing", "path"
        )
    raise RefusalError(
        "A study is either DICOM, or a PET and a CT in NIfTI.",
        "Leave out the folder or zip, or the NIfTI files." if path else "Give {field} too.",
        "conflict" if path else "missing",
        "pet" if pet is None else "ct",
    )
