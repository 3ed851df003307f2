"""Uptake that a reader would pass over. Each function takes the smoothed chest."""

import numpy as np

from photopeak.imaging.organs import Organ
from photopeak.lung.chest import Chest, Region
from photopeak.lung.neck_and_gut import is_gullet, is_gut, is_thyroid
from photopeak.lung.widespread_uptake import BONE_HU, Widespread

_BLOOD_LIKE = 1.12
_OPACITY_OVER_BLOOD, _OPACITY_SUV, _OPACITY_HU = 1.25, 2.5, -550
_OWN_UPTAKE = {Organ.VERTEBRAE: (2.2, 10.0), Organ.LIVER: (1.6, 6.0)}
"""The most that it rises over the organ's level, and its highest SUV."""


def is_normal(chest: Chest, outline: Region, widespread: Widespread) -> bool:
    rules = (_is_organs_own, is_gullet, is_gut, is_thyroid, _is_cold_opacity)
    return any(rule(chest, outline) for rule in rules) or widespread.explains(outline)


def is_like_blood(chest: Chest, region: Region) -> bool:
    return bool(region.of(chest.suv).max() <= _BLOOD_LIKE * chest.blood_suv)


def is_hilar_vessel(chest: Chest, region: Region) -> bool:
    """Where one enters the lung, it looks like a nodule on both CT and PET."""
    return is_like_blood(chest, region) and region.of(chest.lungs).mean() < 0.5


def _is_organs_own(chest: Chest, outline: Region) -> bool:
    """Myocardium, or marrow or liver that is little hotter than the rest."""
    organs, peak = outline.of(chest.organs), outline.of(chest.suv).max()
    in_bone = (organs == Organ.VERTEBRAE) | (outline.of(chest.hu) > BONE_HU)
    in_bone &= ~outline.of(chest.lungs)  # Calcium and contrast are as dense.
    for organ, inside in ((Organ.VERTEBRAE, in_bone), (Organ.LIVER, organs == Organ.LIVER)):
        ratio, hottest_suv = _OWN_UPTAKE[organ]
        if inside.mean() > 0.25 and peak < min(ratio * chest.level_suv(organ), hottest_suv):
            return True
    return bool(np.mean(organs == Organ.HEART) > 0.35)


def _is_cold_opacity(chest: Chest, outline: Region) -> bool:
    """Any tissue stands out from aerated lung, if only by the blood in it."""
    summit = chest.hottest(outline)
    is_tepid = chest.suv[summit] < min(_OPACITY_OVER_BLOOD * chest.blood_suv, _OPACITY_SUV)
    return bool(is_tepid and chest.ball(summit, 7).of(chest.hu).mean() > _OPACITY_HU)
