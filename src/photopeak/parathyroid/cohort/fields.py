"""A cohort's cells as values, row by row, before the rows become patients."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import partial
from typing import Any

from photopeak.errors import RefusalError
from photopeak.parathyroid import cautions, labs, variables
from photopeak.parathyroid.cohort import findings
from photopeak.parathyroid.cohort.columns import Cells, by_distinct
from photopeak.parathyroid.cohort.findings import Mark
from photopeak.parathyroid.cohort.headings import DURING_SURGERY, of_gland
from photopeak.parathyroid.cohort.layout import has_column
from photopeak.parathyroid.scans import GLANDS, SCAN_NAMES, Sites, parse_scan
from photopeak.tables import is_missing, key_of, parse_yes_no

Fields = dict[str, Sequence[Any]]
_MG_IN = {"mg": 1, "g": 1000}
_YEARS = ("", "y", "yr", "yrs", "year", "years")


def patient_fields(cells: Cells, calcium_unit: str, pth_unit: str, with_dates: bool) -> Fields:
    table = cells.table
    if key_of(table.units.get("age", "")) not in _YEARS:
        raise RefusalError(f"Age is in {table.units['age']!r}.", "Give it in years.")
    fields: Fields = {
        "calcium": _quantities(cells, "calcium", labs.CALCIUM, calcium_unit),
        "pth": _quantities(cells, "pth", labs.PTH, pth_unit),
        "age": cells.parsed("age", lambda t: variables.checked_age(float(table.parse_number(t)))),
        "sex": cells.parsed("sex", variables.sex_of),
        "race": cells.parsed("race", variables.category_of),
        "ethnicity": cells.parsed("ethnicity", variables.category_of),
        "contexts": _contexts(cells),
        "miami": _miami(cells),
    }
    if with_dates:
        if "date" not in table:
            raise RefusalError(
                f"{table.path} has no column 'date'.", "A chronological split needs one."
            )
        fields["date"] = cells.parsed("date", table.parse_date)
    return fields


def gland_fields(cells: Cells, with_weights: bool) -> Fields:
    """In a table with one row a gland, these are each of one gland; otherwise, of all four."""
    fields: Fields = {}
    for name in SCAN_NAMES:
        fields[name] = _of_glands(cells, name, findings.parse_mark, _parse_listed_scan)
    for name in ("pathology", "removed"):
        fields[name] = _of_glands(cells, name, findings.parse_mark, findings.parse_named_glands)
    if with_weights:
        fields["weights_mg"] = _weights(cells)
    return fields


def _of_glands(
    cells: Cells, name: str, of_one: Callable[[str], object], of_all: Callable[[str], object]
) -> Sequence[Any]:
    if "gland" in cells.table:
        return cells.parsed(name, of_one)
    each = [of_gland(name, gland) for gland in GLANDS]
    if not any(column in cells.table for column in each):
        return cells.parsed(name, of_all)
    if name in cells.table or not all(column in cells.table for column in each):
        raise RefusalError(
            f"{cells.table.path} has neither just one column for {name}, nor just four.",
            "Keep one column that names the glands, or one column for each of the four.",
        )
    return list(zip(*(cells.parsed(column, of_one) for column in each), strict=True))


def _parse_listed_scan(text: str) -> Sites | Mark:
    scan = parse_scan(text)
    return Mark.NOT_DONE if scan is None else scan


def _quantities(cells: Cells, name: str, analyte: labs.Analyte, given_unit: str) -> list[Any]:
    table, units = cells.table, f"{name}_unit"
    unit = analyte.agreed_unit(table.units.get(name, ""), given_unit)
    ends = (text[-1] for text in set(table.column(name)) if not is_missing(text))
    if not unit and units not in table and not any(end in "Ll" for end in ends):
        raise RefusalError(
            f"The column {table.heading(name)!r} has no unit, and none is guessed.",
            f"Head it '{analyte.name} ({analyte.unit})', with its own unit, or give --{name}-unit.",
        )

    def read(text: str, own_unit: str = "") -> labs.Quantity:
        return analyte.read(text, analyte.agreed_unit(unit, own_unit), table.parse_number)

    return cells.parsed(name, read, *([units] if units in table else []))


def _contexts(cells: Cells) -> list[frozenset[str] | None]:
    """Listed in one column, or flagged in a yes/no column each."""

    def joined(listed: frozenset[str] | None, *flags: bool | None) -> frozenset[str] | None:
        flagged = {name for name, flag in zip(names, flags, strict=True) if flag}
        return (listed or frozenset()) | flagged or None

    names = [name for name in cautions.CONTEXTS if name in cells.table]
    flags = (cells.parsed(name, parse_yes_no) for name in names)
    return by_distinct(joined, cells.parsed("context", cautions.parse_contexts), *flags)


def _miami(cells: Cells) -> list[Any]:
    table = cells.table
    units = [table.units.get(name, "") for name in DURING_SURGERY]

    def read(text: str, unit: str) -> Decimal:
        # A ratio needs no unit, provided that none of the three claims one.
        if not any(units) and text[-1].isdigit():
            return labs.PTH.read(text, labs.PTH.unit, table.parse_number).entered
        return labs.PTH.read(text, unit, table.parse_number).converted

    def decided(
        stated: bool | None, first: Decimal | None, second: Decimal | None, after: Decimal | None
    ) -> bool | None:
        worked_out = None if after is None else labs.miami_criterion(first, second, after)
        if {stated, worked_out} == {True, False}:
            raise ValueError("The Miami column contradicts the PTH values during surgery")
        return worked_out if stated is None else stated

    levels = (
        cells.parsed(name, partial(read, unit=unit))
        for name, unit in zip(DURING_SURGERY, units, strict=True)
    )
    return cells.faults.attempt(decided, cells.parsed("miami", _parse_met), *levels)


def _parse_met(text: str) -> bool:
    word = key_of(text)
    return word == "met" if word in ("met", "notmet") else parse_yes_no(text)


def _weights(cells: Cells) -> Sequence[Any]:
    table = cells.table
    name = "gland_weight" if has_column(table, "gland_weight") else "weight"
    names = [name] if "gland" in table else [of_gland(name, gland) for gland in GLANDS]
    factors = [_MG_IN.get(key_of(table.units.get(name, "")), 0) for name in names]
    if not all(factors):
        raise RefusalError(
            "The complex signature needs each gland's weight, with mg or g in the heading.",
            "Add 'gland weight (mg)' to one row a gland, or 'weight right-upper (mg)' and the "
            "other three to one row a patient.",
        )

    def read(text: str, factor: int) -> float:
        if (weight := table.parse_number(text)) < 0:
            raise ValueError(f"{text} is negative")
        return float(weight * factor)

    columns = [
        cells.parsed(name, partial(read, factor=factor))
        for name, factor in zip(names, factors, strict=True)
    ]
    return columns[0] if "gland" in table else list(zip(*columns, strict=True))
