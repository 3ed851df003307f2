"""Estimates with 95% intervals. This module needs no NumPy, so it loads at once."""

from dataclasses import dataclass
from math import exp, sqrt

Z_95 = 1.959963984540054


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        """f"{estimate:.2f}" gives '0.78 (0.67 to 0.86)'."""
        spec = spec or ".2f"
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


def wilson(count: int, total: int) -> Estimate | None:
    """A proportion of independent cases, by Wilson's score method. None of none is None."""
    if not total:
        return None
    centre = (count + Z_95**2 / 2) / (total + Z_95**2)
    half = Z_95 * sqrt(count * (total - count) / total + Z_95**2 / 4) / (total + Z_95**2)
    low, high = 0.0 if count == 0 else centre - half, 1.0 if count == total else centre + half
    return Estimate(count / total, low, high)


def wald(count: int, total: int) -> Estimate | None:
    """The normal approximation, which can pass 0 and 1. It is here to check papers that use it."""
    if not total:
        return None
    share = count / total
    half = Z_95 * sqrt(share * (1 - share) / total)
    return Estimate(share, share - half, share + half)


def ratio_of_proportions(top: tuple[int, int], bottom: tuple[int, int]) -> Estimate | None:
    """Each is (count, total). The interval is by the log method; a zero count gives None."""
    if not top[0] or not bottom[0]:
        return None
    ratio = top[0] / top[1] / (bottom[0] / bottom[1])
    factor = exp(Z_95 * sqrt(sum(1 / count - 1 / total for count, total in (top, bottom))))
    return Estimate(ratio, ratio / factor, ratio * factor)
