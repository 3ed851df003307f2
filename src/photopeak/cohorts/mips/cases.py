"""Patients as MIPs with labels, from a table or from an archive."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from photopeak.identity.verdicts import Recorded
from photopeak.imaging.geometry import Volume
from photopeak.imaging.mips import Mip


@dataclass(frozen=True, eq=False, kw_only=True)
class MipCase:
    """One scan. Its pictures are read when asked for, so a cohort need not fit in memory."""

    id: str
    patient: str
    fingerprint: str
    recorded: Recorded
    scanner: str = ""
    diagnosis: str = ""
    """In lower case, without spaces or punctuation."""
    views: Callable[[], list[Mip]]
    """At the cohort's angles."""
    masks: dict[str, Callable[[], Volume]] = field(default_factory=dict)
    image: Path | None = None
    physical_weight_kg: float | None = None


@dataclass(frozen=True)
class MipCohort:
    cases: list[MipCase]
    angles_degrees: tuple[float, ...] = (0.0,)
    left_out: Sequence[tuple[str, str]] = ()
    """Each study that gave no case, and why."""

    @property
    def first_scans(self) -> list[MipCase]:
        """One a patient."""
        firsts = {case.patient: case for case in reversed(self.cases)}
        return [case for case in self.cases if firsts[case.patient] is case]
