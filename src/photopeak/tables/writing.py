"""CSV in which no cell can run as a formula."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain, zip_longest
from math import inf
from pathlib import Path
from types import NoneType

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_HARMLESS = re.compile(r"[A-Za-z0-9._ \0-]*")
_NEEDS_QUOTES = re.compile(r'[",;\r\n]')
_NEGATIVE_NUMBER = re.compile(r"-[0-9]*\.?[0-9]+([eE][+-]?[0-9]+)?")


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """None is empty, booleans are true and false, and numbers stay numbers."""
    write_columns(path, header, list(zip_longest(*rows)))


def write_columns(path: Path, header: Sequence[str], columns: Sequence[Sequence[object]]) -> None:
    """Each distinct text is made safe once, which is several times faster than `csv.writer`."""
    rows = chain([map(_cell, header)], zip(*map(_cells, columns), strict=True))
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        file.write("\r\n".join(map(",".join, rows)) + "\r\n")


def _cells(column: Sequence[object]) -> Iterable[str]:
    kinds = set(map(type, column))
    if kinds <= {int} or (kinds <= {float} and -inf not in column):
        return map(repr, column)
    if kinds <= {str} and _are_harmless(column):  # type: ignore[arg-type]
        return column  # type: ignore[return-value]
    return map(cache(_cell) if kinds <= {str, bool, NoneType} else _cell, column)


def _are_harmless(texts: Sequence[str]) -> bool:
    joined = "\0" + "\0".join(texts)
    return "\0-" not in joined and "\0 " not in joined and bool(_HARMLESS.fullmatch(joined))


def _cell(value: object) -> str:
    text = "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def unescaped(cells: list[str]) -> list[str]:
    """Without the apostrophes that kept them from being formulas."""
    if "'" not in "".join(cells):
        return cells
    return [cell[1:] if cell[:1] == "'" and _FORMULA.match(cell, 1) else cell for cell in cells]
