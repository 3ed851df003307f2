"""A cohort that has been read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

from photopeak.parathyroid.cohort.findings import Truth
from photopeak.parathyroid.scans import Scans


class BadRow(NamedTuple):
    line: int
    patient: str
    cause: str


@dataclass(frozen=True)
class Cohort:
    """Each sequence but the last two has one item a patient."""

    lines: Sequence[int]
    patients: Sequence[str]
    values: Mapping[str, Sequence[Any]]
    """By each of the variables OF_PATIENT."""
    scans: Sequence[Scans]
    withheld: Sequence[str]
    """Why no rule applies to the patient, or ''."""
    notes: Sequence[tuple[str, ...]]
    miami: Sequence[bool | None]
    truth: Sequence[Truth] | None
    records_surgery: bool
    """Whether the table says what was removed, or what PTH did."""
    dates: Sequence[date | None] | None
    weights_mg: Sequence[tuple[float | None, ...]] | None
    bad_rows: Sequence[BadRow]
    headings_not_read: Sequence[str]

    def __len__(self) -> int:
        return len(self.lines)
