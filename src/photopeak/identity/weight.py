"""Weight from physics: the trunk's mass, over its usual share of the body's."""

import numpy as np
from scipy import ndimage

from photopeak.identity.landmarks import Trunk
from photopeak.imaging import (
    AIR_HU,
    Array,
    Grid,
    Mip,
    Volume,
    body_mask,
    filled_by_slice,
    largest_component,
    resample,
    tissue_level,
    widened,
)

INTERVAL_RATIO = 1.35
"""Wide, because hardly any real weights stand behind the estimate."""
_TRUNK_SHARE = 0.54
"""From the top of the lungs to the floor of the bladder: the trunk's 46%, a quarter of the thighs'
22%, and the shoulders. Arms by the sides add about 7% more."""
_TRUNK_KG_PER_L = 0.94
"""With the air in lungs and bowel, which the PET's outline includes."""
_OUTLINE_FROM = 0.28
"""Of the body's median: about half the level of the fat under the skin."""
_VOXEL_MM = 6.0


def physical_weight_kg(pet: Volume, ct: Volume | None, mip: Mip, trunk: Trunk) -> float:
    first, last = np.clip([trunk.row_at(0), trunk.row_at(1)], *mip.body_rows[[0, -1]])
    low, high = pet.grid.bounds_mm
    high[2], low[2] = mip.grid.to_patient([[first, 0, 0], [last, 0, 0]])[:, 2]
    grid = Grid.axial(low, high, _VOXEL_MM)
    kg_per_l = _TRUNK_KG_PER_L * _outline(resample(pet, grid).array)
    if ct is not None:
        (*_, ct_low), (*_, ct_high) = ct.grid.bounds_mm
        z_mm = grid.coordinates_mm()[2].ravel()
        covered = (z_mm > ct_low + _VOXEL_MM / 2) & (z_mm < ct_high - _VOXEL_MM / 2)
        if covered.any():
            kg_per_l[covered] = _density(resample(ct, grid, AIR_HU).array[covered])
    share_scanned = grid.shape[0] * _VOXEL_MM / trunk.length_mm
    return float(kg_per_l.sum() * grid.voxel_ml / 1000 / (_TRUNK_SHARE * share_scanned))


def _outline(activity: Array) -> Array:
    smooth = ndimage.uniform_filter(activity, (3, 1, 1))
    inside = smooth > _OUTLINE_FROM * tissue_level(smooth[::2, ::2, ::2])
    return filled_by_slice(largest_component(ndimage.binary_opening(inside, np.ones((1, 2, 2)))))


def _density(hu: Array) -> Array:
    """Bone's and iodine's HU overstate their density about twice."""
    kg_per_l = 1 + np.clip(hu, -1000, 1500) / np.where(hu > 50, 2000, 1000)
    with_edge = widened(body_mask(hu), (0, 2, 2))
    return np.asarray(kg_per_l * with_edge)
