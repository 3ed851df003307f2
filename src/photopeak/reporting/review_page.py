"""The report and the table of a reviewed result, with the automatic values beside the reader's."""

import io
from pathlib import Path

from PIL import Image

from photopeak.reporting import review_wording
from photopeak.reporting.document import Picture, Section, Table, document_html
from photopeak.reporting.key_images import shown_findings
from photopeak.reporting.pictures import embedded
from photopeak.review.reviewed import Finding, Reviewed
from photopeak.tables.writing import write_table

_MEASURES = {
    "suv_max": "SUVmax",
    "suv_peak": "SUVpeak",
    "suv_mean": "SUVmean",
    "volume_ml": "Volume, mL",
    "tlg_g": "TLG, g",
}


def reviewed_html(reviewed: Reviewed, key_images: list[Image.Image]) -> str:
    result, study = reviewed.automatic, reviewed.automatic.study
    verdict, *lines = review_wording.report_lines(reviewed)
    header = ("Finding", "Decision", "Outline", *_MEASURES.values(), "Automatic: mL", "TLG, g")
    rows = [
        (
            f"{review_wording.title(finding)}, {finding.measured.side}",
            "added" if finding.origin == "added" and finding.counts else finding.verdict,
            finding.method,
            *(None if value is None else f"{value:.1f}" for value in _values(finding)),
        )
        for finding in reviewed.findings
    ]
    captions = ["Summary", *map(review_wording.title, shown_findings(reviewed))]
    inputs = [(one.name, one.shown, one.source) for one in result.suv.inputs]
    names = (study.patient_name, study.patient_id, study.date, study.accession_number)
    return document_html(
        " · ".join(filter(None, names)),
        [
            Section(verdict.rstrip("."), lines, [Table("", header, rows)] if rows else []),
            Section("Key images", pictures=list(map(_picture, captions, key_images))),
            Section(
                "How SUV was derived",
                [f"{result.suv.rule}.", *result.repairs, *result.notes],
                [Table(f"PET {study.pet_series}", ("Input", "Value", "Source"), inputs)],
            ),
        ],
    )


def write_findings_csv(reviewed: Reviewed, path: Path) -> None:
    """Only the findings that count, so that a column adds up to the total."""
    header = ("id", "site", "side", "origin", "outline", *_MEASURES)
    rows = (
        (
            *(one.id, one.site, one.measured.side, one.origin, one.method),
            *(None if value is None else round(value, 3) for value in _values(one)),
        )
        for one in reviewed.counted
    )
    write_table(path, (*header, "automatic_volume_ml", "automatic_tlg_g"), rows)


def _values(finding: Finding) -> list[float | None]:
    automatic = finding.automatic
    first = (automatic.volume_ml, automatic.tlg_g) if automatic else (None, None)
    return [*(getattr(finding.measured, name) for name in _MEASURES), *first]


def _picture(caption: str, image: Image.Image) -> Picture:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=88, subsampling=0)
    return Picture(caption, embedded(buffer.getvalue(), "jpeg"))
