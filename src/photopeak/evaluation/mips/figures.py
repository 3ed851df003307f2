"""Figures of cohorts that count one scan of each patient."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from photopeak.evaluation.figures import Figure
from photopeak.stats.bootstrap import bootstrap
from photopeak.stats.intervals import wilson


def patient_share(name: str, hits: Sequence[bool]) -> Figure:
    return Figure(name, name, wilson(sum(hits), len(hits)), ".1%", patients=len(hits))


def patient_mean(name: str, by_patient: ArrayLike, unit: str = "") -> Figure:
    """With no unit, the values are shares."""
    values = np.asarray(by_patient)
    estimate = bootstrap(lambda rows: values[rows].mean(), np.arange(len(values)))
    return Figure(name, name, estimate, ".1f" if unit else ".1%", unit=unit, patients=len(values))
