"""The Python functions for one study, which the commands call too."""

from collections.abc import Callable, Iterable
from pathlib import Path

from photopeak import pseudonyms
from photopeak.anatomy import label_anatomy, organs_on, working_ct
from photopeak.errors import RefusalError
from photopeak.findings import LesionSettings, Result
from photopeak.identity import Identity
from photopeak.imaging import (
    NiftiPair,
    PetStudy,
    ReadOptions,
    is_nifti,
    read_dicom_ct,
    read_nifti_ct,
    save_volume,
    source_at,
    volume_fingerprint,
)
from photopeak.models import open_models
from photopeak.pipeline import Request, analyse, check_scan
from photopeak.quantify import Delineation
from photopeak.reporting import OUTPUTS, VOLUMES, destination_of, write_outputs

PathLike = str | Path
_EITHER = "A study is either DICOM, or a PET and a CT in NIfTI."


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
    pseudonymise: PathLike | None = None,
    progress: Callable[[str], None] = lambda _stage: None,
    on_patch: Callable[[int, int], None] = lambda _done, _total: None,
) -> Result:
    """The lung lesions of one FDG PET/CT, and its foci anywhere, found and measured.

    Give `path`, a DICOM folder, zip or DICOMDIR, or a folder with suv.nii.gz and ct.nii.gz; or
    `pet` and `ct`, NIfTI files in SUV and HU. The report and the other outputs are written to the
    folder `out`, if it is given; with `dicom`, so are a SEG, a structured report, an RTSTRUCT and
    key images, and with `volumes`, the SUV and the CT. `pseudonymise` is a key's file.
    Input that cannot be used raises `RefusalError`.
    """
    if path is None and pet is not None and ct is None:
        raise RefusalError(_EITHER, "Give {field} too.", "missing", "ct")
    request = Request(
        source=_source(path, pet, ct),
        options=options,
        settings=LesionSettings(delineation, min_volume_ml, smooth_mm=smooth_mm),  # type: ignore[arg-type]
        organs=None if organs is None else Path(organs),
    )
    return _result_of(request, models, out, dicom, volumes, pseudonymise, progress, on_patch)


def measure(
    path: PathLike | None = None,
    mask: PathLike | None = None,
    out: PathLike | None = None,
    *,
    label: str | int | Iterable[str | int] = (),
    pet: PathLike | None = None,
    ct: PathLike | None = None,
    organs: PathLike | None = None,
    models: PathLike | None = None,
    smooth_mm: float = 0.0,
    options: ReadOptions = ReadOptions(),
    dicom: bool = False,
    volumes: bool = False,
    pseudonymise: PathLike | None = None,
    progress: Callable[[str], None] = lambda _stage: None,
    on_patch: Callable[[int, int], None] = lambda _done, _total: None,
) -> Result:
    """The figures of a mask's structures on a PET of any tracer, with or without its CT.

    `mask` is NIfTI, NRRD, MHA, a DICOM SEG or an RTSTRUCT, on any grid. `label` chooses its
    structures by number or name; by default, organs and planning aids are left out. An FDG PET/CT
    is also searched for what the mask leaves out. The rest is as for `analyze`.
    """
    if mask is None:
        raise RefusalError("No mask was given.", "Give its file as {field}.", "missing", "mask")
    labels = label if isinstance(label, Iterable) and not isinstance(label, str) else [label]
    request = Request(
        source=_source(path, pet, ct),
        options=options,
        settings=LesionSettings(smooth_mm=smooth_mm),
        organs=None if organs is None else Path(organs),
        mask=Path(mask),
        labels=tuple(map(str, labels)),
    )
    return _result_of(request, models, out, dicom, volumes, pseudonymise, progress, on_patch)


def _result_of(
    request: Request,
    models: PathLike | None,
    out: PathLike | None,
    dicom: bool,
    volumes: bool,
    pseudonymise: PathLike | None,
    progress: Callable[[str], None],
    on_patch: Callable[[int, int], None],
) -> Result:
    """With the outputs written, if there is a folder for them."""
    source, folder, key = request.source, None if out is None else Path(out), None
    scans = (source.pet, source.ct) if isinstance(source, NiftiPair) else ()
    inputs = (*scans, request.organs, request.mask)
    if dicom and (scans or folder is None):
        raise RefusalError(
            "DICOM results are filed in the DICOM study that they came from, and need a folder.",
            "Give the study's folder or zip and a folder for the outputs, or leave out {field}.",
            "not_applicable",
            "dicom",
        )
    if pseudonymise is not None:
        key = pseudonyms.read_key(pseudonymise, folder)

    def with_room(study: PetStudy) -> PetStudy:
        if folder:
            named = pseudonyms.pseudonymised_study(study, key) if key else study
            destination_of(named, folder, *inputs).check(*OUTPUTS, *VOLUMES * volumes)
        return study

    analysis = analyse(request, open_models(models), with_room, progress, on_patch)
    if key:
        analysis = pseudonyms.pseudonymised(analysis, key)
    if folder:
        progress("Writing the report")
        with destination_of(analysis.study, folder, *inputs).staged() as stage:
            write_outputs(analysis, stage, dicom=dicom, volumes=volumes)
    return analysis.result


def check_identity(
    path: PathLike, *, models: PathLike | None = None, options: ReadOptions = ReadOptions()
) -> Identity:
    """Whether a DICOM study's images fit its recorded sex, age and weight.

    It needs no CT, and no weight or dose. Input that cannot be used raises `RefusalError`.
    """
    return check_scan(Path(path), options, open_models(models))[1]


def write_organs(
    path: Path,
    out: Path,
    models: Path | None,
    options: ReadOptions,
    on_patch: Callable[[int, int], None] = lambda _done, _total: None,
) -> list[str]:
    """The repairs made in labelling a DICOM study's CT, or a NIfTI CT, on its own grid."""
    networks = open_models(models)
    networks.start_loading(["organs", "anatomy"])
    if is_nifti(path):
        ct, repairs = read_nifti_ct(path)
    else:
        assembly = read_dicom_ct(path, options)
        ct, repairs = assembly.volume, assembly.repairs
    if model := networks.imported("organs"):
        from photopeak.anatomy import imported_organ_map

        organs, doubts = imported_organ_map(model, ct, networks, on_patch)
    else:
        organs, doubts = organs_on(label_anatomy(working_ct(ct), networks), ct.grid), []
    save_volume(organs, out, f"Photopeak organs {volume_fingerprint(ct)}")
    return [*repairs, *doubts]


def _source(path: PathLike | None, pet: PathLike | None, ct: PathLike | None) -> Path | NiftiPair:
    if path is None and pet is not None:
        return NiftiPair(Path(pet), None if ct is None else Path(ct))
    if path is None and ct is None:
        raise RefusalError(
            "No study was given.", "Give its DICOM folder or zip.", "missing", "path"
        )
    if path is None:
        raise RefusalError(_EITHER, "Give {field} too.", "missing", "pet")
    if pet is None and ct is None:
        return source_at(Path(path))
    if pet is None and is_nifti(Path(path)):
        return _source(None, path, ct)
    advice = "Leave out the folder or zip, or the NIfTI files."
    raise RefusalError(_EITHER, advice, "conflict", "pet" if pet is None else "ct")
