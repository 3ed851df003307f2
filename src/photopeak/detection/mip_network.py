"""The MIP network: a 2D network, trained on real patients, that marks tumours on a MIP."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from photopeak.imaging import Array, Mip, padded
from photopeak.models import Model
from photopeak.records import Record

_NEIGHBOURS = np.ones((3, 3), bool)


class TriageSettings(Record):
    threshold: float
    fold_thresholds: tuple[float, ...]
    """Each set without one fold's patients, so that those can still be tested on."""
    outline_level: float = 1.0
    """A mark reaches down to this, or to the threshold if that is lower."""


@dataclass(frozen=True, eq=False)
class MipScores:
    suspicion: Array
    """From 0 to 1, on the MIP's pixels."""
    threshold: float
    outline_level: float

    @property
    def score(self) -> float:
        return float(self.suspicion.max())

    @property
    def is_flagged(self) -> bool:
        return self.score > self.threshold

    @property
    def marked(self) -> Array:
        """A mask of the regions whose peak passes the threshold."""
        outlined = self.suspicion > min(self.outline_level, self.threshold)
        peaks = self.suspicion > self.threshold
        return np.asarray(ndimage.binary_propagation(peaks, _NEIGHBOURS, outlined))


def read_mip(mip: Mip, model: Model, fingerprint: str = "") -> MipScores:
    """The network's scores; for a training case's fingerprint, of the member that never saw it."""
    settings, fold = model.settings(TriageSettings), model.card.folds.get(fingerprint)
    channels, own_rows = padded(mip)
    by_member = model.network(channels)[:, own_rows]
    if fold is None:
        return MipScores(by_member.mean(axis=0), settings.threshold, settings.outline_level)
    return MipScores(by_member[fold], settings.fold_thresholds[fold], settings.outline_level)
