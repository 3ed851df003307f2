"""A file as a table: the columns below its header, without the rows that hold nothing."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from itertools import chain, compress, islice
from pathlib import Path

from photopeak.errors import RefusalError
from photopeak.tables.grids import MAX_ROWS
from photopeak.tables.header import MAX_COLUMNS, Header, Vocabulary, find_header
from photopeak.tables.table import Table
from photopeak.tables.writing import BLOCK_ROWS, as_typed


def read_table(
    path: Path | str,
    columns: Mapping[str, Iterable[str]],
    required: Collection[str] = (),
    units: Iterable[str] = (),
    filler: Iterable[str] = (),
) -> Table:
    """`columns` gives each known column's synonyms; case, spaces and punctuation do not count.

    Whatever a heading has in brackets is its unit. So is an ending that is among `units`,
    as in 'calcium_mg_dl'. The caller must check the units that matter to it.
    `filler` words, in lower case, add nothing to a heading, as 'result' in 'CT result'.
    """
    path = Path(path)
    header = find_header(path, Vocabulary(columns, units, filler))
    positions = _positions(path, header)
    if missing := [name for name in required if name not in positions]:
        raise RefusalError(
            f"{path} has no column for {', '.join(missing)}.",
            f"Add or rename it; the header on line {header.line} has {header.cells!s:.300}.",
        )
    cells, overlong = _body(path, header)
    lines, cells = _without_empty_rows(header, cells, overlong)
    if not lines:
        raise RefusalError(f"{path} has no rows below its header.", "Check the file.")
    found_units = {name: unit for name, unit in header.known.values() if unit}
    delimiter = header.grid.delimiter
    return Table(path, header.cells, positions, found_units, lines, cells, overlong, delimiter)


def _positions(path: Path, header: Header) -> dict[str, int]:
    positions: dict[str, int] = {}
    for position, (name, _) in header.known.items():
        if positions.setdefault(name, position) != position:
            first, second = header.cells[positions[name]], header.cells[position]
            raise RefusalError(
                f"{path} has two columns for {name}: {first!r} and {second!r}.", "Rename one."
            )
    return positions


def _body(path: Path, header: Header) -> tuple[list[list[str]], frozenset[int]]:
    """Equal cells become one string, which makes every later pass over a column quick."""
    width, rows = len(header.cells), chain(header.below, header.grid.rows)
    columns: list[list[str]] = [[] for _ in header.cells]
    cleaners, overlong = [cache(as_typed) for _ in columns], set()
    while block := list(islice(rows, BLOCK_ROWS)):
        if len(columns[0]) + len(block) > MAX_ROWS or width > MAX_COLUMNS:
            raise RefusalError(
                f"{path} has over {MAX_ROWS:,} rows or {MAX_COLUMNS:,} columns.", "Split the table."
            )
        if set(map(len, block)) != {width}:
            if header.grid.delimiter:  # a sheet's cells cannot have shifted
                numbered = enumerate(block, header.line + 1 + len(columns[0]))
                overlong |= {line for line, row in numbered if "".join(row[width:]).strip()}
            block = [(row + [""] * width)[:width] for row in block]
        for column, clean, cells in zip(columns, cleaners, zip(*block, strict=True), strict=True):
            column += map(clean, cells)
    return columns, frozenset(overlong)


def _without_empty_rows(
    header: Header, columns: list[list[str]], overlong: frozenset[int]
) -> tuple[list[int], list[list[str]]]:
    """A repeat of the header is as good as empty."""
    lines = list(range(header.line + 1, header.line + 1 + len(columns[0])))
    empty = _rows_of(header.cells, columns) + _rows_of([""] * len(columns), columns)
    if not empty:
        return lines, columns
    is_kept = [True] * len(lines)
    for row in empty:
        is_kept[row] = lines[row] in overlong
    return list(compress(lines, is_kept)), [list(compress(each, is_kept)) for each in columns]


def _rows_of(cells: Sequence[str], columns: list[list[str]]) -> list[int]:
    rows: Iterable[int] = range(len(columns[0])) if cells[0] in columns[0] else ()
    for cell, column in zip(cells, columns, strict=True):
        rows = [row for row in rows if column[row] == cell]
    return list(rows)
