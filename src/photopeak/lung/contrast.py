"""Whether uptake stands out from what is around it. Each function takes the smoothed chest."""

import numpy as np

from photopeak.imaging.masks import distance_mm
from photopeak.lung.chest import Chest, Region

_SURROUNDINGS_MM = (7, 15)
_CLUTTERS_OVER_BACKGROUND = 9.3
_NEVER_NOISE_SUV = 3.0


def surroundings_suv(chest: Chest, region: Region, in_lung: bool) -> float:
    near, far = _SURROUNDINGS_MM
    roomy = chest.around(region, far)
    apart = distance_mm(roomy.mask, chest.grid.crop(roomy.box))
    shell = Region(roomy.box, (apart > near) & (apart <= far))
    if in_lung and shell.of(chest.lungs).sum() > 0.6 * shell.mask.sum():
        shell = shell.where(chest.lungs)
    return float(np.median(shell.of(chest.suv))) if shell.mask.any() else np.inf


def is_above_noise(chest: Chest, peak_suv: float, background_suv: float) -> bool:
    """A noisy scan has many small peaks in its lungs, and a quiet one has none."""
    bar = background_suv + _CLUTTERS_OVER_BACKGROUND * chest.lung_clutter_suv
    return peak_suv >= min(bar, _NEVER_NOISE_SUV)
