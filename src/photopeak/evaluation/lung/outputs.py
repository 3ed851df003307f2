"""What the evaluations of lesions and of organs both write."""

import json
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from math import isfinite
from pathlib import Path
from typing import Any

from photopeak.cohorts.lung.cases import LabelledCase
from photopeak.errors import RefusalError, refusing_unwritable
from photopeak.evaluation.estimates import as_json
from photopeak.evaluation.figures import Figure
from photopeak.imaging.destination import staged
from photopeak.models.store import read_card
from photopeak.reporting.document import Section, document_html
from photopeak.tables import write_table

REPORT, _METRICS = "evaluation.html", "metrics.json"
GALLERY_SIZE = 10

Csv = tuple[Sequence[str], Iterable[Sequence[object]]]


def check_destination(out: Path, task: str) -> None:
    """Before hours of work: it must be writable, and hold nothing of another kind to replace."""
    names = (REPORT, _METRICS, "lesions.csv", "studies.csv", "organs.csv")
    with refusing_unwritable(out):
        nearest = next(path for path in (out, *out.absolute().parents) if path.exists())
        tempfile.TemporaryFile(dir=nearest).close()
        present = [name for name in names if (out / name).exists()]
    try:
        is_ours = json.loads((out / _METRICS).read_bytes())["task"] == task
    except (OSError, ValueError, KeyError, TypeError):
        is_ours = False
    if present and not is_ours:
        raise RefusalError(
            f"{out} holds a {present[0]} that is not from `evaluate {task}`.",
            "Choose another --out.",
        )


def trained_on(cases: Sequence[LabelledCase], task: str, models: Path | None) -> list[str]:
    seen = {name for name, role in read_card(task, models).cases.items() if role != "validation"}
    # Cases that were simulated from are listed by their own folder's name.
    return [case.name for case in cases if {case.name, case.name.rpartition("/")[2]} & seen]


def keyed(figures: Iterable[Figure]) -> dict[str, Any]:
    return {figure.key: as_json(figure.estimate) for figure in figures}


def write_outputs(
    out: Path,
    task: str,
    sections: Sequence[Section],
    metrics: Mapping[str, Any],
    tables: Mapping[str, Csv],
) -> None:
    page = document_html(f"Evaluation of {task}", sections)
    text = json.dumps({"format_version": 1, "task": task, **metrics}, indent=2)
    with staged(out) as stage, refusing_unwritable(out):
        (stage / REPORT).write_text(page, "utf-8")
        (stage / _METRICS).write_text(f"{text}\n", "utf-8")
        for name, (header, rows) in tables.items():
            write_table(stage / name, header, (list(map(_cell, row)) for row in rows))


def _cell(value: object) -> object:
    if isinstance(value, float):
        return round(value, 4) if isfinite(value) else None
    return value
