"""CSV in which no cell can run as a formula."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain, islice, zip_longest
from math import inf
from pathlib import Path
from types import NoneType
from typing import Any

from photopeak.tables.distinct import by_distinct

BLOCK_ROWS = 512
"""So many rows at a time stay in the processor's cache."""

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_HARMLESS = re.compile(r"[A-Za-z0-9._ \0-]*")
_NEEDS_QUOTES = re.compile(r'[",;\r\n]')
_NEGATIVE_NUMBER = re.compile(r"-[0-9]*\.?[0-9]+([eE][+-]?[0-9]+)?")


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """None is empty, booleans are true and false, and numbers stay numbers."""
    _write(path, header, [map(_cell, column) for column in zip_longest(*rows)])


def write_columns(path: Path, header: Sequence[str], columns: Sequence[Sequence[object]]) -> None:
    """For long tables that repeat themselves: each distinct value is made safe once.

    A column of tuples of text stands for several neighbouring columns.
    """
    _write(path, header, list(map(_cells, columns)))


def as_typed(cell: str) -> str:
    """Without its margins, or the apostrophe that kept it from being a formula."""
    cell = cell.strip()
    return cell[1:] if "'" in cell and cell[0] == "'" and _FORMULA.match(cell, 1) else cell


def _write(path: Path, header: Sequence[str], columns: Sequence[Iterable[str]]) -> None:
    lines = map(",".join, chain([map(_cell, header)], zip(*columns, strict=True)))
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        while block := list(islice(lines, BLOCK_ROWS)):
            file.write("\r\n".join([*block, ""]))


def _cells(column: Sequence[Any]) -> Iterable[str]:
    kinds = set(map(type, column))
    if kinds == {int}:
        return map(str, column)
    if kinds == {float} and -inf not in column:
        return by_distinct(repr, column)
    if kinds == {tuple}:
        safe = cache(_cell)
        return by_distinct(lambda cells: ",".join(map(safe, cells)), column)
    if kinds == {str} and _are_harmless(column):
        return column
    may_confuse = len(kinds - {str, NoneType}) > 1  # to a cache, 1 and True are the same
    return map(_cell, column) if may_confuse else by_distinct(_cell, column)


def _are_harmless(texts: Sequence[str]) -> bool:
    joined = "\0" + "\0".join(texts)
    return "\0-" not in joined and "\0 " not in joined and bool(_HARMLESS.fullmatch(joined))


def _cell(value: object) -> str:
    text = "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
