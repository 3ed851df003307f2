"""Finding a table in a file: its sheet or delimiter, its header, and the columns we know."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, compress, islice
from pathlib import Path

from photopeak.errors import RefusalError
from photopeak.tables.cells import key_of
from photopeak.tables.grids import MAX_ROWS, Grid, grids_of
from photopeak.tables.table import Table
from photopeak.tables.writing import unescaped

MAX_COLUMNS = 1000
_HEADER_WITHIN_ROWS = 50
_BRACKETED = re.compile(r"[(\[]([^()\[\]]*)[)\]]")


def read_table(
    path: Path | str,
    columns: Mapping[str, Iterable[str]],
    required: Collection[str] = (),
    units: Iterable[str] = (),
) -> Table:
    """`columns` gives each known column's synonyms; case, spaces and punctuation do not count.

    Whatever a heading has in brackets is its unit. So is an ending that is among `units`,
    as in 'calcium_mg_dl'. The caller must check the units that matter to it.
    """
    path = Path(path)
    names = {key_of(word): name for name, words in columns.items() for word in (name, *words)}
    header = _best_header(path, _Vocabulary(names, tuple(units)))
    positions = _positions(path, header)
    if missing := [name for name in required if name not in positions]:
        raise RefusalError(
            f"{path} has no column for {', '.join(missing)}.",
            f"Add or rename it; the header on line {header.line} has {header.cells!s:.300}.",
        )
    lines, cells, overlong = _body(path, header)
    found_units = {name: unit for name, unit in header.known.values() if unit}
    delimiter = header.grid.delimiter
    return Table(path, header.cells, positions, found_units, lines, cells, overlong, delimiter)


@dataclass(frozen=True)
class _Vocabulary:
    names: Mapping[str, str]
    units: Sequence[str]

    def meaning(self, heading: str) -> tuple[str, str] | None:
        """A known column's name, and the unit."""
        key = key_of(heading)
        readings = [(key, "")]
        if bracketed := list(_BRACKETED.finditer(heading)):
            last = bracketed[-1]
            readings.append((key_of(heading[: last.start()] + heading[last.end() :]), last[1]))
        for unit in self.units:
            readings += [(key.removesuffix(word + key_of(unit)), unit) for word in ("", "in")]
        known = ((self.names[name], unit.strip()) for name, unit in readings if name in self.names)
        return next(known, None)


@dataclass(frozen=True)
class _Header:
    grid: Grid
    line: int
    cells: list[str]
    known: dict[int, tuple[str, str]]
    below: list[list[str]]
    """The rows that the search has already taken from the grid."""


def _best_header(path: Path, vocabulary: _Vocabulary) -> _Header:
    found: list[_Header] = []
    faults = []
    for grid in grids_of(path):
        try:
            found += _headers(grid, vocabulary)
        except RefusalError as fault:  # a wrong delimiter can make good quotes look bad
            faults.append(fault)
    if not found:
        expected = ", ".join(dict.fromkeys(vocabulary.names.values()))
        remedy = f"Its header should name columns such as {expected:.200}."
        raise faults[0] if faults else RefusalError(f"{path} has no header that is known.", remedy)
    best = max(found, key=lambda header: len(header.known))
    sheets = {header.grid.sheet for header in found if len(header.known) == len(best.known)}
    if len(sheets) > 1:
        raise RefusalError(
            f"{path} has such a table on several sheets: {', '.join(sorted(sheets))}.",
            "Join them on one sheet, or hide the others.",
        )
    return best


def _headers(grid: Grid, vocabulary: _Vocabulary) -> Iterable[_Header]:
    top = list(islice(grid.rows, _HEADER_WITHIN_ROWS))
    for line, row in enumerate(top, 1):
        meanings = enumerate(vocabulary.meaning(cell[:200]) for cell in row[:MAX_COLUMNS])
        if known := {position: meaning for position, meaning in meanings if meaning}:
            yield _Header(grid, line, [cell.strip() for cell in row], known, top[line:])


def _positions(path: Path, header: _Header) -> dict[str, int]:
    positions: dict[str, int] = {}
    for position, (name, _) in header.known.items():
        if positions.setdefault(name, position) != position:
            first, second = header.cells[positions[name]], header.cells[position]
            raise RefusalError(
                f"{path} has two columns for {name}: {first!r} and {second!r}.", "Rename one."
            )
    return positions


def _body(path: Path, header: _Header) -> tuple[list[int], list[Sequence[str]], frozenset[int]]:
    rows = list(islice(chain(header.below, header.grid.rows), MAX_ROWS + 1))
    width, widest = len(header.cells), max(map(len, rows), default=0)
    if len(rows) > MAX_ROWS or width > MAX_COLUMNS:
        raise RefusalError(
            f"{path} has over {MAX_ROWS:,} rows or {MAX_COLUMNS:,} columns.", "Split the table."
        )
    filled = [bool("".join(row).strip()) and row != header.cells for row in rows]
    lines = list(compress(range(header.line + 1, header.line + 1 + len(rows)), filled))
    rows = list(compress(rows, filled))
    if not rows:
        raise RefusalError(f"{path} has no rows below its header.", "Check the file.")
    overlong: frozenset[int] = frozenset()
    if widest > width and header.grid.delimiter:  # a sheet's cells cannot have shifted
        numbered = zip(lines, rows, strict=True)
        overlong = frozenset(line for line, row in numbered if "".join(row[width:]).strip())
    if set(map(len, rows)) != {width}:
        rows = [(row + [""] * width)[:width] for row in rows]
    cells = unescaped(list(map(str.strip, chain.from_iterable(rows))))
    return lines, [cells[start::width] for start in range(width)], overlong
