"""What the evaluations of lesions and of organs both write."""

from collections.abc import Iterable, Mapping, Sequence
from math import isfinite
from pathlib import Path
from typing import Any

from photopeak.cohorts.lung.cases import LabelledCase
from photopeak.evaluation.estimates import as_json
from photopeak.evaluation.figures import Figure
from photopeak.evaluation.files import Csv, write_evaluation
from photopeak.models.store import read_card
from photopeak.reporting.document import Section

GALLERY_SIZE = 10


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
    write_evaluation(out, task, f"Evaluation of {task}", sections, rounded, metrics)


def _cell(value: object) -> object:
    if isinstance(value, float):
        return round(value, 4) if isfinite(value) else None
    return value
