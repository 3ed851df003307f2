"""What became of each finding: paired, new, resolved, or out of the other study's view."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from photopeak.anatomy import Site
from photopeak.findings import Finding, Total
from photopeak.follow_up.comparison import Counterpart, Followed, Pair, PairKind, Trend
from photopeak.follow_up.pairing import Corrections, Footprint, paired_ids
from photopeak.follow_up.timepoint import AS_HOT, Sighting, Timepoint, are_alike
from photopeak.imaging import Array
from photopeak.quantify import Burden, Delineation

_SAME_FOCUS = 0.4
"""A focus was there before if it had this share of today's excess over its surroundings."""


@dataclass(frozen=True, eq=False)
class Viewpoint:
    """One study, with its findings' places in the other."""

    timepoint: Timepoint
    there_mm: dict[int, Array]
    scale: float
    """From SUV to the unit that peaks are compared in."""
    method: Delineation | None
    """The outline that volumes are compared by, if not each finding's own."""

    @classmethod
    def of(
        cls,
        timepoint: Timepoint,
        to_other: Callable[[Array], Array],
        scale: float,
        method: Delineation | None,
    ) -> "Viewpoint":
        own = timepoint.points_mm
        if not own:
            return cls(timepoint, {}, scale, method)
        starts = np.cumsum([len(points) for points in own.values()])[:-1]
        there = np.split(to_other(np.vstack(list(own.values()))), starts)
        return cls(timepoint, dict(zip(own, there, strict=True)), scale, method)

    @property
    def findings(self) -> list[Finding]:
        """The hottest first."""
        return sorted(self.timepoint.result.listed, key=lambda one: -one.suv_peak)

    def burden(self, findings: Iterable[Finding | Followed]) -> Burden:
        """Their sum, in which a voxel that two structures of a mask share counts once."""
        ids = {one.id for one in findings}
        own = [one for one in self.timepoint.result.findings if one.id in ids]
        if len(own) == 1:
            return own[0].by_method[self.method] if self.method else own[0]
        return Total.of([one.counted(self.method) for one in own])

    def followed(
        self, finding: Finding, suv_peak: float | None, place_mm: Array | None = None
    ) -> Followed:
        """With the other study's SUVpeak, at the registered place unless another is given."""
        place_mm = self.there_mm[finding.id][0] if place_mm is None else place_mm
        counterpart = Counterpart(lps_mm=tuple(place_mm.round(2)), suv_peak=suv_peak)
        return Followed.model_validate(
            dict(finding) | {"status": finding.status, "counterpart": counterpart}
        )

    def is_in_view(self, findings: list[Finding], other: "Viewpoint") -> bool:
        return all(other.timepoint.covers(self.there_mm[one.id]) for one in findings)

    def look(self, finding: Finding, other: Timepoint, ignored: set[int]) -> Sighting | None:
        """What the other PET shows at a finding's place, if it covers it."""
        there_mm = self.there_mm[finding.id]
        if not other.covers(there_mm):
            return None
        home = self.timepoint.organs_holding(finding)
        return other.sighting(there_mm, home, ignored, finding.suv_peak)


