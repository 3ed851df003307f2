"""From one row a gland to one row a patient."""

from collections.abc import Sequence
from typing import Any

from photopeak.parathyroid.cohort.columns import Faults, Fields
from photopeak.parathyroid.cohort.findings import Mark
from photopeak.parathyroid.labs import Quantity
from photopeak.parathyroid.scans import GLANDS
from photopeak.tables import by_distinct

_OF_A_GLAND = ("line", "ct", "mibi", "pathology", "removed", "weights_mg")
_NO_ROW = -1


def gathered(rows: Fields) -> tuple[Fields, Faults]:
    """A gland's fields become tuples of four. No gland of a patient may have two rows.

    A patient's own fields may be blank in some rows, as under merged cells, but must not differ.
    """
    patients = list(dict.fromkeys(rows["patient"]))
    position = {patient: number for number, patient in enumerate(patients)}
    rows_by_gland = {gland: [_NO_ROW] * len(patients) for gland in GLANDS}
    for row, (patient, gland) in enumerate(zip(rows["patient"], rows["gland"], strict=True)):
        rows_by_gland[gland][position[patient]] = row

    def spread(column: Sequence[Any], absent: object) -> list[list[Any]]:
        padded = [*column, absent]
        return [list(map(padded.__getitem__, rows)) for rows in rows_by_gland.values()]

    fields: Fields = {"patient": patients}
    faults = Faults()
    for name in sorted(rows.keys() - {"patient", "gland"}):
        if name in _OF_A_GLAND:
            absent = None if name in ("line", "weights_mg") else Mark.NO_ROW
            fields[name] = list(zip(*spread(rows[name], absent), strict=True))
            continue
        four = spread(rows[name], None)
        if four.count(four[0]) == len(four):
            fields[name] = four[0]
        elif name == "contexts":
            fields[name] = by_distinct(lambda *sets: frozenset().union(*filter(None, sets)), *four)
        else:
            fields[name] = faults.attempt(_the_one, *four, heading=name)
    return fields, faults


def _the_one(*values: object) -> object:
    given = {
        value.converted if isinstance(value, Quantity) else value: value
        for value in values
        if value is not None
    }
    if len(given) > 1:
        raise ValueError("this patient's rows disagree")
    return next(iter(given.values()), None)
