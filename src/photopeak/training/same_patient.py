"""`photopeak train same-patient`: a logistic regression for each region, and its limits."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator
from sklearn.linear_model import LogisticRegression

from photopeak.anatomy import Structure
from photopeak.cohorts import Progress, Repeat, RepeatCohort, split_by_patient, strangers
from photopeak.errors import RefusalError
from photopeak.follow_up import (
    MEASURES,
    REGIONS,
    SAME_PATIENT,
    BodyShape,
    Differences,
    Limits,
    Region,
    SamePatientSettings,
    Surfaces,
    differences_between,
)
from photopeak.imaging import Array
from photopeak.models import ModelCard
from photopeak.simulation import CHEST_DISEASES, with_chest_disease
from photopeak.training.chest import linear_onnx
from photopeak.training.folder import save_with_card

_FOLDS, _FEWEST_PATIENTS = 5, 20
_FALSE_ALERTS: dict[Region, float] = {"trunk": 0.01, "chest": 0.02}
"""Among the patients' own pairs, three in four of which are altered to be harder."""
_FALSE_ASSURANCES = 0.005
_LEAST_LOPSIDED_ALLOWANCE = 1.0
_S = Structure
_LABEL_ERRORS_MM = {
    _S.RIGHT_LUNG: 0.8,
    _S.LEFT_LUNG: 0.8,
    _S.HEART: 2,
    _S.LIVER: 2.5,
    _S.SPLEEN: 2,
    _S.KIDNEYS: 2,
}
"""The mean size of the errors added to each surface, for networks less sure than the cohort's."""
_ERROR_WAVE_MM, _BEND_WAVE_MM, _BEND_MM = 120, 700, 5
_LIMITS = (
    "For adults. It takes a CT of both studies, with the heart and 11 cm of the lungs in common.",
    "Its limits hold for patients and breathing like the cohort's. Surgery on the chest wall, "
    "disease of both lungs, and full inspiration against quiet breathing can raise an alert.",
    "It compares two scans, and is no means of finding a person among many.",
)


@dataclass(frozen=True)
class _Example:
    differences: Differences
    is_swap: bool
    fold: int


def train_same_patient(
    cohort: RepeatCohort, out: Path, progress: Progress = lambda _stage: None
) -> ModelCard:
    """The card of the model that it saves."""
    pairs = [pair for pair in cohort.pairs if pair.against(pair).region]
    if len(pairs) < _FEWEST_PATIENTS:
        raise _too_few(f"Only {len(pairs)} patients have two scans of the chest.")
    folds = 1 + split_by_patient(range(len(pairs)), _FOLDS, 0, [pair.group for pair in pairs])
    rng, examples = np.random.default_rng(0), []
    for index, (pair, fold) in enumerate(zip(pairs, folds, strict=True)):
        progress(f"Comparing patient {index + 1} of {len(pairs)}")
        disease = CHEST_DISEASES[index % len(CHEST_DISEASES)]
        examples += [_Example(one, False, fold) for one in _variations(pair, disease, rng)]
    progress("Comparing strangers")
    for index, (own, other) in enumerate(strangers(pairs, folds.tolist())):
        first, second = pairs[own].shapes[0].on_ct, pairs[other].shapes[1].on_ct
        if index % 2:
            first, second = _mislabelled(first, rng), _mislabelled(second, rng)
        examples.append(_Example(differences_between(first, second), True, folds[own]))
    members = [
        {
            region: _fitted(region, [one for one in examples if one.fold != member])
            for region in REGIONS
        }
        for member in range(_FOLDS + 1)
    ]
    limits = tuple({region: fit[1] for region, fit in member.items()} for member in members)
    return save_with_card(
        linear_onnx(np.array([[fit[0] for fit in member.values()] for member in members])),
        out,
        SAME_PATIENT,
        "",
        seed=0,
        recipe={
            "measures": MEASURES,
            "false_alerts": _FALSE_ALERTS,
            "false_assurances": _FALSE_ASSURANCES,
            "label_errors_mm": {organ.name.lower(): mm for organ, mm in _LABEL_ERRORS_MM.items()},
        },
        cases={pair.id: "two scans" for pair in pairs},
        folds={pair.fingerprint: int(fold) for pair, fold in zip(pairs, folds, strict=True)},
        settings=SamePatientSettings(members=limits).model_dump(),
        data=f"The organs of {len(pairs)} patients, each scanned twice.",
        limits=_LIMITS,
    )


