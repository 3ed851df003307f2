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
from photopeak.evaluation.files import METRICS, REPORT, Csv, write_evaluation
from photopeak.models.store import read_card
from photopeak.reporting.document import Section

GALLERY_SIZE = 10


def check_destination(out: Path, task: str) -> None:
    """Before hours of work: it must be writable, and hold nothing of another kind to replace."""
    names = (REPORT, METRICS, "lesions.csv", "studies.csv", "organs.csv")
    with refusing_unwritable(out):
        nearest = next(path for path in (out, *out.absolute().parents) if path.exists())
        tempfile.TemporaryFile(dir=nearest).close()
        present = [name for name in names if (out / name).exists()]
    try:
        is_ours = json.loads((out / METRICS).read_bytes())["task"] == task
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
    rounded: dict[str, Csv] = {
        name: (header, [list(map(_cell, row)) for row in rows])
        for name, (header, rows) in tables.items()
    }
    labelled = {"format_version": 1, "task": task, **metrics}
    write_evaluation(out, f"Evaluation of {task}", sections, rounded, labelled)


def _cell(value: object) -> object:
    if isinstance(value, float):
        return round(value, 4) if isfinite(value) else None
    return value
