"""Figures with 95% intervals that allow for a patient having several studies or lesions."""

from collections.abc import Callable, Sequence
from math import isfinite, nan

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import chi2

from photopeak.imaging.geometry import Array
from photopeak.stats.bootstrap import bootstrap
from photopeak.stats.intervals import Estimate, wilson

_RESAMPLES = 1000


def estimate(statistic: Callable[[Array], float], patients: Sequence[str]) -> Estimate | None:
    """`statistic` gets row numbers. With too few patients for an interval, its ends are NaN."""
    if not patients or not isfinite(value := statistic(np.arange(len(patients)))):
        return None
    resampled = bootstrap(statistic, patients, _RESAMPLES) if len(set(patients)) > 1 else None
    return resampled or Estimate(value, nan, nan)


def mean(values: ArrayLike, patients: Sequence[str]) -> Estimate | None:
    numbers = np.asarray(values, float)
    return estimate(lambda rows: float(numbers[rows].mean()), patients)


def median(values: ArrayLike, patients: Sequence[str]) -> Estimate | None:
    numbers = np.asarray(values, float)
    return estimate(lambda rows: float(np.median(numbers[rows])), patients)


def proportion(hits: Sequence[bool], patients: Sequence[str]) -> Estimate | None:
    """Resampling finds no doubt in 20 of 20, and Wilson's method none in clusters: the wider."""
    independent = wilson(sum(hits), len(hits))
    if len(set(patients)) == len(patients):
        return independent
    return _wider(independent, mean(hits, patients))


def rate(counts: Sequence[int], patients: Sequence[str]) -> Estimate | None:
    """Events a study: the wider of the exact Poisson interval and the resampled one."""
    if not counts:
        return None
    total, studies = sum(counts), len(counts)
    low = chi2.ppf(0.025, 2 * total) / 2 if total else 0.0
    exact = Estimate(total / studies, low / studies, chi2.ppf(0.975, 2 * total + 2) / 2 / studies)
    return _wider(exact, mean(counts, patients))


def _wider(first: Estimate | None, second: Estimate | None) -> Estimate | None:
    if first is None or second is None:
        return first
    low, high = np.fmin(first.low, second.low), np.fmax(first.high, second.high)
    return Estimate(first.value, float(low), float(high))


def shown(figure: Estimate | None, spec: str) -> str:
    if figure is None:
        return "–"
    return format(figure if isfinite(figure.low) else figure.value, spec)


def as_json(figure: Estimate | None) -> dict[str, float | None] | None:
    if figure is None:
        return None
    return {name: v if isfinite(v) else None for name, v in vars(figure).items()}