def _too_few(cause: str) -> RefusalError:
    advice = (
        f"Give at least {_FEWEST_PATIENTS} patients with two scans from the lungs to the kidneys."
    )
    return RefusalError(cause, advice, "missing")


def _variations(pair: Repeat, disease: str, rng: Generator) -> list[Differences]:
    """The pair as it is, with worse labels, in another posture, and with a diseased lung."""
    first, second = (shape.on_ct for shape in pair.shapes)
    diseased = BodyShape(with_chest_disease(pair.organs[1], disease, rng)).on_ct
    bend = _BEND_MM * np.stack([_waves(second, _BEND_WAVE_MM, rng) for _ in "xyz"], axis=1)
    return [
        differences_between(first, second),
        differences_between(_mislabelled(first, rng), _mislabelled(second, rng)),
        differences_between(first, second.shifted(bend)),
        differences_between(_mislabelled(first, rng), diseased),
    ]


def _mislabelled(surfaces: Surfaces, rng: Generator) -> Surfaces:
    sizes = np.zeros(len(_S))
    sizes[list(_LABEL_ERRORS_MM)] = rng.uniform(0, 2) * np.array([*_LABEL_ERRORS_MM.values()])
    errors = sizes[surfaces.labels] * _waves(surfaces, _ERROR_WAVE_MM, rng)
    return surfaces.shifted(errors[:, None] * surfaces.normals)


def _waves(surfaces: Surfaces, length_mm: float, rng: Generator) -> Array:
    """A smooth random value at each point, with variance 1."""
    turns = surfaces.points_mm @ rng.normal(0, 1 / length_mm, (3, 8)) + rng.random(8)
    return np.asarray(np.sin(2 * np.pi * turns).sum(axis=1) / 2)


def _fitted(region: Region, examples: Sequence[_Example]) -> tuple[Array, Limits]:
    """A coefficient for each measure and then the intercept; and the limits on their score."""
    usable = [one for one in examples if one.differences.within(region).region == region]
    is_swap = np.array([one.is_swap for one in usable], bool)
    is_lopsided = np.array([one.differences.is_lopsided for one in usable], bool)
    if min(is_swap.sum(), (~is_swap & ~is_lopsided).sum()) < _FEWEST_PATIENTS // 2:
        raise _too_few(f"Too few patients of any one group have two scans of the {region}.")
    inputs = np.array([one.differences.within(region).inputs for one in usable], float)
    fit = LogisticRegression(class_weight="balanced", tol=1e-8, max_iter=1000).fit(inputs, is_swap)
    scores = fit.decision_function(inputs)
    mismatch = _rarely_passed(scores[~is_swap & ~is_lopsided], _FALSE_ALERTS[region])
    lopsided = _rarely_passed(scores[~is_swap & is_lopsided], _FALSE_ALERTS["chest"])
    limits = Limits(
        consistent=round(min(float(np.quantile(scores[is_swap], _FALSE_ASSURANCES)), mismatch), 2),
        mismatch=round(mismatch, 2),
        mismatch_if_lopsided=round(max(lopsided, mismatch + _LEAST_LOPSIDED_ALLOWANCE), 2),
    )
    return np.append(fit.coef_[0], fit.intercept_).round(4), limits


def _rarely_passed(scores: Array, share: float) -> float:
    """Never under 0, where one patient is likelier than two."""
    return max(float(np.quantile(scores, 1 - share)), 0) if len(scores) else 0
