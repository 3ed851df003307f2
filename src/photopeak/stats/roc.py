"""ROC curves and their areas. A higher score means more likely positive."""

from dataclasses import dataclass
from math import erfc, nan, sqrt

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class RocCurve:
    """From (0, 0) to (1, 1). At each point, scores at or above the threshold are positive."""

    false_positive_rate: Floats
    sensitivity: Floats
    thresholds: Floats


def roc_curve(truth: ArrayLike, scores: ArrayLike) -> RocCurve:
    """It needs both classes."""
    levels, positives, negatives = _counts_by_level(truth, scores)
    return RocCurve(
        np.append(0, negatives[::-1].cumsum() / negatives.sum()),
        np.append(0, positives[::-1].cumsum() / positives.sum()),
        np.append(np.inf, levels[::-1]),
    )


def auc(truth: ArrayLike, scores: ArrayLike) -> float:
    """Ties count half. NaN unless both classes are present."""
    return auc_of_counts(*_counts_by_level(truth, scores)[1:])


def auc_of_counts(positives: Floats, negatives: Floats) -> float:
    """From the number of each class at each score, lowest score first."""
    pairs = positives.sum() * negatives.sum()
    return float(positives @ (negatives.cumsum() - negatives / 2) / pairs) if pairs else nan


def auc_standard_error(area: float, positives: int, negatives: int) -> float:
    """Hanley and McNeil (1982), for independent cases."""
    among_positives = (positives - 1) * (area / (2 - area) - area**2)
    among_negatives = (negatives - 1) * (2 * area**2 / (1 + area) - area**2)
    variance = (area * (1 - area) + among_positives + among_negatives) / (positives * negatives)
    return sqrt(max(variance, 0))


def hanley_mcneil_p(truth: ArrayLike, first: ArrayLike, second: ArrayLike) -> float:
    """Two-sided, that two scores of the same independent cases have equal AUC (1983).

    The areas' correlation is computed from each case's share of them, where the paper
    looks it up in a table made for binormal scores.
    """
    is_positive = np.asarray(truth, bool)
    counts = int(is_positive.sum()), int((~is_positive).sum())
    if min(counts) < 2:
        return nan
    placements = [_placements(is_positive, scores) for scores in (first, second)]
    covariance = sum(
        np.cov([placed[group] for placed in placements]) / group.sum()
        for group in (is_positive, ~is_positive)
    )
    spread = sqrt(np.prod(np.diag(covariance)))
    correlation = np.asarray(covariance)[0, 1] / spread if spread else 0.0
    areas = [placed[is_positive].mean() for placed in placements]
    one, other = (auc_standard_error(area, *counts) for area in areas)
    variance, gap = one**2 + other**2 - 2 * correlation * one * other, abs(areas[0] - areas[1])
    if gap < 1e-12:
        return 1.0
    return erfc(gap / sqrt(2 * variance)) if variance > 0 else 0.0


def _placements(is_positive: NDArray[np.bool_], scores: ArrayLike) -> Floats:
    """For each case, the share of the other class that it is ranked rightly against."""
    levels, positives, negatives = _counts_by_level(is_positive, scores)
    level = np.searchsorted(levels, np.asarray(scores, float))
    negatives_below = (negatives.cumsum() - negatives / 2) / negatives.sum()
    positives_above = 1 - (positives.cumsum() - positives / 2) / positives.sum()
    return np.asarray(np.where(is_positive, negatives_below[level], positives_above[level]))


def _counts_by_level(truth: ArrayLike, scores: ArrayLike) -> tuple[Floats, Floats, Floats]:
    is_positive = np.asarray(truth, bool)
    levels, level = np.unique(np.asarray(scores, float), return_inverse=True)
    positives, negatives = (
        np.bincount(level[group], minlength=len(levels)).astype(float)
        for group in (is_positive, ~is_positive)
    )
    return levels, positives, negatives
