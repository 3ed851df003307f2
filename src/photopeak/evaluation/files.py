"""An evaluation's page and tables, written whole or not at all."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from photopeak.errors import refusing_unwritable
from photopeak.imaging.destination import staged
from photopeak.reporting.document import Section, document_html
from photopeak.tables import write_table

REPORT, METRICS = "evaluation.html", "metrics.json"

Csv = tuple[Sequence[str], Iterable[Sequence[object]]]
"""A header and its rows."""


def write_evaluation(
    out: Path,
    title: str,
    sections: Sequence[Section],
    tables: Mapping[str, Csv],
    metrics: Mapping[str, Any] | None = None,
) -> None:
    page = document_html(title, sections)
    with staged(out) as stage, refusing_unwritable(out):
        (stage / REPORT).write_text(page, "utf-8")
        if metrics:
            (stage / METRICS).write_text(f"{json.dumps(metrics, indent=2)}\n", "utf-8")
        for name, (header, rows) in tables.items():
            write_table(stage / name, header, rows)
