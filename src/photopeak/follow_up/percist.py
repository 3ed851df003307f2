"""PERCIST 1.0: the category that the numbers give, and what keeps it from being the response."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

from photopeak.findings import INCOMPLETE, Alert, Caution, Statement
from photopeak.follow_up.comparison import Category, Followed, Pair, Peak, Target, Trend
from photopeak.follow_up.reasons import Reason
from photopeak.follow_up.tracking import Tracks

_Tracked = TypeVar("_Tracked", Pair, Followed)
_PEAK_PERCENT, _PEAK_CHANGE, _TLG_PERCENT = 30, 0.8, 75
_LEAST_GROWTH_ML = 5.0
"""A small outline's TLG can double on a few voxels."""
_FOCUS_PERCENT = 10
"""A focus's outline is unsteady, so its TLG tells of growth only if its peak rose by this."""
_MOST_NAMED = 5
_OFTEN_BENIGN = {Caution.WIDESPREAD_MARROW.code, Caution.DISEASED_LIVER.code}
_POORLY_SEEN = {
    Caution.PET_COVERAGE.code,
    Caution.UNRELATED_CT.code,
    Caution.BROWN_FAT.code,
    Caution.BEYOND_CT.code,
}


@dataclass(frozen=True, eq=False)
class Numbers:
    """The rules, applied to the lesions, or to the foci that await a reader as well."""

    tracks: Tracks
    quantity: Peak
    with_foci: bool = False
    from_listed: bool = False
    """Uptake that the prior does not list cannot be its target."""

    @cached_property
    def pairs(self) -> list[Pair]:
        return self._counted(self.tracks.pairs)

    @cached_property
    def new(self) -> list[Followed]:
        return self._counted(self.tracks.new)

    @cached_property
    def resolved(self) -> list[Followed]:
        return self._counted(self.tracks.resolved)

    @cached_property
    def target(self) -> Target | None:
        """The place of a resolved lesion is the later target only if nothing else is left."""
        then, now = self.tracks.before.scale, self.tracks.now.scale
        eligible = [one for one in self.pairs if one.prior or not self.from_listed]
        earlier = [(one.peak.prior, _first_id(one.prior)) for one in eligible]
        earlier += [(one.suv_peak * then, one.id) for one in self.resolved]
        later = [(one.peak.current, _first_id(one.current)) for one in self.pairs]
        later += [(one.suv_peak * now, one.id) for one in self.new]
        if not earlier:
            return None
        if not later:
            later = [((self.resolved[0].counterpart.suv_peak or 0) * now, None)]
        (was, prior_id), (is_now, current_id) = (
            max(some, key=lambda one: one[0]) for some in (earlier, later)
        )
        return Target(
            prior_id=prior_id, current_id=current_id, peak=Trend(prior=was, current=is_now)
        )

    @cached_property
    def totals(self) -> tuple[Trend, Trend]:
        """Volume and TLG. What only the later study outlines, though it was there, is left out."""
        outlined = [pair for pair in self.pairs if pair.prior]
        was = self.tracks.before.burden([*self.resolved, *(f for p in outlined for f in p.prior)])
        now = self.tracks.now.burden([*self.new, *(f for p in outlined for f in p.current)])
        return (
            Trend(prior=was.volume_ml, current=now.volume_ml),
            Trend(prior=was.tlg_g, current=now.tlg_g),
        )

    @cached_property
    def ruling(self) -> tuple[Category | None, list[Statement]]:
        """The category, and the rules that gave it."""
        progression = [Reason.NEW_LESION.stated(findings=named(self.new))] if self.new else []
        if not self.target:
            return ("PMD" if progression else None), progression
        peak, tlg = self.target.peak, self.totals[1]
        of_peak = {"quantity": self.quantity, "trend": _worded(peak, ".2f")}
        of_tlg = {"quantity": self.quantity, "trend": _worded(tlg, ".1f", " g")}
        has_spread = (tlg.percent or 0) >= _TLG_PERCENT
        if _has_moved(peak, 1):
            progression.append(Reason.TARGET_RISES.stated(**of_peak))
        if has_spread and peak.change >= 0:
            progression.append(Reason.TLG_RISES.stated(**of_tlg))
        if progression:
            return "PMD", progression
        if all(pair.is_at_background for pair in self.pairs):
            return "CMR", [Reason.ALL_RESOLVED.stated()]
        grown = [(pair.current or pair.prior)[0] for pair in self.pairs if has_grown(pair)]
        if not _has_moved(peak, -1):
            grounds = [Reason.TARGET_STABLE.stated(**of_peak)]
        elif grown:
            grounds = [Reason.OTHER_GROWS.stated(findings=named(grown), **of_peak)]
        else:
            return "PMR", [Reason.TARGET_FALLS.stated(**of_peak)]
        return "SMD", grounds + [Reason.TLG_RISES_AS_PEAK_FALLS.stated(**of_tlg)] * has_spread

    @property
    def category(self) -> Category | None:
        return self.ruling[0]

    @cached_property
    def category_with_foci(self) -> Category | None:
        return replace(self, with_foci=True).category

    def _counted(self, some: list[_Tracked]) -> list[_Tracked]:
        return [one for one in some if one.status == "lesion" or (self.with_foci and _weighs(one))]


