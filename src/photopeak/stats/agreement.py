"""Agreement between two outlines, and between two methods' measurements."""

from dataclasses import dataclass
from math import nan

import numpy as np
from numpy.typing import ArrayLike, NDArray

from photopeak.stats.intervals import Z_95


def dice(first: NDArray[np.bool_], second: NDArray[np.bool_]) -> float:
    """NaN if both are empty."""
    total = np.count_nonzero(first) + np.count_nonzero(second)
    return float(2 * np.count_nonzero(first & second) / total) if total else nan


def r_squared(first: ArrayLike, second: ArrayLike) -> float:
    """Pearson's. NaN with under three pairs, or if either never varies."""
    x, y = (np.asarray(values, float) for values in (first, second))
    if len(x) < 3 or not np.ptp(x) or not np.ptp(y):
        return nan
    x, y = x - x.mean(), y - y.mean()
    return float((x @ y) ** 2 / ((x @ x) * (y @ y)))


@dataclass(frozen=True)
class BlandAltman:
    bias: float
    lower_limit: float
    upper_limit: float

    @classmethod
    def of(cls, measured: ArrayLike, reference: ArrayLike) -> "BlandAltman":
        """Of measured minus reference. The 95% limits need two pairs."""
        differences = np.subtract(measured, reference, dtype=float)
        bias = float(differences.mean()) if differences.size else nan
        spread = Z_95 * float(differences.std(ddof=1)) if differences.size > 1 else nan
        return cls(bias, bias - spread, bias + spread)
