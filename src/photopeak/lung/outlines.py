"""From the Detection CNN's probabilities to outlines."""

import numpy as np

from photopeak.imaging.geometry import Array
from photopeak.lung.chest import Chest, regions

DETECTED = 0.3
_FAINTEST_LEVEL, _EDGE_LEVEL = 0.2, 0.47
_UNEVEN_MEAN_OVER_MAX = (0.4, 0.5)
_CLEARLY_TUMOUR_SUV = 4.0


def outlined(chest: Chest, avid: Array, necrotic: Array) -> Array:
    """A mask of every mark that reaches `DETECTED`, with its necrotic core."""
    probability, tumour = avid + necrotic, np.zeros(chest.grid.shape, bool)
    for mark in regions(probability > _FAINTEST_LEVEL):
        values, suv = mark.of(probability), mark.of(chest.suv)
        if values.max() < DETECTED:
            continue
        # Coarse voxels flatten a small lesion's probabilities, so its edge lies at a lower one.
        inside = values > _EDGE_LEVEL * min(values.max(), 1) ** 1.5
        living = suv[inside & (mark.of(avid) > mark.of(necrotic))]
        if living.size and living.max() > 0:
            # Beside a far hotter core, the network takes a tumour's own rim for spilled uptake.
            evenness = living.mean() / living.max()
            level = np.interp(evenness, _UNEVEN_MEAN_OVER_MAX, (_FAINTEST_LEVEL, _EDGE_LEVEL))
            inside |= (values > level) & (suv >= _CLEARLY_TUMOUR_SUV)
        tumour[mark.box][mark.mask] = inside
    return tumour
