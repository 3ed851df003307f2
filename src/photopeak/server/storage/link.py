"""What ties a version to its patient's earlier study. A sign-off fixes it for good."""

import math
from collections.abc import Iterable

from pydantic import Field

from photopeak.findings import FollowUp, Result, Stamp
from photopeak.follow_up import Comparison
from photopeak.records import Record

NO_PRIOR = ""
_SAME_PEAK_MM = 5.0


class Prior(Record):
    """An earlier study, as it stood when it was compared."""

    id: str
    version: int
    date: str
    signature: Stamp | None
    digest: str
    """Of the findings that it listed."""

    @property
    def key(self) -> str:
        """Under which its findings' ids mean the same."""
        return f"{self.id}/{self.version}"


class Choices(Record):
    """A reader's part in a comparison."""

    prior_id: str | None = None
    """Null for the latest earlier study, and `NO_PRIOR` for none."""
    pairings: dict[str, dict[int, tuple[int, ...]]] = Field(default_factory=dict)
    """By `Prior.key`, then a finding's id: the earlier findings that it is. None: it is new."""

    def pairing(self, prior: Prior, finding: int, earlier: tuple[int, ...] | None) -> "Choices":
        """With this finding paired so. None leaves it to the registration."""
        own = {**self.pairings.get(prior.key, {}), finding: earlier}
        kept = {number: ids for number, ids in own.items() if ids is not None}
        return self.model_copy(update={"pairings": self.pairings | {prior.key: kept}})

    def carried(self, was: Result, now: Result) -> "tuple[Choices, list[int]]":
        """For a new version, and the ids whose pairings found no finding at the same peak."""
        paired = {number for own in self.pairings.values() for number in own}
        ids = _successors(paired, was, now)
        pairings = {
            key: {ids[number]: earlier for number, earlier in own.items() if number in ids}
            for key, own in self.pairings.items()
        }
        lost = (paired - ids.keys()) & {one.id for one in was.findings}
        return self.model_copy(update={"pairings": pairings}), sorted(lost)

    def renumbered(self, replaced: Prior, was: Result, prior: Prior, now: Result) -> "Choices":
        """For a prior's new version. A pairing lapses if none of its earlier findings is left."""
        pairings = dict(self.pairings)
        own = pairings.pop(replaced.key)
        ids = _successors((old for earlier in own.values() for old in earlier), was, now)
        pairings[prior.key] = {
            number: kept
            for number, earlier in own.items()
            if (kept := tuple(sorted({ids[old] for old in earlier if old in ids}))) or not earlier
        }
        return self.model_copy(update={"pairings": pairings})

    def without(self, finding: int) -> "Choices":
        pairings = {
            key: {number: ids for number, ids in own.items() if number != finding}
            for key, own in self.pairings.items()
        }
        return self.model_copy(update={"pairings": pairings})


class Link(Record):
    choices: Choices = Choices()
    prior: Prior | None = None
    comparison: Comparison | None = None
    problem: str = ""
    """Why the two could not be compared. Without either, the comparison is still to come."""
    follow_up: FollowUp | None = None


def _successors(ids: Iterable[int], was: Result, now: Result) -> dict[int, int]:
    """For each of these findings, that of the new version with the same peak, if there is one."""
    peaks = {one.id: one.peak_lps_mm for one in was.findings}
    return {
        old: new.id
        for old in peaks.keys() & ids
        for new in now.findings
        if math.dist(peaks[old], new.peak_lps_mm) <= _SAME_PEAK_MM
    }
