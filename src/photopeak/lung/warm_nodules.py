"""Small nodules that only CT and PET together reveal, found without the Detection CNN.

Blur leaves a 10 mm nodule half its SUV, and beside the chest wall that does not stand out. But a
lump in the lung that is hotter than blood cannot be a vessel.
"""

import numpy as np

from photopeak.imaging.geometry import Array
from photopeak.imaging.organs import Organ
from photopeak.lung.candidates import Candidate
from photopeak.lung.chest import Chest, Region

_REASON = "A nodule on CT that is hotter than the blood pool; the network did not mark it."
_FAINTEST_SUV, _OVER_BLOOD, _OVER_LUNG = 1.15, 1.1, 1.6
_SOLID_HU, _AERATED_HU = -450, -600
_NODULE_MM, _SURROUNDINGS_MM = 8, 14
_AERATED_SHARE = 0.5
_PLEURA_MM = 4
"""The Organ CNN may leave a nodule on the pleura out of the lung."""


def warm_nodules(chest: Chest, explained: Array) -> list[Candidate]:
    """`explained` masks the findings so far."""
    aorta, suv = chest.organs == Organ.AORTA, chest.smoothed.suv
    if not aorta.any():
        return []
    floor = max(_FAINTEST_SUV, _OVER_BLOOD * float(np.median(suv[aorta])))
    is_solid = (chest.lung_distance_mm <= _PLEURA_MM) & (chest.hu > _SOLID_HU)
    nodules, taken = [], explained.copy()
    for summit in chest.smoothed.summits(is_solid & (suv >= floor)):
        centre = chest.grid.to_patient(summit)
        box = chest.grid.box(centre - _SURROUNDINGS_MM, centre + _SURROUNDINGS_MM)
        apart = chest.grid.crop(box).distances_mm(centre)
        shell = Region(box, (apart > _NODULE_MM) & (apart <= _SURROUNDINGS_MM))
        air = shell.of(chest.hu) < _AERATED_HU
        if taken[box][apart <= _NODULE_MM].any() or air.sum() <= _AERATED_SHARE * air.size:
            continue
        if suv[summit] >= _OVER_LUNG * np.median(shell.of(suv)[air]):
            outline = Region(box, (apart <= _NODULE_MM) & (suv[box] >= 0.7 * suv[summit]))
            outline.paint(taken, True)
            nodules.append(Candidate(outline, outline, _REASON))
    return nodules
