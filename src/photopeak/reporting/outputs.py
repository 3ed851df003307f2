"""One study's output files."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from photopeak.anatomy import organs_on
from photopeak.files import Destination, stored_value
from photopeak.findings import Analysis, Review, ReviewJson
from photopeak.imaging import PetStudy, write_nifti, write_nifti_pet
from photopeak.records import Record
from photopeak.reporting.edition import FIRST, Edition
from photopeak.reporting.page import report_html
from photopeak.reporting.table import write_foci_csv, write_lesions_csv

_JOB = "analysis"
_DICOM_OUTPUT = re.compile(r"(seg|sr|rtstruct|key-image-\d+)\.dcm")
OUTPUTS = (
    *("report.html", "result.json", "lesions.csv", "review_foci.csv"),
    *("lesions.nii.gz", "review_foci.nii.gz", "organs.nii.gz"),
)
VOLUMES = ("suv.nii.gz", "ct.nii.gz")


def destination_of(study: PetStudy, out: Path, *inputs: str | Path | None) -> Destination:
    """`out` as the folder of this study's outputs, which spare the files in `inputs`."""
    fingerprint = study.info.fingerprint

    def is_own() -> bool:
        return bool(stored_value(out / "result.json", "study", "fingerprint") == fingerprint)

    spared = [Path(path) for path in inputs if path]
    earlier, key_id = _unrecorded_dicom(out), study.info.key_id
    return Destination(out, _JOB, fingerprint, is_own, earlier, spared, key_id=key_id)


def _unrecorded_dicom(out: Path) -> dict[str, str]:
    """Our DICOM results in a folder of format 1, which must not stand beside newer figures."""
    if stored_value(out / "result.json", "schema_version") != 1:
        return {}
    from pydicom import dcmread

    names = {}
    for path in out.glob("*.dcm"):
        with suppress(Exception):  # pydicom raises many kinds on what is not DICOM.
            if _DICOM_OUTPUT.fullmatch(path.name) and dcmread(path).Manufacturer == "Photopeak":
                names[path.name] = ""
    return names


def write_outputs(
    analysis: Analysis, folder: Path, *, dicom: bool = False, volumes: bool = False
) -> None:
    """An automatic result's files, into a folder that is empty and the caller's alone."""
    result, study = analysis.result, analysis.study

    def write_images() -> None:
        """One at a time, since each is as large as the PET."""
        write_nifti(analysis.labels_of(result.lesions), folder / "lesions.nii.gz")
        write_nifti(analysis.labels_of(result.review_foci), folder / "review_foci.nii.gz")
        write_nifti(organs_on(analysis.organs, study.pet.grid), folder / "organs.nii.gz")
        if volumes:
            write_nifti_pet(study, folder / VOLUMES[0])
        if volumes and study.ct:
            write_nifti(study.ct, folder / VOLUMES[1])

    with ThreadPoolExecutor(1) as aside:
        images = aside.submit(write_images)
        _write(analysis, result, *(folder / name for name in OUTPUTS[:3]))
        write_foci_csv(result, folder / OUTPUTS[3])
    images.result()
    if dicom:
        write_dicom(analysis, folder)


def write_signed(analysis: Analysis, review: Review, folder: Path, edition: Edition) -> None:
    """The same for a review. `analysis` has the automatic result, and the reader's outlines."""
    reviewed = replace(analysis, result=analysis.result.after(review))
    paths = (folder / name for name in ("reviewed.html", "reviewed.json", "findings.csv"))
    _write(reviewed, ReviewJson.of(analysis.result, review), *paths, edition=edition)
    write_nifti(reviewed.labels_of(reviewed.result.lesions), folder / "findings.nii.gz")
    write_dicom(reviewed, folder, edition)


def write_dicom(analysis: Analysis, folder: Path, edition: Edition = FIRST) -> None:
    # Imported here, since highdicom takes half a second to load.
    from photopeak.reporting.dicom.export import write_dicom_results

    write_dicom_results(analysis, folder, edition)


def _write(analysis: Analysis, record: Record, *paths: Path, edition: Edition = FIRST) -> None:
    page, json, table = paths
    page.write_text(report_html(analysis, edition), "utf-8")
    json.write_text(record.model_dump_json(indent=2) + "\n", "utf-8")
    write_lesions_csv(analysis.result, table)
