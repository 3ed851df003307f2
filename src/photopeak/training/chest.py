"""`photopeak train chest`: two linear models of a chest's measures, and their calibration."""

import math
from collections.abc import Callable, Sequence
from itertools import compress
from pathlib import Path

import numpy as np
import onnx
from scipy.special import expit

from photopeak.cohorts import ChestCase, ChestCohort, split_by_patient
from photopeak.errors import RefusalError
from photopeak.identity import (
    FALSE_ALERTS,
    FEWEST_LABELS,
    INTERVAL_RATIO,
    MEASURES,
    PARTS,
    ChestSettings,
    PartSettings,
    Recorded,
    calibrated_sex,
    chest_input,
    half_width_of,
)
from photopeak.imaging import Array
from photopeak.models import ModelCard
from photopeak.training.folder import save_with_card

_OF_WEIGHT = ("lung_height_cm", "lung_cm2", "body_cm2", "fat_cm2", "lean_cm2")
_PENALTY = 1.0
"""On the square of each coefficient, with the inputs standardised."""
_STEPS = 12
_MOST_FOLDS, _INNER_FOLDS = 100, 10
_FEWEST_PATIENTS = 20
_WRONG_LABEL_RATIO = 1.7
"""A weight further than this from its estimate is the kind of error that the check is for."""
_LEAST_ALERT_PROBABILITY = 0.95
"""With the least ratio for weight, it allows for more scanners and habits than one cohort has."""
_BEYOND_THE_COHORT = 0.2
"""How far a measure may lie outside the cohort's range, as a share of that range."""
_LIMITS = (
    "For adults. It gives no estimate where a lung is missing, where the field of view cuts the "
    "chest, or where a measure lies far outside the cohort's range.",
    "Its calibration holds for patients and scanners like the cohort's.",
)

_Fit = Callable[[Array, Array], Array]
"""From inputs and labels to a coefficient for each input, and then the intercept."""
_Model = Callable[[Array, Sequence[Recorded], Array], tuple[Array, float]]


def train_chest(cohort: ChestCohort, out: Path, organ_model: str) -> ModelCard:
    """The card of the model that it saves."""
    cases = [
        case
        for case in cohort.cases
        if case.chest.parts and case.recorded.weight_kg and case.recorded.sex in ("M", "F")
    ]
    _check_enough([case for case in cases if "whole" in case.chest.parts])
    members = 1 + _folds([case.recorded.sex for case in cases], _MOST_FOLDS)
    sex_models, bars = _by_member(_sex_model, "whole", cases, members)
    models, parts = [sex_models], {}
    for part in PARTS:
        weight_models, ratios = _by_member(_weight_model, part, cases, members)
        measures = np.array([case.chest.parts[part] for case in cases if part in case.chest.parts])
        margin = _BEYOND_THE_COHORT * np.ptp(measures, axis=0) + 0.1
        models.append(weight_models)
        parts[part] = PartSettings(
            lowest=(measures.min(axis=0) - margin).clip(0).round(1).tolist(),
            highest=(measures.max(axis=0) + margin).round(1).tolist(),
            weight_ratios=ratios,
        )
    return save_with_card(
        linear_onnx(np.stack(models, axis=1)),
        out,
        "chest",
        "",
        seed=0,
        recipe={"sex_from": MEASURES, "weight_from": _OF_WEIGHT, "penalty": _PENALTY},
        cases={case.id: "sex and weight" for case in cases},
        organ_model=organ_model,
        folds={case.fingerprint: int(member) for case, member in zip(cases, members, strict=True)},
        settings=ChestSettings(alert_probabilities=bars, parts=parts).model_dump(),
        data=f"The CTs of {len(cases)} patients, with their recorded sex and weight.",
        limits=_LIMITS,
    )


def _check_enough(cases: Sequence[ChestCase]) -> None:
    women = sum(case.recorded.sex == "F" for case in cases)
    if len(cases) < _FEWEST_PATIENTS or min(women, len(cases) - women) < FEWEST_LABELS:
        raise RefusalError(
            f"Only {women} women and {len(cases) - women} men have both a weight and a CT of the "
            "whole chest.",
            f"Give at least {_FEWEST_PATIENTS} such patients, with {FEWEST_LABELS} of each sex.",
            "missing",
        )


def _folds(sexes: Sequence[str], count: int) -> Array:
    return split_by_patient(range(len(sexes)), count, 0, sexes)


def _by_member(
    model: _Model, part: str, cases: Sequence[ChestCase], members: Array
) -> tuple[Array, tuple[float, ...]]:
    """Each member's coefficients and calibration. Member 0 sees all; the others, all but a fold."""
    models = []
    for member in range(members.max() + 1):
        seen = [case for case in compress(cases, members != member) if part in case.chest.parts]
        inputs = chest_input(np.array([case.chest.parts[part] for case in seen]))
        records = [case.recorded for case in seen]
        models.append(model(inputs, records, _folds([one.sex for one in records], _INNER_FOLDS)))
    coefficients, calibrations = zip(*models, strict=True)
    return np.array(coefficients), calibrations