def _weighs(focus: Pair | Followed) -> bool:
    """Most people have a faint focus or two. One that is steady decides nothing."""
    if isinstance(focus, Followed) or has_grown(focus):
        return True
    return any(one.percist_measurable is not False for one in (*focus.prior, *focus.current))


def has_grown(pair: Pair) -> bool:
    """By over 30% in peak, or by 75% in TLG. A focus must also outgrow a faint peak's noise."""
    peak, is_lesion = pair.peak, pair.status == "lesion"
    if (peak.percent or 0) > _PEAK_PERCENT and (is_lesion or peak.change >= _PEAK_CHANGE):
        return True
    if not (pair.tlg_g and pair.volume_ml and (is_lesion or (peak.percent or 0) >= _FOCUS_PERCENT)):
        return False
    return (pair.tlg_g.percent or 0) >= _TLG_PERCENT and pair.volume_ml.change >= _LEAST_GROWTH_ML


def obstacles(numbers: Numbers) -> Iterator[Statement]:
    """What in the findings keeps the category from being the response."""
    tracks, category = numbers.tracks, numbers.category
    yield from _unmeasurable(numbers)
    if missed := [one for one in tracks.prior_only if _is_needed(one, numbers)]:
        yield Reason.MISSED_NOW.stated(findings=named(missed))
    if (cut := [pair.current[0] for pair in numbers.pairs if pair.is_cut_off]) and not numbers.new:
        yield Reason.CUT_OFF.stated(findings=named(cut))
    if category == "PMD":
        yield from _doubtful_progression(numbers)
    else:
        yield from _doubtful_baseline(numbers)
        yield from _possible_progression(numbers)


def uncounted(numbers: Numbers) -> list[Statement]:
    """A note on the foci that a response leaves open."""
    pairs = numbers.tracks.pairs
    left = [pair.current[0] for pair in pairs if pair.status == "review" and pair.current]
    is_needed = left and numbers.category != "PMD"
    return [Reason.UNCOUNTED_FOCI.stated(findings=named(left))] if is_needed else []


def unoutlined(numbers: Numbers) -> list[Statement]:
    """A note on the lesions that are there, but that the totals lack."""
    left = [one for one in numbers.pairs if not (one.volume_ml or one.is_at_background)]
    sides = (
        (Reason.UNOUTLINED_NOW, [one.prior[0] for one in left if one.prior]),
        (Reason.UNOUTLINED_BEFORE, [one.current[0] for one in left if one.current]),
    )
    return [reason.stated(findings=named(some)) for reason, some in sides if some]


def named(findings: Sequence[Followed]) -> str:
    """Such as "#2 (liver), #4 (left adrenal)"."""
    names = [f"#{one.id} ({one.place})" for one in findings]
    rest = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {rest} more" if rest > 0 else "")


def _unmeasurable(numbers: Numbers) -> Iterator[Statement]:
    before, now = numbers.tracks.before, numbers.tracks.now
    threshold, later = (
        one.timepoint.result.references.percist_threshold_suv for one in (before, now)
    )
    for role, level in (("prior", threshold), ("current", later)):
        if level is None:
            yield Reason.NO_REFERENCE.stated(role=role)
    if not numbers.target:
        if not any(one.status == "lesion" for one in numbers.tracks.prior_only):
            yield Reason.NO_LESION.stated()
    elif threshold and round(numbers.target.peak.prior - threshold * before.scale, 6) < 0:
        yield Reason.NOT_MEASURABLE.stated(
            quantity=numbers.quantity,
            peak=numbers.target.peak.prior,
            threshold=threshold * before.scale,
        )


