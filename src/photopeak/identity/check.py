"""The identity check of one scan."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from photopeak.identity.calibration import Calibration, IdentitySettings
from photopeak.identity.chest import ChestEvidence, evidence_in_chest
from photopeak.identity.chest_measures import Chest
from photopeak.identity.estimates import SexEstimate, WeightEstimate
from photopeak.identity.inputs import ATTRIBUTES, framed, kilograms_of, voted
from photopeak.identity.landmarks import Trunk, find_trunk
from photopeak.identity.records import Check, Identity, RangeCheck, SexCheck, WeightCheck
from photopeak.identity.suv_scale import ReferenceUptake, judge_scale
from photopeak.identity.verdicts import (
    Recorded,
    ends_at_groin,
    judge_age,
    judge_sex,
    judge_weight,
    obstacle,
)
from photopeak.identity.weight import INTERVAL_RATIO, physical_weight_kg
from photopeak.imaging import Array, Mip, Volume, frontal_mip, turned_mips
from photopeak.models import Model, Models

_CHILD = "The recorded age is a child's, and the check is for adults."
_OMITTED = "The PET's identity networks are non-commercial, and this site omits them."
_NO_HEADERS = Check(verdict="undetermined")
_NO_CHEST, _NO_UPTAKE = ChestEvidence(), ReferenceUptake()
_UNCALIBRATED = Calibration(sex=None, age=None, weight=None)


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the image says, with nothing from its header."""

    obstacles: dict[str, str]
    """By attribute: why the trunk cannot tell it, or nothing."""
    outputs: Array | None = None
    """[view, attribute]"""
    calibration: Calibration = _UNCALIBRATED
    physical_weight_kg: float | None = None
    ends_at_groin: bool = False
    chest: ChestEvidence = _NO_CHEST

    @classmethod
    def blocked(cls, reason: str) -> "Evidence":
        return cls(dict.fromkeys(ATTRIBUTES, reason))


def evidence_in_scan(
    pet: Volume, ct: Volume | None, models: Models, chest: Chest | None = None
) -> Evidence:
    of_trunk = Evidence.blocked(_OMITTED)
    if models.has("landmarks") and models.has("identity"):
        mip = frontal_mip(pet)
        of_trunk = evidence_in_mips(
            mip,
            lambda angles: turned_mips(pet, angles),
            models,
            weigh=lambda trunk: physical_weight_kg(pet, ct, mip, trunk),
        )
    if chest is None:
        return of_trunk
    return replace(of_trunk, chest=evidence_in_chest(chest, models.load("chest")))


def evidence_in_mips(
    frontal: Mip,
    turned: Callable[[Sequence[float]], list[Mip]],
    models: Models,
    weigh: Callable[[Trunk], float | None] = lambda _trunk: None,
    fingerprint: str = "",
) -> Evidence:
    """Given a training case's fingerprint, it asks only the member that never saw that case."""
    trunk = find_trunk(frontal, models.load("landmarks").network)
    obstacles = {attribute: obstacle(attribute, frontal, trunk) for attribute in ATTRIBUTES}
    if trunk is None or all(obstacles.values()):
        return Evidence(obstacles)
    model = models.load("identity")
    settings, fold = model.settings(IdentitySettings), model.card.folds.get(fingerprint)
    views = framed([frontal, *turned(settings.angles_degrees[1:])], trunk, settings.framing)
    calibration = settings.calibration if fold is None else settings.fold_calibrations[fold]
    weight_kg = None if calibration.weight or obstacles["weight"] else weigh(trunk)
    outputs = _outputs(model, views, fold)
    return Evidence(obstacles, outputs, calibration, weight_kg, ends_at_groin(frontal, trunk))


def _outputs(model: Model, views: Array, fold: int | None) -> Array:
    by_member = np.stack([model.network(view) for view in views])
    return np.asarray(by_member.mean(axis=1) if fold is None else by_member[:, fold], float)


def judge(
    evidence: Evidence,
    recorded: Recorded,
    headers: Check = _NO_HEADERS,
    uptake: ReferenceUptake = _NO_UPTAKE,
) -> Identity:
    if recorded.is_child:
        evidence, uptake = Evidence.blocked(_CHILD), ReferenceUptake(obstacle=_CHILD)
    obstacles, calibration, chest = evidence.obstacles, evidence.calibration, evidence.chest
    outputs = np.zeros(3) if evidence.outputs is None else voted(evidence.outputs)

    def why(attribute: str) -> str:
        of_trunk = obstacles[attribute] or f"The model was not trained on {attribute}."
        return of_trunk if attribute == "age" else f"{of_trunk} {chest.obstacle}".strip()

    sex = SexCheck(verdict="undetermined", reason=why("sex"), recorded=recorded.sex or None)
    age = RangeCheck(verdict="undetermined", reason=why("age"), recorded=recorded.age_years)
    weight = WeightCheck(verdict="undetermined", reason=why("weight"), recorded=recorded.weight_kg)
    if sexes := [one for one in (_trunks_sex(evidence, outputs[0]), chest.sex) if one]:
        sex = judge_sex(recorded.sex, reduce(SexEstimate.joined, sexes))
    if calibration.age and not obstacles["age"]:
        age = judge_age(recorded, outputs[1], calibration.age)
    if weights := [one for one in (_trunks_weight(evidence, outputs[2]), chest.weight) if one]:
        weight = judge_weight(recorded.weight_kg, reduce(WeightEstimate.joined, weights))
    scale = judge_scale(uptake, weight)
    return Identity(sex=sex, age=age, weight=weight, headers=headers, suv_scale=scale)


def _trunks_sex(evidence: Evidence, output: float) -> SexEstimate | None:
    calibration = evidence.calibration.sex
    if not calibration or evidence.obstacles["sex"]:
        return None
    too_near = "The scan ends too near the pelvis" if evidence.ends_at_groin else ""
    log_odds = calibration.slope * output
    return SexEstimate(log_odds, calibration.alert_probability, ("trunk",), too_near)


def _trunks_weight(evidence: Evidence, output: float) -> WeightEstimate | None:
    if (calibration := evidence.calibration.weight) and not evidence.obstacles["weight"]:
        kg, low, high = kilograms_of(calibration.estimate_and_interval(output)).tolist()
        return WeightEstimate(kg, low, high, ("trunk",))
    if evidence.physical_weight_kg:
        return WeightEstimate.around(evidence.physical_weight_kg, INTERVAL_RATIO, "trunk")
    return None
