"""Uptake that a reader would pass over. Each function takes the smoothed chest."""

from collections.abc import Sequence

import numpy as np

from photopeak.imaging.geometry import Array
from photopeak.imaging.organs import Organ
from photopeak.lung.chest import Chest, Region

_BLOOD_LIKE = 1.12
_GUT_SUV, _GUT_ML = 9.0, 15.0
_BONE_HU, _FAT_HU = 150, (-200, -40)
_OWN_UPTAKE = {Organ.VERTEBRAE: (2.2, 10.0), Organ.LIVER: (1.6, 6.0)}
"""The most that it rises over the organ's level, and its highest SUV."""
_BROWN_FAT_FOCI, _BROWN_FAT_SUV = 3, 20.0
_GULLET_SUV, _GULLET_WIDTH_MM, _GULLET_LENGTH_MM = 7.0, 20.0, 40.0
_GULLET_ASIDE_MM, _GULLET_AHEAD_MM = 30.0, 40.0


def under_diaphragm(chest: Chest) -> Array:
    """What has lung or heart above it, and neither below."""
    thoracic = chest.lungs | (chest.organs == Organ.HEART)
    has_below = np.logical_or.accumulate(thoracic, axis=0)
    has_above = np.logical_or.accumulate(thoracic[::-1], axis=0)[::-1]
    low = np.arange(len(thoracic)) < np.median(np.nonzero(thoracic)[0])
    return np.asarray(has_above & ~has_below & low[:, None, None])


def is_normal_organ(chest: Chest, outline: Region, abdomen: Array) -> bool:
    """Myocardium, gullet or gut, or marrow or liver that is little hotter than the rest."""
    summit, organs = chest.hottest(outline), outline.of(chest.organs)
    peak = chest.suv[summit]
    if np.mean(organs == Organ.HEART) > 0.35 or _is_gullet(chest, outline):
        return True
    in_bone = (organs == Organ.VERTEBRAE) | (outline.of(chest.hu) > _BONE_HU)
    in_bone &= ~outline.of(chest.lungs)  # Calcium and contrast are as dense.
    for organ, inside in ((Organ.VERTEBRAE, in_bone), (Organ.LIVER, organs == Organ.LIVER)):
        whole, (ratio, hottest_suv) = chest.suv[chest.organs == organ], _OWN_UPTAKE[organ]
        if inside.mean() > 0.25 and whole.size and peak < min(ratio * _level(whole), hottest_suv):
            return True
    is_below = outline.of(abdomen).mean() > 0.6 and chest.organs[summit] != Organ.LIVER
    # A compact focus there may be a nodule at the lung base, displaced by breathing.
    return bool(is_below and peak < _GUT_SUV and chest.volume_ml(outline) > _GUT_ML)


def is_like_blood(chest: Chest, region: Region) -> bool:
    blood = chest.suv[chest.organs == Organ.AORTA]
    return bool(blood.size and region.of(chest.suv).max() <= _BLOOD_LIKE * np.median(blood))


def is_hilar_vessel(chest: Chest, region: Region) -> bool:
    """Where one enters the lung, it looks like a nodule on both CT and PET."""
    return is_like_blood(chest, region) and region.of(chest.lungs).mean() < 0.5


def brown_fat(chest: Chest, foci: Sequence[Region]) -> list[Region]:
    """It comes in many patches. One or two foci in fat may be nodes."""
    in_fat = [focus for focus in foci if _may_be_brown_fat(chest, focus)]
    return in_fat if len(in_fat) >= _BROWN_FAT_FOCI else []


def _is_gullet(chest: Chest, outline: Region) -> bool:
    """A thin, upright band just in front of the spine. Its cancers are thicker, and hotter."""
    summit = chest.hottest(outline)
    x_mm, y_mm, _ = chest.grid.to_patient(summit)
    spine = np.argwhere((chest.organs == Organ.VERTEBRAE)[max(summit[0] - 3, 0) : summit[0] + 4])
    if not spine.size or chest.suv[summit] >= _GULLET_SUV or outline.of(chest.lungs).mean() > 0.2:
        return False
    ahead_mm = chest.grid.to_patient([summit[0], spine[:, 1].min(), summit[2]])[1] - y_mm
    height_mm = (np.ptp(outline.voxels[:, 0]) + 1) * chest.grid.spacing_mm[0]
    width_mm = np.sqrt(4000 * chest.volume_ml(outline) / np.pi / height_mm)
    is_placed = abs(x_mm - chest.midline_mm) < _GULLET_ASIDE_MM and -5 < ahead_mm < _GULLET_AHEAD_MM
    return bool(is_placed and width_mm < _GULLET_WIDTH_MM and height_mm >= _GULLET_LENGTH_MM)


def _level(suv: Array) -> float:
    return float(np.quantile(suv, 0.6))


def _may_be_brown_fat(chest: Chest, outline: Region) -> bool:
    clear_of_lung = np.median(outline.of(chest.lung_distance_mm)) > 6
    is_fat = _FAT_HU[0] < np.median(outline.of(chest.hu)) < _FAT_HU[1]
    return bool(clear_of_lung and is_fat and outline.of(chest.suv).max() < _BROWN_FAT_SUV)
