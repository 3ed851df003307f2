"""Whether two studies can be compared at all, and PERCIST's conditions for a response."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date

import numpy as np

from photopeak.errors import RefusalError
from photopeak.findings import Result
from photopeak.follow_up.comparison import Criterion, Trend
from photopeak.imaging import PetStudy, StudyInfo

_UPTAKE_MINUTES, _UPTAKE_APART_MINUTES = (50, 70), 15
_REFERENCE_PERCENT, _REFERENCE_APART = 20, 0.3
_DOSE_PERCENT, _WEIGHT_PERCENT = 20, 10
_AGE_SLACK_YEARS, _GROWN_YEARS, _HEIGHT_APART_CM = 1, 18, 10
_UNKNOWN = "not recorded"
_TRADE_WORDS = re.compile(r"medical|systems?|health(care|ineers)|[\W_]", re.IGNORECASE)
"""A new release of a scanner's software may spell its maker or its model anew."""


def check_sequence(prior: StudyInfo, current: StudyInfo) -> None:
    """Refuses the same study twice, and a prior that is the later of the two."""
    is_one_study = bool(prior.study_uid) and prior.study_uid == current.study_uid
    if is_one_study or prior.fingerprint == current.fingerprint:
        raise _same_study()
    days = interval_days(prior, current)
    if prior.key_id and are_two_patients(prior, current):
        return  # Each pseudonym has its own shift of dates.
    if days is not None and (days < 0 or (days == 0 and "" < current.time < prior.time)):
        first, second = (
            one.date if days else f"{one.date} at {one.time}" for one in (prior, current)
        )
        raise RefusalError(
            f"The studies are in the wrong order: the prior is of {first}, and the current one "
            f"of {second}.",
            "Give the earlier study first.",
            "conflict",
            "prior",
        )


def check_studies(prior: PetStudy, current: PetStudy) -> None:
    """Refuses different tracers and a second export of one PET, as well as a wrong sequence."""
    first, second = (
        "FDG" if one.is_fdg else one.info.tracer or "not FDG" for one in (prior, current)
    )
    if _plain(first) != _plain(second):
        raise RefusalError(
            f"The studies are of different tracers: {first}, then {second}.",
            "Give two studies of one tracer: the uptake of two cannot be compared.",
            "conflict",
        )
    check_sequence(prior.info, current.info)
    if not interval_days(prior.info, current.info) and np.array_equal(
        prior.pet.upright().array, current.pet.upright().array
    ):
        raise _same_study()


def _same_study() -> RefusalError:
    cause = "The prior and the current study are the same study."
    return RefusalError(cause, "Give an earlier study of the patient first.", "conflict", "prior")


def are_two_patients(prior: StudyInfo, current: StudyInfo) -> bool:
    """Whether the records say so."""
    return _agree(prior.patient_id, current.patient_id) is False


def record_conflict(prior: StudyInfo, current: StudyInfo) -> str:
    """How the sexes or the ages rule out one patient, if they do. Two hospitals can share an ID."""
    if {prior.sex, current.sex} == {"F", "M"}:
        return f"sex {prior.sex}, then {current.sex}"
    then, now, days = prior.age_years, current.age_years, interval_days(prior, current)
    if not (then and now and days and days > 0):
        return ""
    # An age that stands still may have been given for both studies, or capped by an anonymiser.
    is_possible = -_AGE_SLACK_YEARS <= now - then <= days / 365 + 1 + _AGE_SLACK_YEARS
    return "" if is_possible else f"age {then}, and {days} days later {now}"


def bear_two_names(prior: StudyInfo, current: StudyInfo) -> bool:
    """Whatever their case and order. One may lack a part, such as a middle name."""
    first, second = (set(re.findall(r"\w+", s.patient_name.casefold())) for s in (prior, current))
    return not (first <= second or second <= first)


def interval_days(prior: StudyInfo, current: StudyInfo) -> int | None:
    """The days from one study to the other, if both are dated."""
    with suppress(ValueError):
        return (date.fromisoformat(current.date) - date.fromisoformat(prior.date)).days
    return None


def sul_scales(prior: Result, current: Result) -> tuple[float, float] | None:
    """Each study's SUL per SUV, if both have one."""
    first, second = prior.suv.sul_per_suv, current.suv.sul_per_suv
    return (first, second) if first and second else None


def unlike_heights(prior: Result, current: Result) -> tuple[float, float] | None:
    """The two heights behind SUL, if an adult's differ so much that one must be a slip."""
    first, second = (
        next((float(one.value) for one in result.suv.inputs if one.name == "Height"), 0.0)
        for result in (prior, current)
    )
    age = prior.study.age_years
    may_grow = age is not None and age < _GROWN_YEARS and second > first
    if sul_scales(prior, current) and first and second and not may_grow:
        return (first, second) if abs(second - first) > _HEIGHT_APART_CM else None
    return None


