"""The cells that are about glands, as values: scans, surgery and weights."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from photopeak.errors import RefusalError
from photopeak.parathyroid.cohort import findings
from photopeak.parathyroid.cohort.columns import Cells, Fields
from photopeak.parathyroid.cohort.findings import Mark
from photopeak.parathyroid.cohort.headings import of_gland
from photopeak.parathyroid.cohort.layout import has_column
from photopeak.parathyroid.scans import GLANDS, SCAN_NAMES, Sites, parse_scan
from photopeak.tables import key_of

_MG_IN = {"mg": 1, "g": 1000}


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
