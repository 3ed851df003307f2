"""A cohort's scores, as tables and as the start of its page."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from operator import attrgetter
from pathlib import Path

from photopeak.parathyroid.cohort.records import BadRow, Cohort
from photopeak.parathyroid.labs import wisconsin_band
from photopeak.parathyroid.scans import GLANDS, written
from photopeak.parathyroid.scoring import Score
from photopeak.parathyroid.variables import INDEX
from photopeak.reporting.document import Section, Table
from photopeak.tables import by_distinct, write_columns

_MOST_LISTED = 100
_NUMBERS = ("calcium_mg_dl", "pth_pg_ml", INDEX)
_HEADER = (
    *("line", "patient", *_NUMBERS, "wisconsin_band", "ct", "mibi", "miami", "status", "pattern"),
    *(f"{g.replace('-', '_')}_{what}" for what in ("probability", "category") for g in GLANDS),
    "notes",
)


def write_scores(path: Path, cohort: Cohort, scores: Sequence[Score]) -> None:
    """One row a patient, in the table's order, with those who were refused."""
    identities = list(map(id, scores))
    distinct = dict(zip(identities, scores, strict=True))
    cells = {identity: _score_cells(score) for identity, score in distinct.items()}
    columns: list[Sequence[object]] = [
        *(cohort.lines, cohort.patients),
        *(cohort.values[name] for name in _NUMBERS),
        list(map(wisconsin_band, cohort.values[INDEX])),
        by_distinct(lambda scans: (written(scans.ct), written(scans.mibi)), cohort.scans),
        cohort.miami,
        list(map(cells.__getitem__, identities)),
    ]
    if cohort.bad_rows:
        lines = [*cohort.lines, *(bad.line for bad in cohort.bad_rows)]
        order = sorted(range(len(lines)), key=lines.__getitem__)
        refused = zip(*map(_refused_cells, cohort.bad_rows), strict=True)
        joined = ([*good, *bad] for good, bad in zip(columns, refused, strict=True))
        columns = [list(map(column.__getitem__, order)) for column in joined]
    write_columns(path, _HEADER, columns)


def overview(rule_name: str, cohort: Cohort, scores: Sequence[Score]) -> Section:
    reasons = Counter(map(attrgetter("withheld"), scores))
    said = [f"{reasons.pop('', 0)} of {len(cohort)} patients were scored. Rule: {rule_name}."]
    notes = Counter(chain.from_iterable(map(attrgetter("notes"), scores)))
    tables = [
        Table("No probability", ("Reason", "Patients"), reasons.most_common()),
        Table("Scored with a note", ("Note", "Patients"), notes.most_common()),
    ]
    return Section("Scores", said, [table for table in tables if table.rows])


def what_was_not_read(cohort: Cohort) -> list[Section]:
    rows = [f"Line {bad.line}: {bad.cause}" for bad in cohort.bad_rows[:_MOST_LISTED]]
    sections = [Section(f"Rows refused: {len(cohort.bad_rows)}", rows)] if rows else []
    if cohort.headings_not_read:
        sections.append(Section("Columns not read", ["; ".join(cohort.headings_not_read)]))
    return sections


def _refused_cells(bad: BadRow) -> tuple[object, ...]:
    """Grouped as `write_scores` groups its columns."""
    of_score = ("refused", "", *[""] * 2 * len(GLANDS), bad.cause)
    return bad.line, bad.patient, None, None, None, "", ("", ""), None, of_score


def _score_cells(score: Score) -> tuple[str, ...]:
    glands = [score.glands[gland] for gland in GLANDS]
    notes = [score.withheld, *score.notes]
    for near in dict.fromkeys(gland.neighbour for gland in glands if gland.neighbour):
        notes.append(f"Across the cut-off: category {near.category}, {near.probability:.1%}.")
    for each in score.alternatives:
        listed = ", ".join(f"{name} {gland.probability:.1%}" for name, gland in each.glands.items())
        ct, mibi = written(each.scans.ct), written(each.scans.mibi)
        notes.append(f"If 4D-CT is {ct} and sestamibi {mibi}: {listed}.")
    return (
        "withheld" if score.withheld else "level not known" if score.alternatives else "scored",
        score.pattern or "",
        *("" if gland.leaf is None else str(gland.probability) for gland in glands),
        *(gland.category or "" for gland in glands),
        " ".join(filter(None, notes)),
    )
