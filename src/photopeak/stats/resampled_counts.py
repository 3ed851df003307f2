"""Many statistics of counts, all on the same resamples of patients, so that they can be paired."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from photopeak.stats.bootstrap import RESAMPLES, patient_draws, percentile_interval
from photopeak.stats.intervals import Estimate
from photopeak.stats.roc import Floats, auc_of_counts

_FEWEST_RESAMPLES, _MOST_DRAWS = 200, 20_000_000


class Resamples:
    """Each method returns the sample's own figure, and then each resample's."""

    def __init__(self, patients: ArrayLike, seed: int = 0) -> None:
        names, self._patient_of_row = np.unique(np.asarray(patients), return_inverse=True)
        self.count = min(max(_MOST_DRAWS // len(names), _FEWEST_RESAMPLES), RESAMPLES)
        self._times = np.ones((len(names), 1 + self.count), np.float32)
        for number, times in enumerate(patient_draws(len(names), self.count, seed), 1):
            self._times[:, number] = times

    def tally(self, level: ArrayLike, levels: int, truth: ArrayLike) -> tuple[Floats, Floats]:
        """The positive rows and the negative ones, by resample and level."""
        cell = np.asarray(level) + levels * ~np.asarray(truth, bool)
        ones, shape = np.ones(len(cell), np.float32), (2 * levels, len(self._times))
        counts = (csr_array((ones, (cell, self._patient_of_row)), shape) @ self._times).T
        return counts[:, :levels].astype(float, "C"), counts[:, levels:].astype(float, "C")

    def areas(self, truth: ArrayLike, scores: ArrayLike) -> Floats:
        levels, level = np.unique(np.asarray(scores), return_inverse=True)
        return np.array(list(map(auc_of_counts, *self.tally(level, len(levels), truth))))


def quotients(top: Floats, bottom: Floats) -> Floats:
    """NaN where there is nothing to divide by."""
    return np.asarray(top / np.where(bottom > 0, bottom, np.nan))


def estimate_of(figures: Floats) -> Estimate | None:
    return percentile_interval(figures[0], figures[1:])
