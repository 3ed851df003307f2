"""An evaluation's page, figures and tables, written whole or not at all."""

import json
from collections.abc import Iterable, Mapping, Sequence
from math import isfinite
from pathlib import Path
from typing import Any

from photopeak.cohorts import MipCohort
from photopeak.errors import check_format
from photopeak.evaluation.figures import Figure
from photopeak.files import Destination, stored_value
from photopeak.pages import Picture, Section, Table, document_html
from photopeak.tables import write_table

REPORT, METRICS = "evaluation.html", "metrics.json"
_TABLES = ("lesions.csv", "studies.csv", "sites.csv", "organs.csv", "predictions.csv")
_FORMAT_VERSIONS = {
    "lesions": 1,
    "organs": 1,
    "identity": 2,
    "triage": 2,
    "chest": 1,
    "same-patient": 1,
}

Csv = tuple[Sequence[str], Iterable[Sequence[object]]]
"""A header and its rows."""


def check_destination(out: Path, task: str) -> None:
    """Refuses, before hours of work, a folder that is unwritable or holds other work."""
    _destination(out, task).check(REPORT, METRICS, *_TABLES)


def write_evaluation(
    out: Path,
    task: str,
    title: str,
    sections: Sequence[Section],
    tables: Mapping[str, Csv],
    metrics: Mapping[str, Any],
) -> None:
    page = document_html(title, sections)
    stored = {"format_version": _FORMAT_VERSIONS[task], "task": task, **metrics}
    with _destination(out, task).staged() as stage:
        (stage / REPORT).write_text(page, "utf-8")
        (stage / METRICS).write_text(f"{json.dumps(stored, indent=2)}\n", "utf-8")
        for name, (header, rows) in tables.items():
            write_table(stage / name, header, (list(map(_rounded, row)) for row in rows))


def _destination(out: Path, task: str) -> Destination:
    def is_own() -> bool:
        return stored_value(out / METRICS, "task") == task

    if is_own():
        version = stored_value(out / METRICS, "format_version")
        check_format(out / METRICS, version, _FORMAT_VERSIONS[task])
    return Destination(out, "evaluation", task, is_own)


def _rounded(value: object) -> object:
    if isinstance(value, float):
        return round(value, 4) if isfinite(value) else None
    return value


def section_or(
    why_empty: str,
    title: str,
    paragraphs: Sequence[str] = (),
    tables: Sequence[Table] = (),
    pictures: Sequence[Picture] = (),
) -> Section:
    """A section without its empty tables, or, if it has nothing to show, with the reason."""
    tables = [table for table in tables if table.rows]
    return Section(title, paragraphs if tables or pictures else [why_empty], tables, pictures)


def table_of_shares(figures: Sequence[Figure]) -> Table:
    return Table("", ("", "Patients", "Share"), [(f.name, f.patients, f.shown) for f in figures])


def mip_cohort_summary(
    cohort: MipCohort, task: str, version: str, trained_on: int, *more: str
) -> tuple[Section, dict[str, Any]]:
    """What a model was measured on, for the page and for metrics.json."""
    scans, patients = len(cohort.cases), len(cohort.first_scans)
    lines = [
        f"Model {version}, on {scans} scans of {patients} patients. Figures count each patient's "
        "first scan, and brackets hold 95% intervals.",
        *more,
    ]
    if trained_on:
        lines.append(
            f"The model was trained on {trained_on} of these scans. Each of those was judged only "
            "by the member of the ensemble that never saw it, calibrated without it, so the "
            "figures are cross-validated."
        )
    left_out = Table("Studies left out", ("Study", "Why"), cohort.left_out)
    return Section("The cohort", lines, [left_out] if cohort.left_out else []), {
        "studies": scans,
        "patients": patients,
        "studies_trained_on": trained_on,
        "studies_left_out": len(cohort.left_out),
        "versions": {task: version},
    }
