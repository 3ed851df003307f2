"""Finding a table in a file: its sheet or delimiter, its header, and the columns we know."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from photopeak.errors import RefusalError
from photopeak.tables.cells import key_of
from photopeak.tables.grids import Grid, grids_of

MAX_COLUMNS = 1000
_HEADER_WITHIN_ROWS = 50
_LONGEST_HEADING = 200
_BRACKETED = re.compile(r"[(\[]([^()\[\]]*)[)\]]")
_WORD = re.compile(r"[^\W_]+")


class Meaning(NamedTuple):
    name: str
    unit: str


class Vocabulary:
    def __init__(
        self, columns: Mapping[str, Iterable[str]], units: Iterable[str], filler: Iterable[str]
    ) -> None:
        self.columns = list(columns)
        self._names = {key_of(w): name for name, words in columns.items() for w in (name, *words)}
        self._endings = {word + key_of(unit): unit for unit in units for word in ("", "in")}
        self._filler = frozenset(filler)

    def known_in(self, row: list[str]) -> dict[int, Meaning]:
        """By position. A heading with filler in it gives way to one without."""
        headings = [cell[:_LONGEST_HEADING] for cell in row[:MAX_COLUMNS]]
        exact = list(map(self._meaning, headings))
        taken, known = {meaning.name for meaning in exact if meaning}, {}
        for position, (heading, meaning) in enumerate(zip(headings, exact, strict=True)):
            if meaning:
                known[position] = meaning
            elif (loose := self._meaning(self._bare(heading))) and loose.name not in taken:
                known[position] = loose
        return known

    def _bare(self, heading: str) -> str:
        return _WORD.sub(lambda word: word[0] * (key_of(word[0]) not in self._filler), heading)

    def _meaning(self, heading: str) -> Meaning | None:
        key = key_of(heading)
        readings = [(key, "")]
        if bracketed := list(_BRACKETED.finditer(heading)):
            last = bracketed[-1]
            readings.append((key_of(heading[: last.start()] + heading[last.end() :]), last[1]))
        for ending in filter(key.endswith, self._endings):
            readings.append((key.removesuffix(ending), self._endings[ending]))
        for name, unit in readings:
            if name in self._names:
                return Meaning(self._names[name], unit.strip())
        return None


@dataclass(frozen=True)
class Header:
    grid: Grid
    line: int
    cells: list[str]
    known: dict[int, Meaning]
    below: list[list[str]]
    """The rows that the search has already taken from the grid."""


def find_header(path: Path, vocabulary: Vocabulary) -> Header:
    found: list[Header] = []
    faults = []
    for grid in grids_of(path):
        try:
            found += _headers(grid, vocabulary)
        except RefusalError as fault:  # a wrong delimiter can make good quotes look bad
            faults.append(fault)
    if not found:
        remedy = f"Its header should name columns such as {', '.join(vocabulary.columns):.200}."
        raise faults[0] if faults else RefusalError(f"{path} has no header that is known.", remedy)
    best = max(found, key=lambda header: len(header.known))
    sheets = {header.grid.sheet for header in found if len(header.known) == len(best.known)}
    if len(sheets) > 1:
        raise RefusalError(
            f"{path} has such a table on several sheets: {', '.join(sorted(sheets))}.",
            "Join them on one sheet, or hide the others.",
        )
    return best


def _headers(grid: Grid, vocabulary: Vocabulary) -> Iterator[Header]:
    top = list(islice(grid.rows, _HEADER_WITHIN_ROWS))
    for line, row in enumerate(top, 1):
        if known := vocabulary.known_in(row):
            yield Header(grid, line, [cell.strip() for cell in row], known, top[line:])
