"""An evaluation's page and tables, written whole or not at all."""

import json
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from photopeak.errors import RefusalError, refusing_unwritable
from photopeak.imaging.destination import staged
from photopeak.reporting.document import Section, document_html
from photopeak.tables import write_table

REPORT, METRICS = "evaluation.html", "metrics.json"

Csv = tuple[Sequence[str], Iterable[Sequence[object]]]
"""A header and its rows."""


def check_destination(out: Path, task: str) -> None:
    """Before hours of work: it must be writable, and hold nothing of another kind to replace."""
    names = (REPORT, METRICS, "lesions.csv", "studies.csv", "organs.csv", "predictions.csv")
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


def write_evaluation(
    out: Path,
    task: str,
    title: str,
    sections: Sequence[Section],
    tables: Mapping[str, Csv],
    metrics: Mapping[str, Any],
) -> None:
    page = document_html(title, sections)
    with staged(out) as stage, refusing_unwritable(out):
        (stage / REPORT).write_text(page, "utf-8")
        stored = json.dumps({"format_version": 1, "task": task, **metrics}, indent=2)
        (stage / METRICS).write_text(f"{stored}\n", "utf-8")
        for name, (header, rows) in tables.items():
            write_table(stage / name, header, rows)