def _is_needed(missed: Followed, numbers: Numbers) -> bool:
    """A focus matters if it could have been the target, or the last disease that is left."""
    if missed.status == "lesion":
        return True
    if numbers.category == "PMR" and numbers.target:
        return missed.suv_peak * numbers.tracks.before.scale > numbers.target.peak.prior
    return numbers.category == "CMR" and bool(missed.percist_measurable)


def _doubtful_progression(numbers: Numbers) -> Iterator[Statement]:
    """Uptake that may well be normal cannot be progression on its own."""
    faint = [one for one in numbers.new if one.id in numbers.tracks.faint_ids]
    if faint and faint == numbers.new and len(numbers.ruling[1]) == 1:
        yield Reason.FAINT_NEW_LESION.stated(findings=named(faint))
    if not numbers.new and numbers.target and numbers.target.current_id is None:
        hottest = max(numbers.pairs, key=lambda pair: pair.peak.current)
        yield Reason.UNLISTED_RISE.stated(findings=named(hottest.prior))


def _doubtful_baseline(numbers: Numbers) -> Iterator[Statement]:
    """Uptake that was normal, or that a reader rejected, must not make the lesions seem to fall."""
    if not numbers.target or numbers.target.prior_id is not None:
        return
    if (replace(numbers, from_listed=True).category or "SMD") != numbers.category:
        hottest = max(numbers.pairs, key=lambda pair: pair.peak.prior)
        yield Reason.UNLISTED_BASELINE.stated(findings=named(hottest.current))


def _possible_progression(numbers: Numbers) -> Iterator[Statement]:
    tracks = numbers.tracks
    if tracks.current_only:
        yield Reason.MISSED_BEFORE.stated(findings=named(tracks.current_only))
    open_pairs = [pair for pair in tracks.pairs if pair.status == "review" and pair.current]
    growing = [pair.current[0] for pair in open_pairs if has_grown(pair)]
    if tracks.new:
        yield Reason.NEW_FOCUS.stated(findings=named(tracks.new))
    faint = [pair.current[0] for pair in open_pairs if pair.current[0].id in tracks.faint_ids]
    if faint and numbers.category in ("CMR", "PMR"):
        yield Reason.FAINT_FOCUS.stated(findings=named(faint))
    if growing:
        yield Reason.GROWING_FOCUS.stated(findings=named(growing))
    if numbers.category and not (tracks.new or growing):
        otherwise = numbers.category_with_foci
        if otherwise and otherwise != numbers.category:
            yield Reason.OPEN_FOCI.stated(category=otherwise)
    for alert in tracks.now.timepoint.result.alerts:
        if _may_hide_disease(alert, numbers):
            yield Reason.UNSEEN_DISEASE.stated(alert=alert.text)


def _may_hide_disease(alert: Alert, numbers: Numbers) -> bool:
    """A poor view forbids only a complete response, as does a warm liver or marrow of old."""
    if alert.code == Caution.MISSING_SLICES.code and "PET" in str(alert.values.get("series")):
        return numbers.category in ("CMR", "PMR") and not alert.acknowledged
    is_old = any(one.code == alert.code for one in numbers.tracks.before.timepoint.result.alerts)
    if alert.code in _POORLY_SEEN or (alert.code in _OFTEN_BENIGN and is_old):
        return numbers.category == "CMR" and not alert.acknowledged
    return alert.code in INCOMPLETE and not (alert.code in _OFTEN_BENIGN and alert.acknowledged)


def _has_moved(peak: Trend, sign: int) -> bool:
    return sign * (peak.percent or 0) >= _PEAK_PERCENT and sign * peak.change >= _PEAK_CHANGE


def _worded(trend: Trend, form: str, unit: str = "") -> str:
    percent = "" if trend.percent is None else f" ({trend.percent:+.1f}%)"
    return f"from {trend.prior:{form}} to {trend.current:{form}}{unit}{percent}"


def _first_id(findings: Sequence[Followed]) -> int | None:
    return findings[0].id if findings else None
