"""Read, analyse and write one study."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from pydicom import Dataset

from photopeak.analysis import Analysis, analyse_study
from photopeak.errors import RefusalError, refusing_unwritable
from photopeak.imaging.destination import save_volume, staged
from photopeak.imaging.dicom.reading import read_dicom_ct, read_dicom_study
from photopeak.imaging.geometry import Volume
from photopeak.imaging.nifti import is_nifti_name, read_nifti, write_nifti
from photopeak.imaging.nifti_study import read_nifti_ct, read_nifti_study, volume_fingerprint
from photopeak.imaging.options import ReadOptions
from photopeak.imaging.study import Study
from photopeak.lung.inputs import working_ct
from photopeak.lung.organ_segmentation import organs_on, segment_organs
from photopeak.lung.settings import Delineation, LesionSettings
from photopeak.models.store import load_model, start_loading
from photopeak.reporting.page import report_html
from photopeak.reporting.table import write_lesions_csv
from photopeak.results import Result
from photopeak.review.reviewed import Reviewed

OUTPUTS = (
    *("report.html", "result.json", "lesions.csv"),
    *("lesions.nii.gz", "review_foci.nii.gz", "organs.nii.gz"),
)
_DICOM_OUTPUT = re.compile(r"(seg|sr|rtstruct|key-image-\d+)\.dcm")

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
    options: ReadOptions = ReadOptions(),
    dicom: bool = False,
    progress: Callable[[str], None] = lambda _stage: None,
) -> Result:
    """Find and measure the lung lesions of one FDG PET/CT.

    Give `path`, a DICOM folder, zip or DICOMDIR; or `pet` and `ct`, NIfTI files in SUV and HU.
    The report and the other outputs are written to the folder `out`, if it is given;
    with `dicom`, so are a SEG, a structured report, an RTSTRUCT and key images.
    Input that cannot be used raises `RefusalError`.
    """
    settings = LesionSettings(delineation, min_volume_ml)  # type: ignore[arg-type]
    if dicom and (path is None or out is None):
        raise RefusalError(
            "DICOM results are filed in the DICOM study that they came from, and need a folder.",
            "Give the study's folder or zip and --out, or leave out --dicom.",
        )
    site_models = None if models is None else Path(models)
    start_loading(("organs", "lesions", "triage", "landmarks"), site_models)
    progress("Reading the study")
    study = read_study(path, pet, ct, options)
    if out is not None:
        _check_holds_no_other_study(Path(out), study)
        _check_spares_inputs(Path(out), pet, ct, organs)
    analysis = analyse_study(
        study,
        settings,
        models=site_models,
        organ_labels=None if organs is None else read_nifti(Path(organs)),
        progress=progress,
    )
    if out is not None:
        progress("Writing the report")
        write_outputs(analysis, Path(out), dicom=dicom)
    return analysis.result


def write_organs(path: Path, out: Path, models: Path | None, options: ReadOptions) -> list[str]:
    """Label a DICOM study's CT, or a NIfTI CT, on its own grid. Returns the repairs made."""
    start_loading(["organs"], models)
    if is_nifti_name(path):
        ct, repairs = read_nifti_ct(path)
    else:
        assembly = read_dicom_ct(path, options)
        ct, repairs = assembly.volume, assembly.repairs
    organs = segment_organs(working_ct(ct), load_model("organs", models).network)
    save_volume(organs_on(organs, ct.grid), out, f"Photopeak organs {volume_fingerprint(ct)}")
    return repairs


def read_study(
    path: PathLike | None, pet: PathLike | None, ct: PathLike | None, options: ReadOptions
) -> Study:
    if path is not None and pet is None and ct is None:
        return read_dicom_study(Path(path), options)
    if path is not None or pet is None or ct is None:
        raise RefusalError(
            "A study is either DICOM, or a PET and a CT in NIfTI.",
            "Give its folder or zip, or else both --pet and --ct.",
        )
    if options.given:
        raise RefusalError(
            f"{options.given[0]} applies to DICOM; a NIfTI PET is in SUV already.", "Leave it out."
        )
    return read_nifti_study(Path(pet), Path(ct))


def _check_holds_no_other_study(out: Path, study: Study) -> None:
    with refusing_unwritable(out):
        present = outputs_in(out)
    if not present:
        return
    try:
        is_same = Result.load(out / "result.json").study.fingerprint == study.info.fingerprint
    except RefusalError:
        is_same = False
    if not is_same or not all(path.is_file() for path in present):
        raise RefusalError(
            f"{out} holds a {present[0].name} that is not from this study's PET.",
            "Choose another --out, or move those files away.",
        )


def _check_spares_inputs(out: Path, *inputs: PathLike | None) -> None:
    outputs = {(out / name).resolve() for name in OUTPUTS}
    for path in filter(None, inputs):
        if Path(path).resolve() in outputs:
            raise RefusalError(
                f"{path} is an input, and an output would replace it.",
                "Rename it, or choose another --out.",
            )


def outputs_in(folder: Path) -> list[Path]:
    dicom = sorted(path for path in folder.glob("*.dcm") if _DICOM_OUTPUT.fullmatch(path.name))
    return [*(folder / name for name in OUTPUTS if (folder / name).exists()), *dicom]


def write_outputs(analysis: Analysis, out: Path, *, dicom: bool = False) -> None:
    """Whole or not at all, and never over another study's."""
    result, labels = analysis.result, analysis.labels
    is_lesion = labels.array <= len(result.lesions)
    volumes = {
        "lesions": labels.with_array(np.where(is_lesion, labels.array, 0)),
        "review_foci": labels.with_array(np.where(is_lesion, 0, labels.array)),
        "organs": organs_on(analysis.organs, labels.grid),
    }
    with staged(out) as stage, refusing_unwritable(out):
        (stage / "report.html").write_text(report_html(analysis), "utf-8")
        (stage / "result.json").write_text(result.model_dump_json(indent=2) + "\n", "utf-8")
        write_lesions_csv(result, stage / "lesions.csv")
        for name, volume in volumes.items():
            write_nifti(volume, stage / f"{name}.nii.gz")
        if dicom:
            write_dicom(analysis.study, Reviewed.of(result), labels, stage)
        _check_holds_no_other_study(out, analysis.study)  # Another run may have got there first.
        outdated = [path for path in outputs_in(out) if not (stage / path.name).exists()]
    with refusing_unwritable(out):
        for path in outdated:
            path.unlink()


def write_dicom(
    study: Study, reviewed: Reviewed, labels: Volume, folder: Path, replaces: Sequence[Dataset] = ()
) -> None:
    # Imported here, since highdicom takes half a second to load.
    from photopeak.reporting.dicom.export import write_dicom_results
    from photopeak.reporting.key_images import key_images

    pictures = key_images(study, reviewed, labels)
    write_dicom_results(study, reviewed, labels, pictures, folder, replaces)
