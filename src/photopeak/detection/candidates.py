"""Candidates from three sources: the Detection CNN, the MIP network, and every local maximum."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from photopeak.anatomy import (
    BONES,
    GUT,
    LUNGS,
    SPINE,
    TOUCHING_LUNG_MM,
    Area,
    Structure,
    is_among,
    is_central_node,
)
from photopeak.detection.body import NOTABLE_OVER_BLOOD, BodyMap
from photopeak.detection.compartments import Compartment
from photopeak.detection.features import Examiner, Focus, Marked
from photopeak.detection.hills import find_hills
from photopeak.detection.lesion_network import Mark, Tumour
from photopeak.imaging import Array, Volume, resample, widened
from photopeak.quantify import Region

_LUNG_FLOOR_SUV, _FLOOR_SUV, _SADDLE = 0.8, 1.1, 0.82
_LEAST_LUNG_SUV, _LEAST_OVER_BLOOD, _LEAST_OVER_ORGAN = 0.9, 1.5, 1.3
_WARM_ORGANS = (*SPINE, *GUT, Structure.KIDNEYS, Structure.HEART, Structure.BRAIN)
"""Their many small maxima are far under their rows' bars, and would take half of the time."""
_SHOWS_FROM, _MARKED_FROM = 0.8, 0.3
_MOST_HILLS = 4000


@dataclass(frozen=True, eq=False)
class Candidates:
    marks: list[tuple[Mark, Focus]]
    """The Detection CNN's, on the whole upright PET and on the body's grid."""
    hills: list[Focus]
    """The local maxima that stand out, or that a network marks: the hottest first."""
    unexamined: int
    """How many more there are than time allows for."""

    @classmethod
    def of(cls, body: BodyMap, tumour: Tumour | None, mip_marks: Volume) -> Self:
        """`mip_marks` is a mask of the frontal MIP, one voxel thick."""
        probability = np.zeros(body.grid.shape, np.float32)
        if tumour:
            probability = resample(Volume(tumour.avid, tumour.grid), body.grid).array
        marked = _seen_from_front(mip_marks, body)
        shows = body.suv >= _SHOWS_FROM * body.suv.max(axis=1, keepdims=True)
        on_mip = shows & marked[:, None]
        may_be_lung = body.lungs | (probability > _MARKED_FROM)
        is_high = (body.suv >= _FLOOR_SUV) | (may_be_lung & (body.suv >= _LUNG_FLOOR_SUV))
        hills, peaks = find_hills(body.suv, is_high, _SADDLE, _zones(body, on_mip))
        summits = np.append(np.float32(0), body.suv[*peaks.T])
        examiner = Examiner(body, probability, on_mip, marked, hills, summits)
        marks = [_of_mark(examiner, tumour, mark) for mark in tumour.marks()] if tumour else []
        numbers, boxes = _worth_a_look(examiner, peaks), ndimage.find_objects(hills)
        grounds = (Region(boxes[n - 1], hills[boxes[n - 1]] == n) for n in numbers[:_MOST_HILLS])
        foci = examiner.compared([examiner.focus(one) for one in grounds])
        return cls(marks, foci, len(numbers) - len(foci))


def _seen_from_front(mask: Volume, body: BodyMap) -> Array:
    """By the body's slice and column."""
    x, _, z = body.grid.coordinates_mm()
    points = np.stack(np.broadcast_arrays(x[:, 0], 0, z[:, 0]), axis=-1)
    rows, _, columns = np.moveaxis(mask.grid.to_index(points), -1, 0)
    return np.asarray(
        ndimage.map_coordinates(mask.array[:, 0] * 1.0, [rows, columns], order=1) > 0.3
    )


def _zones(body: BodyMap, on_mip: Array) -> Array:
    """A tumour against the myocardium, or one that the MIP network marks, is no mere shoulder."""
    by_heart = body.structures == Structure.HEART.value
    if by_heart.any():
        box = body.grid.box_of(by_heart, 12)
        by_heart[box] = widened(by_heart[box], (3, 3, 3))
    return np.asarray(by_heart.view(np.uint8) + 2 * on_mip.view(np.uint8))


def _worth_a_look(examiner: Examiner, peaks: Array) -> Array:
    """The hills' numbers."""
    body = examiner.body
    at, notable_suv = tuple(peaks.T), NOTABLE_OVER_BLOOD * body.blood_suv
    least = np.full(256, _LEAST_OVER_BLOOD * body.blood_suv)
    least[list(LUNGS)], least[list(_WARM_ORGANS)] = body.blood_suv, notable_suv
    for label, organ in (
        (Structure.LIVER, Compartment.LIVER),
        (Structure.SPLEEN, Compartment.SPLEEN),
    ):
        least[label] = max(notable_suv, _LEAST_OVER_ORGAN * examiner.levels[organ])
    bars = np.where(body.inner_lungs[at], _LEAST_LUNG_SUV, least[body.structures[at]])
    is_marked = examiner.on_mip[at] | (examiner.probability[at] > _MARKED_FROM)
    return 1 + np.flatnonzero(is_marked | (body.suv[at] >= bars))


def _of_mark(examiner: Examiner, tumour: Tumour, mark: Mark) -> tuple[Mark, Focus]:
    body, values = examiner.body, mark.avid.of(tumour.suv)
    points = tumour.grid.to_patient(mark.avid.voxels)
    ground = body.region_under(mark.avid, tumour)
    near = body.rim(ground, TOUCHING_LUNG_MM, -1).of(body.structures)
    spot, liver_suv = body.atlas.spot_of(points), examiner.levels[Compartment.LIVER]
    lung_share, volume_ml = spot.share(*LUNGS), tumour.volume_ml(mark.avid)
    is_elsewhere = lung_share < 0.5 and (
        is_central_node(spot, points)
        or spot.share(Structure.LIVER, *BONES) > max(lung_share, 0.35)
        or (spot.area == Area.MEDIASTINUM and lung_share < 0.2 and volume_ml < 15)
    )
    is_by_liver = liver_suv and (near == Structure.LIVER).any()
    marked = Marked(
        probability=float(mark.avid.of(tumour.avid).max()),
        is_blacklisted=mark.is_blacklisted,
        suv_max=float(values.max()),
        volume_ml=volume_ml,
        lung_share=lung_share,
        is_in_lung=bool(is_among(near, LUNGS).any() and not is_elsewhere),
        over_liver=float(np.quantile(values, 0.75) / liver_suv) if is_by_liver else np.inf,
    )
    corner = [side.start for side in tumour.box]
    avid, whole = (Region.at(part.voxels + corner) for part in (mark.avid, mark.whole))
    return Mark(avid, whole, mark.is_blacklisted), examiner.focus(ground, marked)
