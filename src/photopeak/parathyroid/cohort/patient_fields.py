"""The cells that are about the patient, as values: laboratory results, age and contexts."""

from decimal import Decimal
from functools import partial
from typing import Any

from photopeak.errors import RefusalError
from photopeak.parathyroid import cautions, labs, variables
from photopeak.parathyroid.cohort.columns import Cells, Fields
from photopeak.parathyroid.cohort.headings import DURING_SURGERY
from photopeak.tables import by_distinct, is_missing, key_of, parse_yes_no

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
