"""A cohort's scores, as tables and as the start of its page."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from photopeak.parathyroid.cohort.columns import by_distinct
from photopeak.parathyroid.cohort.reading import BadRow, Cohort
from photopeak.parathyroid.labs import wisconsin_band
from photopeak.parathyroid.scans import GLANDS, Scans, written
from photopeak.parathyroid.scoring import Score
from photopeak.parathyroid.variables import INDEX
from photopeak.reporting.document import Section, Table
from photopeak.tables import write_columns

_MOST_LISTED = 100
_OF_SCORE = (
    *("status", "pattern"),
    *(f"{gland}_{what}" for what in ("probability", "category") for gland in GLANDS),
    "notes",
)


def write_scores(path: Path, cohort: Cohort, scores: Sequence[Score]) -> None:
    """One row a patient, in the table's order, with those who were refused."""
    identities, index = list(map(id, scores)), cohort.values[INDEX]
    cells = {
        key: _cells(score) for key, score in dict(zip(identities, scores, strict=True)).items()
    }
    columns: dict[str, Sequence[object]] = {
        "line": cohort.lines,
        "patient": cohort.patients,
        **{name: by_distinct(repr, cohort.values[name]) for name in ("calcium_mg_dl", "pth_pg_ml")},
        INDEX: index,
        "wisconsin_band": list(map(wisconsin_band, index)),
        "ct": by_distinct(_ct, cohort.scans),
        "mibi": by_distinct(_mibi, cohort.scans),
        "miami": cohort.miami,
        **dict(zip(_OF_SCORE, zip(*map(cells.__getitem__, identities), strict=True), strict=True)),
    }
    if cohort.bad_rows:
        refused = [
            {"line": line, "patient": patient, "status": "refused", "notes": cause}
            for line, patient, cause in cohort.bad_rows
        ]
        lines = [*cohort.lines, *(bad.line for bad in cohort.bad_rows)]
        order = sorted(range(len(lines)), key=lines.__getitem__)
        for name, column in columns.items():
            whole = [*column, *(row.get(name, "") for row in refused)]
            columns[name] = list(map(whole.__getitem__, order))
    write_columns(path, [name.replace("-", "_") for name in columns], list(columns.values()))


def overview(rule_name: str, cohort: Cohort, scores: Sequence[Score]) -> list[Section]:
    reasons = Counter(score.withheld for score in scores)
    scored = reasons.pop("", 0)
    said = [f"{scored} of {len(cohort)} patients were scored. Rule: {rule_name}."]
    tables = [Table("No probability", ("Reason", "Patients"), reasons.most_common())]
    return [Section("Scores", said, tables if reasons else ()), *bad_rows_section(cohort.bad_rows)]


def bad_rows_section(bad_rows: Sequence[BadRow]) -> list[Section]:
    said = [f"Line {bad.line}: {bad.cause}" for bad in bad_rows[:_MOST_LISTED]]
    return [Section(f"Rows refused: {len(bad_rows)}", said)] if bad_rows else []


def _ct(scans: Scans) -> str:
    return written(scans.ct)


def _mibi(scans: Scans) -> str:
    return written(scans.mibi)


def _cells(score: Score) -> tuple[str, ...]:
    glands = [score.glands[gland] for gland in GLANDS]
    notes = [score.withheld, *score.notes]
    neighbours = dict.fromkeys(gland.neighbour for gland in glands if gland.neighbour)
    notes += [f"Across it: category {n.category}, {n.probability:.1%}." for n in neighbours]
    for each in score.alternatives:
        listed = ", ".join(f"{name} {gland.probability:.1%}" for name, gland in each.glands.items())
        notes.append(f"If 4D-CT is {_ct(each.scans)} and sestamibi {_mibi(each.scans)}: {listed}.")
    return (
        "withheld" if score.withheld else "level not known" if score.alternatives else "scored",
        score.pattern or "",
        *("" if gland.leaf is None else str(gland.probability) for gland in glands),
        *(gland.category or "" for gland in glands),
        " ".join(filter(None, notes)),
    )
