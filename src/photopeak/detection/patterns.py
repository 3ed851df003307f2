"""Alerts on the whole pattern of uptake, where disease is too widespread to list as foci."""

from collections.abc import Sequence

import numpy as np

from photopeak.anatomy import PARTS, Structure, is_among, is_other_organ
from photopeak.detection.body import AERATED_HU, BodyMap
from photopeak.detection.compartments import Compartment
from photopeak.detection.features import Focus
from photopeak.detection.table import Alerts, DecisionTable
from photopeak.findings import Caution, Dismissed, Normal, Statement
from photopeak.imaging import resample_labels, widened

_SIDES = {"right": Structure.RIGHT_LUNG, "left": Structure.LEFT_LUNG}
_LIVER_OVER_BLOOD = 1.35
"""A typical liver's, which stands in for one that is cooler or out of view."""


def pattern_cautions(
    body: BodyMap, hills: Sequence[Focus], dismissed: Sequence[Dismissed], table: DecisionTable
) -> list[Statement]:
    checks = (
        _lungs(body, hills, table),
        _pleura(body, table.alerts),
        Caution.DISEASED_LIVER.stated() if is_liver_diseased(body, table) else None,
        _marrow(body, table.alerts),
        _brown_fat(body, dismissed, table.alerts),
    )
    return [caution for caution in checks if caution]


def _lungs(body: BodyMap, hills: Sequence[Focus], table: DecisionTable) -> Statement | None:
    """Many sharp nodules; or more, which blur together; or so many that a lung is evenly warm."""
    limits = table.alerts
    nodules = [
        one
        for one in (hill.features for hill in hills)
        if one.compartment == Compartment.LUNG
        and one.suv >= limits.nodule_suv
        and one.own_suv >= table.least_solid_over_blood * one.blood_suv
    ]
    blurred = [one for one in nodules if one.suv >= limits.blurred_contrast * one.background_suv]
    sharp = [
        one
        for one in nodules
        if one.suv >= limits.sharp_contrast * one.background_suv and one.length_mm < limits.sharp_mm
    ]
    is_widespread = len(sharp) >= limits.sharp_nodules or len(blurred) >= limits.blurred_nodules
    liver_suv = np.median(body.liver_values) if body.liver_values.size else 0
    normal_suv = np.clip(liver_suv, _LIVER_OVER_BLOOD * body.aorta_suv, body.highest_normal_suv)
    aerated = body.structures * (body.inner_lungs & (body.hu < AERATED_HU))
    for lung in _SIDES.values():
        values = body.values_in(is_among(aerated, (lung, *PARTS[lung])))
        is_warm = values > max(limits.warm_lung_over_liver * normal_suv, limits.warm_lung_suv)
        is_widespread |= bool(is_warm.sum() > values.size / 2)
    return Caution.WIDESPREAD_LUNG.stated() if is_widespread else None


def _pleura(body: BodyMap, limits: Alerts) -> Statement | None:
    band = resample_labels(body.atlas.structures.with_array(body.atlas.pleura), body.grid).array
    if not band.any():
        return None
    box = body.grid.box_of(band)
    band = band[box] & ~widened(is_other_organ(body.structures[box]), (2, 2, 2))
    is_hot = body.suv[box] >= limits.pleura_over_blood * body.blood_suv
    bearings, x_mm = body.atlas.bearings, body.grid.crop(box).coordinates_mm()[0]
    is_left = x_mm > bearings.midline_mm(bearings.carina_mm[2])
    sides = [
        side
        for side, half in zip(_SIDES, (band & ~is_left, band & is_left), strict=True)
        if is_hot[half].sum() > limits.pleura_share * half.sum()
    ]
    return Caution.WIDESPREAD_PLEURA.stated(side=" and ".join(sides)) if sides else None


def is_liver_diseased(body: BodyMap, table: DecisionTable) -> bool:
    """Whether so much of it is hot that it cannot be the reference."""
    if not body.liver_values.size:
        return False
    limits = table.alerts
    cool, hot = np.quantile(body.liver_values, [limits.liver_share, 1 - limits.liver_share])
    # A wrong weight raises a healthy liver too, but evenly, and with the blood pool.
    is_uneven = hot > limits.liver_unevenness * cool
    times = limits.uneven_liver_over_blood if is_uneven else limits.even_liver_over_blood
    return bool(hot > max(times * body.aorta_suv, limits.liver_suv))


def _marrow(body: BodyMap, limits: Alerts) -> Statement | None:
    suv = float(np.median(body.marrow_values)) if body.marrow_values.size else 0.0
    if suv < max(limits.marrow_over_blood * body.aorta_suv, limits.marrow_suv):
        return None
    return Caution.WIDESPREAD_MARROW.stated(suv=round(suv, 1))


def _brown_fat(body: BodyMap, dismissed: Sequence[Dismissed], limits: Alerts) -> Statement | None:
    """It is known by its many patches, and so are nodes: more disease must not hide them."""
    count = sum(
        one.explanation.code == Normal.BROWN_FAT.code
        and one.suv_max >= limits.brown_fat_over_blood * body.blood_suv
        for one in dismissed
    )
    return Caution.BROWN_FAT.stated(count=count) if count else None