@dataclass(eq=False)
class Tracks:
    """Every listed finding of both studies, once."""

    before: Viewpoint
    now: Viewpoint
    pairs: list[Pair] = field(default_factory=list)
    new: list[Followed] = field(default_factory=list)
    resolved: list[Followed] = field(default_factory=list)
    prior_only: list[Followed] = field(default_factory=list)
    current_only: list[Followed] = field(default_factory=list)
    faint_ids: set[int] = field(default_factory=set)
    """The lesions and lung foci that may be new, but are no hotter than the tissue beside them."""

    @classmethod
    def of(cls, before: Viewpoint, now: Viewpoint, corrections: Corrections) -> "Tracks":
        """Corrections of findings that are no longer listed are passed over."""
        tracks, olds, news = cls(before, now), before.findings, now.findings
        corrections = {
            new: kept
            for new, named in corrections.items()
            if new in now.there_mm
            and ((kept := [old for old in named if old in before.there_mm]) or not named)
        }
        groups = paired_ids(
            [Footprint(one, before.there_mm[one.id]) for one in olds],
            [Footprint(one, now.timepoint.points_mm[one.id]) for one in news],
            corrections,
        )
        for old_ids, new_ids in groups:
            tracks._pair(
                [one for one in olds if one.id in old_ids],
                [one for one in news if one.id in new_ids],
                not new_ids.isdisjoint(corrections),
            )
        for old in olds:
            if not any(old.id in ids for ids, _ in groups):
                tracks._look_ahead(old)
        for new in news:
            if not any(new.id in ids for _, ids in groups):
                tracks._look_back(new, new.id in corrections)
        tracks.pairs.sort(key=lambda one: (one.status, -max(one.peak.prior, one.peak.current)))
        return tracks

    def _pair(self, olds: list[Finding], news: list[Finding], is_corrected: bool) -> None:
        before, now = self.before, self.now
        kinds: list[PairKind] = ["paired", "split", "merged", "regrouped"]
        was, is_now = before.burden(olds), now.burden(news)
        self.pairs.append(
            Pair(
                kind=kinds[2 * (len(olds) > 1) + (len(news) > 1)],
                prior=tuple(before.followed(one, news[0].suv_peak) for one in olds),
                current=tuple(now.followed(one, olds[0].suv_peak) for one in news),
                peak=self._peak(olds[0].suv_peak, news[0].suv_peak),
                volume_ml=Trend(prior=was.volume_ml, current=is_now.volume_ml),
                tlg_g=Trend(prior=was.tlg_g, current=is_now.tlg_g),
                is_at_background=all(map(self._is_at_background, news)),
                is_corrected=is_corrected,
                is_cut_off=not (before.is_in_view(olds, now) and now.is_in_view(news, before)),
            )
        )

    def _is_at_background(self, finding: Finding) -> bool:
        """A lesion that was detected can be seen. A user's may have no uptake of its own left."""
        result = self.now.timepoint.result
        if finding.status == "lesion" and not result.settings.is_edited:
            return False
        region = result.references.liver or result.references.blood_pool
        is_low = finding.site == Site.LIVER or not region or finding.suv_peak < region.suv_mean
        return is_low and not self.now.timepoint.stands_out(finding)

    def _look_ahead(self, old: Finding) -> None:
        """What a reader rejected in the later study is not what is left of a lesion."""
        later = self.now.timepoint
        seen = self.before.look(old, later, {one.id for one in later.result.findings})
        if not seen:
            self.prior_only.append(self.before.followed(old, None))
            return
        peak = self._peak(old.suv_peak, seen.suv_peak)
        is_background = later.is_background(seen.suv_peak, seen.surroundings_suv)
        if is_background and peak.current < AS_HOT * peak.prior:
            self.resolved.append(self.before.followed(old, seen.suv_peak))
        else:
            followed = self.before.followed(old, seen.suv_peak, seen.lps_mm)
            self.pairs.append(
                Pair(
                    kind="unlisted_now",
                    prior=(followed,),
                    peak=peak,
                    is_at_background=is_background,
                )
            )

    def _look_back(self, new: Finding, is_declared_new: bool) -> None:
        now = self.now
        seen = now.look(new, self.before.timepoint, set(self.before.there_mm))
        if is_declared_new or not seen:
            (self.new if is_declared_new else self.current_only).append(
                now.followed(new, seen.suv_peak if seen else None)
            )
            return
        suv_peak = new.suv_peak * now.scale / self.before.scale
        earlier_suv = seen.suv_peak if self._was_there(new, suv_peak, seen) else None
        if earlier_suv is None and self._is_an_edge(new, suv_peak, seen):
            if new.status == "review":
                earlier_suv = min(seen.hottest_suv, suv_peak)
            if new.status == "lesion" or new.site == Site.LUNG:
                self.faint_ids.add(new.id)
        if earlier_suv is None:
            self.new.append(now.followed(new, seen.suv_peak))
            return
        self.pairs.append(
            Pair(
                kind="unlisted_before",
                current=(now.followed(new, earlier_suv, seen.lps_mm),),
                peak=self._peak(earlier_suv, new.suv_peak),
                is_at_background=self._is_at_background(new),
            )
        )

    def _is_an_edge(self, new: Finding, suv_peak: float, seen: Sighting) -> bool:
        """Noise and the breath list another edge or speck of a warm organ in each scan."""
        later = self.now.timepoint
        is_vouched_for = new.verdict or (new.status == "lesion" and later.result.settings.is_edited)
        if is_vouched_for or seen.hottest_suv < AS_HOT * suv_peak:
            return False
        is_speck = new.site != Site.LUNG and new.percist_measurable is False
        if is_speck and are_alike(seen.hottest_suv, suv_peak):
            return True
        return seen.suv_peak >= AS_HOT * suv_peak or not later.stands_out(new)

    def _was_there(self, new: Finding, suv_peak: float, seen: Sighting) -> bool:
        earlier, around = self.before.timepoint, seen.surroundings_suv
        is_as_hot = seen.suv_peak >= AS_HOT * suv_peak
        is_alike = seen.suv_peak - around >= _SAME_FOCUS * (suv_peak - around)
        if not earlier.is_background(seen.suv_peak, around):
            is_measurable = earlier.result.references.is_measurable(seen.suv_peak)
            return is_as_hot or is_alike or bool(is_measurable)
        # Plain liver or marrow can be within 30% of a lesion that has since come to stand out.
        is_plain = is_alike or new.status != "lesion"
        return is_as_hot and (is_plain or not self.now.timepoint.stands_out(new))

    def _peak(self, prior_suv: float, current_suv: float) -> Trend:
        return Trend(prior=prior_suv * self.before.scale, current=current_suv * self.now.scale)
