"""From the Detection CNN's probabilities to outlines, on the PET's own voxels."""

import numpy as np

from photopeak.imaging.geometry import Array
from photopeak.lung.chest import Chest, Region, regions
from photopeak.lung.contrast import surroundings_suv

DETECTED = 0.35
_FAINTEST_LEVEL, _EDGE_LEVEL = 0.2, 0.47
_MOST_SAY = 0.3
"""How far a voxel's own uptake may move the level that its probability must reach."""
_UNEVEN_MEAN_OVER_MAX = (0.4, 0.5)
_CLEARLY_TUMOUR_SUV = 4.0


def outlined(chest: Chest, avid: Array, necrotic: Array) -> Array:
    """A mask of every mark that reaches `DETECTED`, with its necrotic core."""
    probability, is_living = avid + necrotic, avid > necrotic
    tumour = np.zeros(chest.grid.shape, bool)
    for mark in regions(probability > _FAINTEST_LEVEL):
        if mark.of(probability).max() >= DETECTED:
            _outline(chest, mark, probability, is_living).paint(tumour, True)
    return tumour


def _outline(chest: Chest, mark: Region, probability: Array, is_living: Array) -> Region:
    values, suv = probability[mark.box], chest.suv[mark.box]
    # Coarse voxels flatten a small lesion's probabilities, so its edge lies at a lower one.
    level = _EDGE_LEVEL * min(values[mark.mask].max(), 1) ** 1.5
    first = Region(mark.box, mark.mask & (values > level))
    living = first.where(is_living).of(chest.suv)
    if not living.size or living.max() <= 0:
        return first
    # Blur puts an edge halfway between the tumour's uptake and that around it.
    background = min(surroundings_suv(chest, first, in_lung=False), 0.8 * living.mean())
    height = (suv - background) / (living.mean() - background)
    inside = values > level * (1 - np.clip(height - 0.5, -_MOST_SAY, _MOST_SAY))
    # Beside a far hotter core, both take a tumour's own rim for spilled uptake.
    evenness = living.mean() / living.max()
    rim_level = np.interp(evenness, _UNEVEN_MEAN_OVER_MAX, (_FAINTEST_LEVEL, _EDGE_LEVEL))
    inside |= (values > rim_level) & (suv >= _CLEARLY_TUMOUR_SUV)
    return Region(mark.box, mark.mask & inside)
