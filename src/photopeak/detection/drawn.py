"""Lesions that come from elsewhere: a user's mask, or an imported model's marks."""

from collections.abc import Sequence

import numpy as np

from photopeak.detection.listing import Given, Outlined
from photopeak.findings import Caution, Doubt, Mask, Statement
from photopeak.imaging import Array, Grid, Volume, resample_labels
from photopeak.quantify import Region, Uptake, regions

_AROUND_MM = 12.0
_LEAST_CONTRAST, _HOT_SPOT = 1.25, 3.0
"""Times the upper quartile of what lies around."""
_FAINTEST_SUV, _PLAINLY_AVID_SUV = 0.3, 4.0
_MOST_NAMED = 10


def given_by_mask(mask: Mask) -> Given:
    outlines = [
        Outlined(one.region, one.region, label=one.label, name=one.name) for one in mask.parts
    ]
    return Given(outlines, Doubt.LEFT_OUT_OF_MASK.stated())


def given_by_model(marks: Volume, pet: Grid, min_volume_ml: float) -> Given:
    """Each connected mark, voxel for voxel, on the upright PET's grid. Small ones are in doubt."""
    too_small, outlines = Doubt.TOO_SMALL.stated(limit_ml=min_volume_ml), []
    for mark in regions(resample_labels(marks, pet).array > 0):
        is_small = round(mark.mask.sum() * pet.voxel_ml, 6) < min_volume_ml
        outlines.append(Outlined(mark, mark, too_small if is_small else None))
    return Given(outlines, Doubt.LEFT_OUT_BY_MODEL.stated())


def uptake_cautions(listed: Sequence[Outlined], pet: Uptake) -> list[Statement]:
    """A caution that names a mask's lesions that lie on no uptake, if any does."""
    drawn = {n: one.avid for n, one in enumerate(listed, 1) if one.label is not None}
    is_drawn = pet.grid.blank(bool)
    for region in drawn.values():
        region.paint(is_drawn, True)
    cold = [str(n) for n, region in drawn.items() if not _stands_out(region, pet, is_drawn)]
    if not cold:
        return []
    more = f" and {len(cold) - _MOST_NAMED} more" * (len(cold) > _MOST_NAMED)
    lesions = f"lesion{'s' * (len(cold) > 1)} {', '.join(cold[:_MOST_NAMED])}{more}"
    return [Caution.MASK_ON_NO_UPTAKE.stated(lesions=lesions)]


def _stands_out(region: Region, pet: Uptake, is_drawn: Array) -> bool:
    """By its hottest tenth or a plain hot spot, since outlines may be generous."""
    top, hottest = np.quantile(region.of(pet.suv), [0.9, 1])
    rim = pet.rim(region, _AROUND_MM)
    around = rim.of(pet.suv)[~rim.of(is_drawn)]
    level = max(np.quantile(around, 0.75) if around.size else 0, _FAINTEST_SUV)
    has_hot_spot = hottest >= _HOT_SPOT * max(level, 1)
    return bool(has_hot_spot or top >= min(_LEAST_CONTRAST * level, _PLAINLY_AVID_SUV))
