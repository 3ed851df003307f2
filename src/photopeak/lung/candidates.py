"""The paper's post-processing of the Detection CNN's output, with nothing dropped in silence."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from photopeak.imaging.geometry import Array
from photopeak.imaging.masks import components, grown
from photopeak.imaging.organs import Organ
from photopeak.lung.chest import Chest, Region
from photopeak.lung.watershed import summits_of

HEART_MARGIN_MM = 10.0
_MARKED = 0.5
_CERTAIN = 0.9
_TOUCHING_LUNG_MM = 8.0
_FAINTEST_SUV = 1.6
_AVID_SUV = 2.0
_WORTH_REVIEW_ML = 1.0
_ORGAN_NAMES = {
    Organ.HEART: "the heart",
    Organ.AORTA: "the aorta",
    Organ.LIVER: "the liver",
    Organ.VERTEBRAE: "a vertebra",
}


@dataclass(frozen=True, eq=False)
class Candidate:
    avid: Region
    whole: Region
    """With any necrotic core."""
    reason: str = ""
    """Why it is for review. Empty for a lesion."""


def network_candidates(
    chest: Chest, avid: Array, necrotic: Array, min_volume_ml: float
) -> list[Candidate]:
    """`avid` and `necrotic` are the network's probabilities on the chest's grid."""
    tumour = avid + necrotic > _MARKED
    living = tumour & (avid > necrotic)
    voxels = np.argwhere(living)
    summits = summits_of(voxels, chest.suv, chest.grid)
    removed, own_summit = np.zeros((2, *living.shape), bool)
    removed[living] = _blacklist(chest, avid)[summits]
    own_summit[living] = living[summits]

    candidates = []
    for whole in regions(tumour & ~removed):
        part = whole.where(living)
        if part.mask.any() and part.of(chest.suv).max() >= _FAINTEST_SUV:
            candidates.append(Candidate(part, whole, _doubt(chest, part, min_volume_ml)))
    for piece in regions(removed):
        # An organ's own uptake peaks in the organ and merely spills over its edge.
        outside_ml = chest.volume_ml(piece.where(~chest.other_organs))
        stands_alone = piece.of(own_summit).any() or outside_ml >= _WORTH_REVIEW_ML
        if stands_alone and piece.of(chest.suv).max() >= _AVID_SUV:
            summit = summits_of(np.array([chest.hottest(piece)]), chest.suv, chest.grid)
            organ = _ORGAN_NAMES.get(chest.organs[summit][0], "or beside the heart")
            reason = f"Looks like tumour, but its uptake peaks in {organ}."
            candidates.append(Candidate(piece, piece, reason))
    return candidates


def regions(mask: Array) -> list[Region]:
    labels, _ = components(mask)
    return [Region(box, labels[box] == n) for n, box in enumerate(ndimage.find_objects(labels), 1)]


def _blacklist(chest: Chest, avid: Array) -> Array:
    """The margin is there for misplaced myocardium, so it yields where the network is certain."""
    margin = grown(chest.organs == Organ.HEART, chest.grid, HEART_MARGIN_MM)
    return np.asarray(chest.other_organs | (margin & (avid < _CERTAIN)))


def _doubt(chest: Chest, region: Region, min_volume_ml: float) -> str:
    in_range = chest.lungs[region.box[0]].any()
    if not in_range or region.of(chest.lung_distance_mm).min() > _TOUCHING_LUNG_MM:
        return "Looks like tumour, but lies outside the lungs."
    if chest.volume_ml(region) < min_volume_ml:
        return f"Avid, but under the size limit of {min_volume_ml:g} mL."
    if region.of(chest.suv).max() < _AVID_SUV:
        return f"Looks like tumour, but its SUVmax is under {_AVID_SUV:g}."
    return ""
