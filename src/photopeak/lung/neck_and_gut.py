"""Normal uptake that is known by its place and shape. Each function takes the smoothed chest."""

import numpy as np

from photopeak.imaging.masks import components
from photopeak.imaging.organs import Organ
from photopeak.lung.chest import Chest, Region

_GAS_HU, _SOLID_HU, _GLAND_HU = -350, -300, 220
_GUT_SUV, _GUT_ML, _LIVER_SUV, _LIVER_ML = 9.0, 15.0, 6.0, 150.0
_DISPLACED_MM, _NODULE_ML = 22.0, 0.3
_GULLET_SUV, _GULLET_WIDTH_MM, _GULLET_LENGTH_MM = 7.0, 20.0, 40.0
_GULLET_ASIDE_MM, _GULLET_AHEAD_MM = 30.0, 40.0
_THYROID_SUV, _THYROID_BELOW_APEX_MM, _THYROID_REACH_MM = 12.0, 30.0, 40.0
_TRACHEA_ASIDE_MM, _OTHER_LOBE = 25.0, 0.6


def is_gut(chest: Chest, outline: Region) -> bool:
    """A compact focus under the diaphragm may be a basal nodule, displaced by breathing."""
    summit, volume_ml = chest.hottest(outline), chest.volume_ml(outline)
    share, peak = outline.of(chest.abdomen).mean(), chest.suv[summit]
    if chest.organs[summit] == Organ.LIVER:
        return bool(share > 0.6 and peak < _LIVER_SUV and volume_ml > _LIVER_ML)
    if share < 0.2 or peak >= _GUT_SUV:
        return False
    if share > 0.6 and volume_ml > _GUT_ML:
        return True
    # The stomach and the colon's flexure lie on the left, and ahead of the spine. Near the midline,
    # what is only partly under the heart may be a node behind it.
    is_placed = chest.grid.to_patient(summit)[0] > chest.midline_mm + (0 if share > 0.9 else 30)
    is_placed &= _ahead_of_spine_mm(chest, summit) > 0
    return bool(is_placed and not _has_nodule_near(chest, summit))


def is_gullet(chest: Chest, outline: Region) -> bool:
    """A thin, upright band just in front of the spine. Its cancers are thicker, and hotter."""
    summit = chest.hottest(outline)
    centre, peak = chest.grid.to_patient(summit), chest.suv[summit]
    is_placed = abs(centre[0] - chest.midline_mm) < _GULLET_ASIDE_MM
    is_placed &= -5 < _ahead_of_spine_mm(chest, summit) < _GULLET_AHEAD_MM
    if not is_placed or peak >= _GULLET_SUV or chest.inner_lungs[summit]:
        return False
    reach = np.array([15, 15, _GULLET_LENGTH_MM])
    box = chest.grid.box(centre - reach, centre + reach)
    bands, _ = components((chest.suv[box] >= 0.5 * peak) & ~chest.other_organs[box])
    band = (bands > 0) & (bands == bands[tuple(np.subtract(summit, [side.start for side in box]))])
    length_mm = band.any(axis=(1, 2)).sum() * chest.grid.spacing_mm[0]
    widest_ml = np.pi * _GULLET_WIDTH_MM**2 * length_mm / 4000
    return bool(length_mm >= _GULLET_LENGTH_MM and band.sum() * chest.grid.voxel_ml < widest_ml)


def is_thyroid(chest: Chest, outline: Region) -> bool:
    """Both lobes alike, astride the trachea. One hot lobe may be a cancer, or a node."""
    summit = chest.hottest(outline)
    centre, peak = chest.grid.to_patient(summit), chest.suv[summit]
    apex_mm = chest.lung_bounds_mm[1][2]
    is_placed = centre[2] > apex_mm - _THYROID_BELOW_APEX_MM and not chest.lungs[summit]
    if not is_placed or peak >= _THYROID_SUV or np.median(outline.of(chest.hu)) > _GLAND_HU:
        return False
    near = chest.ball(summit, _THYROID_REACH_MM)
    x_mm = chest.grid.to_patient(near.voxels)[:, 0]
    is_trachea = (near.of(chest.hu) < _GAS_HU) & (near.of(chest.lung_distance_mm) > 4)
    is_trachea &= np.abs(x_mm - chest.midline_mm) < _TRACHEA_ASIDE_MM
    if not is_trachea.any():
        return False
    aside_mm = x_mm - np.median(x_mm[is_trachea])
    lobes = (near.of(chest.suv)[side * aside_mm > 7].max(initial=0) for side in (-1, 1))
    return bool(min(lobes) >= _OTHER_LOBE * peak)


def _ahead_of_spine_mm(chest: Chest, voxel: tuple[int, ...]) -> float:
    """Not a number where no spine was found."""
    _, rows, _ = np.nonzero(chest.organs[max(voxel[0] - 3, 0) : voxel[0] + 4] == Organ.VERTEBRAE)
    return float((rows.min() - voxel[1]) * chest.grid.spacing_mm[1]) if rows.size else np.nan


def _has_nodule_near(chest: Chest, voxel: tuple[int, ...]) -> bool:
    near = chest.ball(voxel, _DISPLACED_MM).where(chest.inner_lungs & ~chest.abdomen)
    return bool(np.sum(near.of(chest.hu) > _SOLID_HU) * chest.grid.voxel_ml > _NODULE_ML)
