"""The folder that a cohort's scores, or a learned tree, are written to."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any

from photopeak.errors import RefusalError, refusing_unwritable, shown_name
from photopeak.imaging.destination import staged
from photopeak.parathyroid.cohort.records import BadRow, Cohort
from photopeak.reporting.document import Section, document_html
from photopeak.tables import write_table

_SHARED_FILES = ("report.html", "problems.csv")
_FILES = {
    "cohort": ("cohort.json", "scores.csv", *_SHARED_FILES),
    "learning": ("learning.json", "tree.json", "tree.svg", "importances.csv", *_SHARED_FILES),
}


def check_replaceable(out: str | PathLike[str] | None, job: str, table: Path) -> None:
    """A corrected table may replace its own earlier outputs, and nothing else."""
    if out is None:
        return
    with refusing_unwritable(Path(out)):
        present = [path for name in _FILES[job] if (path := Path(out, name)).exists()]
    is_ours = False
    with suppress(OSError, ValueError, LookupError, TypeError):
        summary = json.loads(Path(out, f"{job}.json").read_bytes())
        is_ours = summary["table"] == shown_name(table.name)
    for path in present:
        if not is_ours or not path.is_file() or path.resolve() == table.resolve():
            raise RefusalError(
                f"{path} exists, and is not an earlier output for this table.",
                "Choose another --out.",
            )


@contextmanager
def staged_outputs(
    out: Path,
    job: str,
    table: Path,
    cohort: Cohort,
    summary: Mapping[str, Any],
    sections: Sequence[Section],
) -> Iterator[Path]:
    counts = {"patients": len(cohort), "rows_refused": len(cohort.bad_rows)}
    data = {"schema_version": 1, "table": shown_name(table.name), **counts, **summary}
    page = document_html(f"Parathyroid {job}: {shown_name(table.name)}", sections)
    with staged(out) as stage, refusing_unwritable(out):
        (stage / f"{job}.json").write_text(json.dumps(data, indent=2) + "\n", "utf-8")
        (stage / "report.html").write_text(page, "utf-8", "replace")
        write_table(stage / "problems.csv", BadRow._fields, cohort.bad_rows)
        yield stage
