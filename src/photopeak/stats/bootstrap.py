"""Percentile intervals that resample patients, so that a patient's rows stay together."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

from photopeak.stats.intervals import Estimate

RESAMPLES = 2000
_MOST_UNDEFINED = 0.1


def bootstrap(
    statistic: Callable[[NDArray[np.intp]], float],
    patients: ArrayLike,
    resamples: int = RESAMPLES,
) -> Estimate | None:
    """`patients` names each row's patient. `statistic` gets row numbers, and may return NaN.

    bootstrap(lambda rows: errors[rows].mean(), patient_ids)
    """
    names, patient_of_row = np.unique(np.asarray(patients), return_inverse=True)
    if not len(names):
        return None
    rows = np.arange(len(patient_of_row))
    draws = patient_draws(len(names), resamples)
    values = [statistic(np.repeat(rows, times[patient_of_row])) for times in draws]
    return percentile_interval(statistic(rows), values)


def patient_draws(
    patients: int, resamples: int = RESAMPLES, seed: int = 0
) -> Iterator[NDArray[np.int64]]:
    """How many times each resample holds each patient."""
    rng, shares = np.random.default_rng(seed), np.ones(patients) / patients
    return (rng.multinomial(patients, shares) for _ in range(resamples))


def percentile_interval(value: float, resampled: ArrayLike) -> Estimate | None:
    """None if the statistic is undefined in the sample, or in over a tenth of the resamples."""
    values = np.asarray(resampled, float)
    defined = np.isfinite(values)
    if not np.isfinite(value) or 1 - defined.mean() > _MOST_UNDEFINED:
        return None
    low, high = np.percentile(values[defined], [2.5, 97.5])
    return Estimate(float(value), float(low), float(high))