def conditions_of(prior: Result, current: Result) -> tuple[Criterion, ...]:
    """Each condition of comparability, with both studies' values."""
    results, scales = (prior, current), sul_scales(prior, current)
    doses = [_dose_mbq(one) for one in results]
    conditions = [
        *_uptake_times(prior.suv.uptake_minutes, current.suv.uptake_minutes),
        _reference(prior, current, scales),
        _within("dose", "Injected dose", doses, "MBq", _DOSE_PERCENT),
        _scanner([one.study.scanner for one in results]),
        _reconstruction(prior, current),
    ]
    if not scales:
        weights = [one.study.weight_kg for one in results]
        conditions.append(_within("weight", "Weight", weights, "kg", _WEIGHT_PERCENT))
    return tuple(conditions)


def _uptake_times(first: float | None, second: float | None) -> list[Criterion]:
    """To the minute, as clocks are read and as the page shows them."""
    low, high = _UPTAKE_MINUTES
    minutes = [None if one is None else round(one) for one in (first, second)]
    then, now = minutes
    shown = [_shown(one, "{:.0f} min") for one in minutes]
    is_apart = then is not None and now is not None and abs(now - then) > _UPTAKE_APART_MINUTES
    is_unfit = is_apart or (now is not None and now < low)
    return [
        Criterion(
            code="prior_uptake",
            label="Uptake time of the prior",
            rule=f"{low} to {high} min",
            prior=shown[0],
            current="",
            is_met=None if then is None else low <= then <= high,
        ),
        Criterion(
            code="current_uptake",
            label="Uptake time of the current study",
            rule=f"at least {low} min, and within {_UPTAKE_APART_MINUTES} of the prior's",
            prior=shown[0],
            current=shown[1],
            is_met=False if is_unfit else None if None in minutes else True,
        ),
    ]


def _reference(prior: Result, current: Result, scales: tuple[float, float] | None) -> Criterion:
    """By the liver, or by the blood pool where a liver is diseased or out of view."""
    code, regions = "liver", [prior.references.liver, current.references.liver]
    pools = [prior.references.blood_pool, current.references.blood_pool]
    if not all(regions) and all(pools):
        code, regions = "blood_pool", pools
    unit = "SUL" if scales else "SUV"
    means = [
        one.suv_mean * scale if one else None
        for one, scale in zip(regions, scales or (1, 1), strict=True)
    ]
    return _criterion(
        code,
        f"{code.replace('_', ' ').capitalize()} mean",
        f"within {_REFERENCE_PERCENT}% and {_REFERENCE_APART} {unit}",
        means,
        unit + " {:.2f}",
        lambda trend: (
            _is_within(trend, _REFERENCE_PERCENT) and abs(trend.change) <= _REFERENCE_APART
        ),
        "not measured",
    )


def _within(code: str, label: str, values: list[float | None], unit: str, most: int) -> Criterion:
    form = "{:.4g} " + unit
    return _criterion(
        code, label, f"within {most}%", values, form, lambda trend: _is_within(trend, most)
    )


def _criterion(
    code: str,
    label: str,
    rule: str,
    values: list[float | None],
    form: str,
    holds: Callable[[Trend], bool],
    absent: str = _UNKNOWN,
) -> Criterion:
    first, second = values
    is_met = None if first is None or second is None else holds(Trend(prior=first, current=second))
    prior, current = (_shown(one, form, absent) for one in values)
    return Criterion(code=code, label=label, rule=rule, prior=prior, current=current, is_met=is_met)


def _scanner(names: list[str]) -> Criterion:
    is_met = _agree(*(_TRADE_WORDS.sub("", one) for one in names))
    return _same("scanner", names).model_copy(update={"is_met": is_met})


def _reconstruction(prior: Result, current: Result) -> Criterion:
    """Its method, the scanner's filter and our own. What one study lacks is no difference."""
    parts = [
        (
            one.study.reconstruction,
            one.acquisition.filter if one.acquisition else "",
            f"smoothed by {one.settings.smooth_mm:g} mm" if one.settings.smooth_mm else "",
        )
        for one in (prior, current)
    ]
    method, filters, _ = (_agree(*both) for both in zip(*parts, strict=True))
    differs = filters is False or prior.settings.smooth_mm != current.settings.smooth_mm
    shown = _same("reconstruction", ["; ".join(filter(None, some)) for some in parts])
    return shown.model_copy(update={"is_met": False if differs else method})


def _same(code: str, names: list[str]) -> Criterion:
    return Criterion(
        code=code,
        label=code.capitalize(),
        rule="the same",
        prior=names[0] or _UNKNOWN,
        current=names[1] or _UNKNOWN,
        is_met=_agree(*names),
    )


def _agree(first: str, second: str) -> bool | None:
    return _plain(first) == _plain(second) if first and second else None


def _plain(name: str) -> str:
    return "".join(name.casefold().split())


def _is_within(trend: Trend, percent: float) -> bool:
    return trend.percent is not None and abs(trend.percent) <= percent


def _shown(value: float | None, form: str, absent: str = _UNKNOWN) -> str:
    return absent if value is None else form.format(value)


def _dose_mbq(result: Result) -> float | None:
    """The first release's results have it only among the inputs of SUV."""
    used = (float(one.value) for one in result.suv.inputs if one.unit == "MBq")
    return result.acquisition.dose_mbq if result.acquisition else next(used, None)
