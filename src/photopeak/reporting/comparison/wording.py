"""A comparison in words: the verdict, what became of each finding, and text for a report."""

from collections.abc import Sequence
from dataclasses import dataclass

from photopeak.follow_up import Comparison, Followed, Pair, Trend

CATEGORIES = {
    "CMR": "complete metabolic response",
    "PMR": "partial metabolic response",
    "SMD": "stable metabolic disease",
    "PMD": "progressive metabolic disease",
}
_FATES = {
    "paired": "Paired",
    "split": "Split",
    "merged": "Merged",
    "regrouped": "Regrouped",
    "unlisted_before": "There before, but not listed",
    "unlisted_now": "Still there, but not listed",
    "new": "New",
    "resolved": "Resolved",
    "prior_only": "Not covered now",
    "current_only": "Not covered before",
}
_MOST_LINES = 20


@dataclass(frozen=True)
class Course:
    """What became of a finding, or of a pair: one row of the table."""

    kind: str
    prior: Sequence[Followed]
    current: Sequence[Followed]
    peaks: tuple[float | None, float | None]
    """Null where a PET does not cover the place."""
    pair: Pair | None = None

    @property
    def lead(self) -> Followed:
        return (self.current or self.prior)[0]

    @property
    def status(self) -> str:
        return self.pair.status if self.pair else self.lead.status

    @property
    def fate(self) -> str:
        return _FATES[self.kind] + (" by a reader" if self.pair and self.pair.is_corrected else "")

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple("+".join(str(one.id) for one in some) for some in (self.prior, self.current))

    def sums(self, name: str) -> tuple[float | None, ...]:
        """Each study's `volume_ml` or `tlg_g`, where it has an outline."""
        if trend := self.pair and getattr(self.pair, name):
            return trend.prior, trend.current
        sides = (self.prior, self.current)
        return tuple(getattr(some[0], name) if some else None for some in sides)


def courses_of(comparison: Comparison) -> list[Course]:
    """What is new comes first, then the lesions, then the foci that await a reader."""

    def alone(kind: str, one: Followed) -> Course:
        is_later, other = kind in ("new", "current_only"), one.counterpart.suv_peak
        before, now = (other, one.suv_peak) if is_later else (one.suv_peak, other)
        peaks = (
            before and comparison.in_quantity("prior", before),
            now and comparison.in_quantity("current", now),
        )
        return Course(kind, (), (one,), peaks) if is_later else Course(kind, (one,), (), peaks)

    first = [
        alone(kind, one) for kind in ("new", "current_only") for one in getattr(comparison, kind)
    ]
    rest = [
        Course(one.kind, one.prior, one.current, (one.peak.prior, one.peak.current), one)
        for one in comparison.pairs
    ]
    rest += [alone(k, one) for k in ("prior_only", "resolved") for one in getattr(comparison, k)]
    return [*first, *sorted(rest, key=lambda one: one.status)]


def verdict(comparison: Comparison) -> str:
    """One line, with no full stop."""
    if comparison.may_be_of_two:
        return "Identity alert: these may be two patients, so no response is given"
    if (response := comparison.response) != "undetermined":
        return f"PERCIST: {CATEGORIES[response]} ({response})"
    is_ominous = "PMD" in (comparison.category, comparison.category_with_foci)
    return "PERCIST: response undetermined" + (", and progression is possible" * is_ominous)


def explanation(comparison: Comparison) -> list[str]:
    """The reasons, and for an undetermined response what the numbers would give."""
    lines = [one.text for one in comparison.reasons]
    if comparison.response != "undetermined":
        return lines
    category, otherwise = comparison.category, comparison.category_with_foci
    if otherwise not in (None, category) and all(r.code != "open_foci" for r in comparison.reasons):
        lines.append(f"It would be {otherwise} if the foci that await a reader are tumour.")
    if category:
        # "None is new" must not stand under a list of new foci.
        grounds = [one.text for one in comparison.grounds if category == "PMD"]
        lines.append(" ".join([f"The lesions' numbers alone would give {category}.", *grounds]))
    return lines


def comparison_lines(comparison: Comparison) -> list[str]:
    """The text of a report on a comparison, with the verdict first."""
    courses = courses_of(comparison)
    lines = [f"{verdict(comparison)}.", *explanation(comparison), _against(comparison)]
    lines += [_course_line(one, comparison.quantity) for one in courses[:_MOST_LINES]]
    if rest := courses[_MOST_LINES:]:
        lines.append(f"And {len(rest)} more: see the comparison's table.")
    if comparison.target:
        peak = moved(comparison.target.peak)
        volume, tlg = moved(comparison.volume_ml, " mL"), moved(comparison.tlg_g, " g")
        lines.append(
            f"The hottest lesion's {comparison.quantity} went from {peak}, "
            f"the lesions' total volume from {volume}, and their TLG from {tlg}."
        )
    if comparison.same_patient.verdict == "consistent":
        lines.append("The anatomy of the two studies fits one patient.")
    if all(one.is_met for one in comparison.conditions):
        lines.append("PERCIST's conditions of comparability are all met.")
    return [*lines, *(one.text for one in comparison.notes)]


def alert_lines(comparison: Comparison) -> list[str]:
    """Each study's own alerts, but for those that the reasons quote."""
    quoted = [one.values.get("alert") for one in comparison.reasons]
    return [
        f"{'Identity alert' if alert.kind == 'identity' else 'Caution'}, {role} study: {alert.text}"
        for role, study in (("prior", comparison.prior), ("current", comparison.current))
        for alert in study.alerts
        if role == "prior" or alert.text not in quoted
    ]


def moved(trend: Trend, unit: str = "") -> str:
    """Such as "53.2 to 35.7 mL (-33%)"."""
    percent = "" if trend.percent is None else f" ({signed(trend.percent)})"
    return f"{trend.prior:.1f} to {trend.current:.1f}{unit}{percent}"


def signed(percent: float | None) -> str:
    return "" if percent is None else f"{round(percent):+}%" if round(percent) else "0%"


def _against(comparison: Comparison) -> str:
    date, days = comparison.prior.study.date, comparison.interval_days
    earlier = f", {days} day{'s' * (days > 1)} earlier" if days and days > 0 else ""
    return f"Compared with the study of {date}{earlier}." if date else "The prior has no date."


def _course_line(course: Course, quantity: str) -> str:
    ids = zip(("prior", "current"), course.ids, strict=True)
    names = ", ".join(f"{role} {numbers}" for role, numbers in ids if numbers)
    if pair := course.pair:
        figures = [f"{quantity} {moved(pair.peak)}"]
        if pair.volume_ml and pair.tlg_g:
            figures += [f"volume {moved(pair.volume_ml, ' mL')}", f"TLG {moved(pair.tlg_g, ' g')}"]
    else:
        one, peak = course.lead, course.peaks[bool(course.current)]
        figures = [f"{quantity} {peak:.1f}", f"volume {one.volume_ml:.1f} mL"]
        figures[0] = ("" if course.current else "it had ") + figures[0]
    kind = "focus for review" if course.status == "review" else "lesion"
    return f"{course.fate}: {kind}, {course.lead.place} ({names}): {', '.join(figures)}."
