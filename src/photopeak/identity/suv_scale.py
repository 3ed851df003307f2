"""Whether liver and blood pool are as avid as they should be and, if not, which record is wrong.

A wrong weight, dose or time scales both alike. Disease seldom does.
"""

import math
from dataclasses import dataclass

from photopeak.identity.records import ScaleCheck, Suspect, WeightCheck
from photopeak.imaging import HALF_LIVES_S, USUAL_UPTAKE_MINUTES

USUAL_LIVER_SUV, USUAL_BLOOD_POOL_SUV = 2.2, 1.55
"""Of 132 patients, with SDs of 0.44 and 0.38 (Boktor et al., J Nucl Med 2013)."""
_ALERT_RATIO = 1.8
"""2.8 of those SDs, which is a budget of 0.5% for false alerts."""
_ODD_RATIO = 1.35
"""Enough for an alert where the weight or the time is odd too, and in the same direction."""
_RATIO_BY_TIMING = 1.5
"""Allowed besides, since both are high in an early scan and low in a late one."""
_STANDARD_UPTAKE_MINUTES = 60


@dataclass(frozen=True)
class ReferenceUptake:
    """The mean SUVs of the reference regions, and the recorded time that they rest on."""

    liver_suv: float | None = None
    blood_pool_suv: float | None = None
    minutes: float | None = None
    obstacle: str = "It takes SUVs in both the liver and the blood pool."


def judge_scale(uptake: ReferenceUptake, weight: WeightCheck) -> ScaleCheck:
    liver, blood = uptake.liver_suv or 0, uptake.blood_pool_suv or 0
    if min(liver, blood) <= 0:
        return ScaleCheck(verdict="undetermined", reason=uptake.obstacle)
    ratios = liver / USUAL_LIVER_SUV, blood / USUAL_BLOOD_POOL_SUV
    ratio = math.sqrt(math.prod(ratios))
    check = ScaleCheck(verdict="consistent", ratio=round(ratio, 2))
    corrections: dict[Suspect, float] = {
        "weight": weight.suv_factor or 1,
        "time": _time_correction(uptake.minutes),
    }
    explaining = [name for name, factor in corrections.items() if _explains(factor, ratio)]
    if not explaining and _fold(ratio) <= _ALERT_RATIO:
        if weight.verdict == "mismatch":
            return check.undetermined("Liver and blood pool cannot settle the doubt on the weight.")
        return check
    # Each must carry at least half of the joint deviation, as a power.
    if min(math.log(one) / math.log(ratio) for one in ratios) < 0.5:
        return check.undetermined("The liver and the blood pool disagree.")
    if not explaining and _is_timing(uptake.minutes, ratio):
        return check.undetermined("The uptake time is too far from an hour to tell.")
    suspects, verdict = _blame(explaining, uptake.minutes, weight, ratio)
    return check.model_copy(update={"suspects": suspects}).mismatch(
        f"The SUVs are in doubt: the liver's ({liver:.2g}) and the blood pool's ({blood:.2g}) are "
        f"about {ratio:.2g} times the usual. {verdict}"
    )


def _fold(ratio: float) -> float:
    return max(ratio, 1 / ratio)


def _time_correction(minutes: float | None) -> float:
    """What the SUVs would be multiplied by if the uptake had really taken an hour."""
    if minutes is None:
        return 1
    return math.pow(2, 60 * (_STANDARD_UPTAKE_MINUTES - minutes) / HALF_LIVES_S["F-18"])


def _explains(correction: float, ratio: float) -> bool:
    is_odd = min(_fold(correction), _fold(ratio)) >= _ODD_RATIO
    return is_odd and _fold(ratio * correction) < min(_fold(ratio), _ALERT_RATIO)


def _is_timing(minutes: float | None, ratio: float) -> bool:
    if minutes is None or _fold(ratio) > _ALERT_RATIO * _RATIO_BY_TIMING:
        return False
    return minutes < USUAL_UPTAKE_MINUTES[0] if ratio > 1 else minutes > USUAL_UPTAKE_MINUTES[1]


def _blame(
    explaining: list[Suspect], minutes: float | None, weight: WeightCheck, ratio: float
) -> tuple[tuple[Suspect, ...], str]:
    """The records that may be wrong, and the words for it."""
    if "weight" in explaining:
        return ("weight",), (
            f"The images point to the weight: the {weight.estimate:.0f} kg that they suggest "
            "would explain it."
        )
    # A time that is too long raises the SUVs by no more than the decay over the whole of it.
    may_be_time = minutes is None or ratio < 2 ** (60 * minutes / HALF_LIVES_S["F-18"])
    suspects: tuple[Suspect, ...] = ("dose", "time") if may_be_time else ("dose",)
    words = "the dose and the injection time" if may_be_time else "the dose"
    if explaining:
        suspects = ("time", "dose")
        words = (
            f"the time, and then the dose: an uptake of an hour, not the {minutes:.0f} minutes "
            "recorded, would explain it"
        )
    leak = " An injection that missed the vein does this too." if ratio < 1 else ""
    if weight.verdict == "consistent":
        return suspects, f"The images support the recorded weight, so check {words}.{leak}"
    weighed = "does not explain it" if weight.verdict == "mismatch" else "could not be checked"
    return ("weight", *suspects), f"The weight {weighed}, so check it, and {words}.{leak}"