def _sex_model(inputs: Array, records: Sequence[Recorded], folds: Array) -> tuple[Array, float]:
    """The coefficients of calibrated log odds, and the probability that raises an alert."""
    is_male = np.array([record.sex == "M" for record in records], float)
    calibration = calibrated_sex(_held_out(_fit_sex, inputs, is_male, folds), is_male)
    bar = max(calibration.alert_probability, _LEAST_ALERT_PROBABILITY)
    return calibration.slope * _fit_sex(inputs, is_male), round(bar, 4)


def _weight_model(inputs: Array, records: Sequence[Recorded], folds: Array) -> tuple[Array, float]:
    """The coefficients of kilograms, and the ratio between an estimate and its interval's ends."""
    kilograms = np.array([record.weight_kg for record in records], float)
    errors = np.log(_held_out(_fit_weight, inputs, kilograms, folds).clip(1) / kilograms)
    credible = errors[np.abs(errors) < math.log(_WRONG_LABEL_RATIO)]
    if len(credible) < 0.8 * len(errors):
        raise RefusalError(
            "Over a fifth of the weights do not fit their chests.",
            "Check that each is its own patient's, and that all are in one unit.",
            "implausible",
        )
    ratio = math.exp(half_width_of(credible, FALSE_ALERTS["weight"]))
    return _fit_weight(inputs, kilograms), round(max(ratio, INTERVAL_RATIO), 3)


def _held_out(fit: _Fit, inputs: Array, labels: Array, folds: Array) -> Array:
    outputs = np.empty(len(labels))
    for fold in np.unique(folds):
        *slopes, intercept = fit(inputs[folds != fold], labels[folds != fold])
        outputs[folds == fold] = inputs[folds == fold] @ slopes + intercept
    return outputs


def _fit_sex(inputs: Array, is_male: Array) -> Array:
    """Logistic regression, with the sexes counting equally however many there are of each."""
    balance = 0.5 / np.where(is_male, is_male.mean(), 1 - is_male.mean())

    def newton(log_odds: Array) -> tuple[Array, Array]:
        of_male = expit(log_odds).clip(1e-6, 1 - 1e-6)
        variance = of_male * (1 - of_male)
        return log_odds + (is_male - of_male) / variance, balance * variance

    return _reweighted(inputs, range(len(MEASURES), 2 * len(MEASURES)), newton)


def _fit_weight(inputs: Array, kilograms: Array) -> Array:
    """Huber's regression, which a few wrong weights do not pull far."""

    def huber(estimates: Array) -> tuple[Array, Array]:
        errors = np.abs(kilograms - estimates) + 1e-6
        return kilograms, np.minimum(1, 2 * np.median(errors) / errors)

    return _reweighted(inputs, [MEASURES.index(name) for name in _OF_WEIGHT], huber)


def _reweighted(
    inputs: Array, columns: Sequence[int], step: Callable[[Array], tuple[Array, Array]]
) -> Array:
    """Ridge regression on some columns, repeated. `step` turns outputs into targets and weights."""
    used = inputs[:, columns]
    centre, spread = used.mean(axis=0), np.maximum(used.std(axis=0), 1e-3)
    design = np.column_stack([(used - centre) / spread, np.ones(len(used))])
    penalty, solution = np.diag([_PENALTY] * len(columns) + [0]), np.zeros(len(columns) + 1)
    for _ in range(_STEPS):
        targets, weights = step(design @ solution)
        weighted = design.T * weights
        solution = np.linalg.solve(weighted @ design + penalty, weighted @ targets)
    slopes = np.zeros(inputs.shape[1])
    slopes[columns] = solution[:-1] / spread
    return np.append(slopes, solution[-1] - slopes[columns] @ centre)


def linear_onnx(coefficients: Array) -> bytes:
    """A network with an output for each row of slopes, which ends with its intercept."""
    shape, rows = coefficients.shape[:-1], coefficients.reshape(-1, coefficients.shape[-1])
    stored: dict[str, Array] = {
        "slopes": rows[:, :-1].T.astype(np.float32),
        "intercepts": rows[:, -1].astype(np.float32),
        "shape": np.array([1, *shape], np.int64),
    }
    make, floats = onnx.helper, onnx.TensorProto.FLOAT
    graph = make.make_graph(
        [
            make.make_node("Gemm", ["channels", "slopes", "intercepts"], ["flat"]),
            make.make_node("Reshape", ["flat", "shape"], ["outputs"]),
        ],
        "chest",
        [make.make_tensor_value_info("channels", floats, [1, rows.shape[1] - 1])],
        [make.make_tensor_value_info("outputs", floats, [1, *shape])],
        [onnx.numpy_helper.from_array(values, name) for name, values in stored.items()],
    )
    model = make.make_model(graph, opset_imports=[make.make_opsetid("", 18)], ir_version=8)
    return bytes(model.SerializeToString())
