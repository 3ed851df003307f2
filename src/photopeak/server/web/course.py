"""What the study's page shows of follow-up: the patient's studies, and each finding's fate."""

import sqlite3
from typing import Self

from photopeak.findings import Total
from photopeak.follow_up import Comparison, Trend
from photopeak.records import Record
from photopeak.reporting import courses_of, explanation
from photopeak.server.storage.priors import earlier_studies, later_studies, prior_alerts
from photopeak.server.storage.store import Database
from photopeak.server.storage.versions import Version
from photopeak.server.storage.viewer import Point
from photopeak.server.storage.worklist import State


class CourseEntry(Record):
    """One of the patient's studies. Its figures are of what counts after its review."""

    id: str
    date: str
    time: str
    description: str
    state: State
    message: str
    is_earlier: bool
    version: int | None
    response: str | None
    signed_by: str | None = None
    totals: Total | None = None
    suv_peak: float | None = None
    """Of its hottest lesion."""
    open_foci: int = 0
    is_incomplete: bool = False


class Fate(Record):
    """What became of a finding, or of a pair."""

    kind: str
    text: str
    prior: tuple[int, ...]
    current: tuple[int, ...]
    place: str
    lps_mm: Point
    """In the current study."""
    peaks: tuple[float | None, float | None]
    """Then and now, as the comparison's `quantity`. Null where a PET does not cover the place."""
    volume_ml: Trend | None


class Fates(Record):
    """A comparison in the words of its report."""

    reasons: list[str]
    findings: list[Fate]

    @classmethod
    def of(cls, comparison: Comparison) -> Self:
        findings = [
            Fate(
                kind=one.kind,
                text=one.fate,
                prior=tuple(part.id for part in one.prior),
                current=tuple(part.id for part in one.current),
                place=one.lead.place,
                lps_mm=one.lead.peak_lps_mm if one.current else one.lead.counterpart.lps_mm,
                peaks=one.peaks,
                volume_ml=one.pair.volume_ml if one.pair else None,
            )
            for one in courses_of(comparison)
        ]
        return cls(reasons=[*explanation(comparison), *prior_alerts(comparison)], findings=findings)


def course_of(database: Database, study: sqlite3.Row) -> list[CourseEntry]:
    """The patient's studies, this one among them, oldest first."""
    earlier, later = earlier_studies(database, study["id"]), later_studies(database, study["id"])
    return [
        *(_entry(database, one, True) for one in reversed(earlier)),
        *(_entry(database, one, False) for one in (study, *later)),
    ]


def _entry(database: Database, study: sqlite3.Row, is_earlier: bool) -> CourseEntry:
    if study["version"] is None:
        return CourseEntry(**study, is_earlier=is_earlier)
    result = Version.load(database, study["id"], study["version"]).reviewed
    return CourseEntry(
        **study,
        is_earlier=is_earlier,
        signed_by=result.signature.reader if result.signature else None,
        totals=Total.of(result.lesions),
        suv_peak=max((one.suv_peak for one in result.lesions), default=None),
        open_foci=len(result.review_foci),
        is_incomplete=result.is_incomplete,
    )
