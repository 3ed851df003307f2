"""Who the patients were: the paper's Table 1."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from photopeak.parathyroid.cohort.cases import Cases
from photopeak.parathyroid.cohort.records import Cohort
from photopeak.parathyroid.variables import INDEX


@dataclass(frozen=True)
class Spread:
    patients: int
    mean: float
    sd: float | None
    least: float
    lower_quartile: float
    median: float
    upper_quartile: float
    most: float


@dataclass(frozen=True)
class Characteristics:
    patients: int
    ages: Mapping[str, Spread]
    """Of 'all', and by sex."""
    laboratory: Mapping[str, Spread]
    counts: Mapping[str, Mapping[str, int]]
    """By sex, race, ethnicity and disease."""


def characteristics(cohort: Cohort, *cases: Cases) -> Characteristics:
    """Of the patients who are in any of `cases`."""
    assert cohort.truth is not None
    patients = np.unique(np.concatenate([each.patient for each in cases])).tolist()
    values = {name: [column[p] for p in patients] for name, column in cohort.values.items()}
    age, sex = np.array(values["age"], float), np.array(values["sex"], object)
    groups = {"all": age} | {name: age[sex == name] for name in ("female", "male")}
    counts = {
        name: dict(Counter(value or "not given" for value in values[name]).most_common())
        for name in ("sex", "race", "ethnicity")
        if any(values[name])
    }
    diseases = Counter(_disease(cohort.truth[patient]) for patient in patients)
    return Characteristics(
        patients=len(patients),
        ages={name: _spread(ages) for name, ages in groups.items() if not np.isnan(ages).all()},
        laboratory={
            name: _spread(np.array(values[name])) for name in ("pth_pg_ml", "calcium_mg_dl", INDEX)
        },
        counts=counts | {"disease": dict(diseases.most_common())},
    )


def _disease(truth: tuple[bool | None, ...]) -> str:
    if truth.count(True) > 1:
        return "multigland"
    if None in truth:
        return "extent not known"
    return "single gland" if True in truth else "no abnormal gland"


def _spread(values: NDArray[np.float64]) -> Spread:
    known = values[~np.isnan(values)]
    sd = float(known.std(ddof=1)) if len(known) > 1 else None
    quantiles = np.percentile(known, [0, 25, 50, 75, 100]).tolist()
    return Spread(len(known), float(known.mean()), sd, *quantiles)
