"""The site and the location of any outline, whoever drew it."""

from dataclasses import dataclass
from functools import cached_property
from typing import get_args

import numpy as np

from photopeak.anatomy.bearings import Bearings
from photopeak.anatomy.sites import OR_THYROID, Lobe, Place, Side, Site
from photopeak.anatomy.spots import DENSE, GUT, OUTSIDE, Area, Spot
from photopeak.anatomy.structures import BONES, LOBES, LUNGS, PARTS, SPINE, Structure, is_among
from photopeak.imaging import AIR_HU, Array, Box, Volume, filled_by_slice, resample, widened

_S = Structure
_NEARBY_MM, _MOST_POINTS = 40.0, 3000
_MIDLINE_MM, _BORDER_MM, _SECOND_LOBE = 10.0, 10.0, 0.25
_BONE_HU, _TISSUE_HU = 170, -200
_NODE_MM, _SHEET_MM = 27.0, 90.0
_MAY_BE_THYROID, _THYROID_MM = 0.4, 12.0
"""Its label takes in the larynx, and the nodes that lie further than this from the airway."""
_RIGHT_LUNG, _LEFT_LUNG = ((lung, *PARTS[lung]) for lung in (_S.RIGHT_LUNG, _S.LEFT_LUNG))
_IS_RIGHT_LUNG, _IS_LEFT_LUNG, _IS_THORACIC = (
    is_among(np.arange(256), labels) for labels in (_RIGHT_LUNG, _LEFT_LUNG, (*LUNGS, _S.HEART))
)
_LOBE_CODES: dict[int, Lobe] = dict(zip(LOBES, get_args(Lobe), strict=True))

# In these tables, {} is the side.
_BONES: dict[int, str] = {
    _S.VERTEBRAE: "spine",
    _S.CERVICAL_SPINE: "cervical spine",
    _S.THORACIC_SPINE: "thoracic spine",
    _S.LUMBAR_SPINE: "lumbar spine",
    _S.SKULL: "skull",
    _S.RIBS: "{} rib",
    _S.STERNUM: "sternum",
    _S.SHOULDER: "{} scapula or clavicle",
    _S.PELVIS: "{} pelvic bone",
    _S.HUMERUS: "{} humerus",
    _S.FEMUR: "{} femur",
}
# The share of an outline that puts it in the organ. Nodes lie against several, so those need most.
_ORGANS: dict[int, tuple[Site, str, float]] = {
    _S.LIVER: (Site.LIVER, "liver", 0.4),
    _S.SPLEEN: (Site.OTHER, "spleen", 0.4),
    _S.KIDNEYS: (Site.OTHER, "{} kidney", 0.4),
    _S.BRAIN: (Site.OTHER, "brain", 0.4),
    _S.BLADDER: (Site.OTHER, "bladder", 0.4),
    _S.STOMACH: (Site.OTHER, "stomach", 0.5),
    _S.BOWEL: (Site.OTHER, "bowel", 0.5),
    _S.PANCREAS: (Site.OTHER, "pancreas", 0.5),
    _S.SALIVARY_GLANDS: (Site.OTHER, "{} salivary gland", 0.6),
    _S.OESOPHAGUS: (Site.OTHER, "oesophagus", 0.75),
    _S.HEART: (Site.OTHER, "heart", 0.75),
}
_AREAS = {
    Area.HEAD: (Site.OTHER, "head"),
    Area.THROAT: (Site.OTHER, "mouth or throat"),
    Area.NECK: (Site.NODE, "{} cervical"),
    Area.SUPRACLAVICULAR: (Site.NODE, "{} supraclavicular"),
    Area.AXILLA: (Site.NODE, "{} axillary"),
    Area.HILUM: (Site.NODE, "{} hilar"),
    Area.CHEST_WALL: (Site.OTHER, "{} chest wall"),
    Area.SHOULDER: (Site.OTHER, "{} shoulder"),
    Area.BACK: (Site.OTHER, "{} paraspinal tissue"),
    Area.ADRENAL_BED: (Site.ADRENAL, "{} adrenal"),
    Area.PARA_AORTIC: (Site.NODE, "para-aortic"),
    Area.ABDOMEN: (Site.OTHER, "{} abdomen"),
    Area.ABDOMINAL_WALL: (Site.OTHER, "{} abdominal wall"),
    Area.ILIAC: (Site.NODE, "{} iliac"),
    Area.PELVIS: (Site.OTHER, "{} pelvis"),
    Area.GROIN: (Site.NODE, "{} inguinal"),
    Area.HIP: (Site.OTHER, "{} hip"),
    Area.ARM: (Site.OTHER, "{} arm"),
    Area.THIGH: (Site.OTHER, "{} thigh"),
    Area.LOWER_LEG: (Site.OTHER, "{} lower leg"),
}


@dataclass(frozen=True, eq=False)
class Atlas:
    structures: Volume
    """`Structure` labels on an axial grid. With fewer structures, landmarks stand in for more."""
    ct: Volume | None = None
    """On any grid. It shows the bones that have no label."""

    def place_of(self, points_mm: Array, is_lung_lesion: bool = False) -> Place:
        """Where an outline lies, from its voxels' centres in LPS mm."""
        spot = self.spot_of(points_mm)
        side: Side = "left" if spot.leftwards_mm > 0 else "right"
        if is_lung_lesion or self._is_in_lung(spot, points_mm):
            return _in_lung(spot, side)
        site, words = self._site_and_words(spot, points_mm)
        if abs(spot.leftwards_mm) < _MIDLINE_MM or words == "subcarinal" or words.endswith("spine"):
            return Place(site=site, side="midline", location=words.format("").strip())
        return Place(site=site, side=side, location=words.format(side))

    def spot_of(self, points_mm: Array) -> Spot:
        grid, points = self.structures.grid, _thinned(points_mm)
        centre = points[np.linalg.norm(points - points.mean(axis=0), axis=1).argmin()]
        distances = self._distances_mm(centre)
        shares = np.bincount(self._at(self._labels, points, OUTSIDE), minlength=256) / len(points)
        if shares[OUTSIDE] == 1:
            distances[OUTSIDE] = 0
        plane, row, column = grid.nearest_voxel(centre)
        across = self._labels[plane, row]
        is_thoracic = _IS_THORACIC.take(self._labels[:, row, column])
        return Spot(
            self.bearings,
            centre,
            shares,
            distances,
            is_between_lungs=bool(
                _IS_RIGHT_LUNG.take(across[:column]).any()
                and _IS_LEFT_LUNG.take(across[column:]).any()
            ),
            is_under_diaphragm=bool(
                centre[2] < self.bearings.diaphragm_mm + 45
                and is_thoracic[plane:].any()
                and not is_thoracic[: plane + 1].any()
            ),
        )

    @cached_property
    def bearings(self) -> Bearings:
        return Bearings(self.structures)

    @cached_property
    def pleura(self) -> Array:
        """A mask of the 8 mm on either side of the lungs' surface."""
        grid, lungs = self.structures.grid, is_among(self.structures.array, LUNGS)
        band = np.zeros_like(lungs)
        if lungs.any():
            box, steps = grid.box_of(lungs, 12), max(round(8 / grid.spacing_mm.mean()), 1)
            band[box] = _within_steps(lungs[box], steps) & _within_steps(~lungs[box], steps)
        return band

    @cached_property
    def _labels(self) -> Array:
        """With `OUTSIDE` and `DENSE`, and with the loops of bowel that only their gas shows."""
        labels = self.structures.array.astype(np.uint8)
        if self.ct is not None:
            hu = resample(self.ct, self.structures.grid, AIR_HU).array
            labels[(labels == _S.NONE) & (hu > _TISSUE_HU)] = _S.SOFT_TISSUE
            labels[(labels == _S.SOFT_TISSUE) & (hu > _BONE_HU)] = DENSE
        if (labels == _S.SOFT_TISSUE).any():
            labels[~filled_by_slice(labels > 0)] = OUTSIDE
            belly = self._belly()
            labels[belly][(labels[belly] == _S.NONE) & ~self.pleura[belly]] = _S.BOWEL
        return labels

    def _belly(self) -> Box:
        """Where a space with no label holds the gut's gas, if it is not the edge of a lung."""
        marks, top = self.bearings, self.bearings.diaphragm_mm
        middle, half = marks.midline_mm(top), marks.chest_half_width_mm
        low = (middle - half, marks.spine_front_mm(top) - 250, marks.iliac_crest_mm - 150)
        high = (middle + half, marks.spine_front_mm(top) + 40, top + 10)
        return self.structures.grid.box(low, high)

    def _distances_mm(self, point_mm: Array) -> Array:
        """To the nearest voxel of each label."""
        grid, nearest = self.structures.grid, np.full(256, np.inf, np.float32)
        box = grid.box(point_mm - _NEARBY_MM, point_mm + _NEARBY_MM)
        up, back, left = (
            np.square((np.arange(side.start, side.stop) - at) * step, dtype=np.float32)
            for side, at, step in zip(box, grid.to_index(point_mm), grid.spacing_mm, strict=True)
        )
        squares = np.add.outer(np.add.outer(up, back), left)
        np.minimum.at(nearest, self._labels[box].astype(np.intp).ravel(), squares.ravel())
        return np.where(nearest > _NEARBY_MM**2, np.inf, np.sqrt(nearest))

    def _at(self, array: Array, points_mm: Array, beyond: int = 0) -> Array:
        voxels = np.rint(self.structures.grid.to_index(points_mm)).astype(int)
        inside = np.minimum(np.maximum(voxels, 0), np.subtract(array.shape, 1))
        return np.where((inside == voxels).all(axis=1), array[*inside.T], beyond)

    def _is_sheet(self, points_mm: Array) -> bool:
        is_wide = np.sort(np.ptp(points_mm, axis=0))[1] > _SHEET_MM
        return bool(is_wide and self._at(self.pleura, _thinned(points_mm)).mean() > 0.6)

    def _is_in_lung(self, spot: Spot, points_mm: Array) -> bool:
        if is_central_node(spot, points_mm) or self._is_sheet(points_mm):
            return False
        # Coarse labels and breathing put part of a lesion in the liver or a bone into the lung.
        if spot.share(_S.LIVER, *BONES) >= 0.25:
            return spot.share(*LUNGS) > 0.7
        if spot.share(*LUNGS) >= 0.5:
            return True
        # The lung's label can leave out a solid mass, which lung then surrounds.
        outwards = points_mm - points_mm.mean(axis=0)
        reach = np.linalg.norm(outwards, axis=1, keepdims=True) + 1e-6
        around = _thinned(points_mm + outwards * ((reach.max() + 6) / reach - 1))
        is_against = is_among(self._at(self._labels, around), LUNGS).mean() > 0.5
        return bool(is_against and spot.share(_S.HEART, _S.AORTA) < 0.5)

    def _site_and_words(self, spot: Spot, points_mm: Array) -> tuple[Site, str]:
        if self._is_sheet(points_mm):
            return Site.PLEURA, "{} pleura"
        organ = spot.most_of(_ORGANS)
        site, words, least_share = _ORGANS[organ]
        if spot.share(organ) >= least_share and not is_in_adrenal(spot):
            return site, words
        if is_in_bone(spot):
            bone = spot.most_of(BONES)
            if spot.apart_mm(bone) < _NEARBY_MM / 2:
                return Site.BONE, _BONES[bone]
            return Site.BONE, "bone, " + _AREAS.get(spot.area, (None, "{} chest"))[1]
        if spot.share(_S.THYROID) >= _MAY_BE_THYROID and spot.area != Area.THROAT:
            if spot.apart_mm(_S.AIRWAY) <= _THYROID_MM:
                return Site.OTHER, "thyroid"
            zone = "{} cervical" if spot.area == Area.NECK else "{} supraclavicular"
            return Site.NODE, zone + OR_THYROID
        if spot.area == Area.MEDIASTINUM:
            return Site.NODE, _mediastinal_zone(spot)
        if spot.area in (Area.CHEST_WALL, Area.BACK) and spot.share(*LUNGS) > 0.15:
            return Site.PLEURA, "{} pleura"
        if spot.area == Area.ABDOMEN and spot.share(_S.LIVER) > max(spot.share(*GUT), 0.15):
            return Site.LIVER, "liver"
        if spot.area == Area.ABDOMEN and spot.apart_mm(_S.KIDNEYS) < min(spot.apart_mm(*GUT), 9):
            return _ORGANS[_S.KIDNEYS][:2]
        return _AREAS[spot.area]


def is_in_adrenal(spot: Spot) -> bool:
    """The gland is thin, so its uptake spills into the liver or the kidney beside it."""
    return spot.apart_mm(_S.ADRENALS) < 6 and spot.share(spot.most_of(_ORGANS)) < 0.8


def is_in_bone(spot: Spot) -> bool:
    """Flat bones are thinner than the PET's blur. Within the body's cavities, contrast is dense."""
    is_in_cavity = spot.area in (
        *(Area.MEDIASTINUM, Area.HILUM, Area.SUPRACLAVICULAR, Area.AXILLA, Area.NECK),
        *(Area.ABDOMEN, Area.PARA_AORTIC, Area.ADRENAL_BED, Area.ILIAC, Area.PELVIS),
    )
    others = [bone for bone in BONES if bone not in SPINE] + [DENSE] * (not is_in_cavity)
    # A disc has no label, and the canal is too narrow for the PET to tell from its walls.
    if abs(spot.leftwards_mm) < 20 and -45 < spot.ahead_mm < -3 and spot.apart_mm(*SPINE) < 9:
        return True
    return spot.share(*SPINE) / 0.35 + spot.share(*others) / 0.2 >= 1


def is_central_node(spot: Spot, points_mm: Array) -> bool:
    """What is small, at a hilum or on the mediastinum, is most often a node."""
    is_at_edge = spot.area == Area.MEDIASTINUM and abs(spot.leftwards_mm) < 45
    is_at_edge &= spot.share(*LUNGS) < 0.75
    if spot.area == Area.HILUM:
        is_at_edge = spot.distances_mm[~is_among(np.arange(256), LUNGS)].min() < 12
    return bool(is_at_edge and np.ptp(points_mm, axis=0).mean() < _NODE_MM)


def _mediastinal_zone(spot: Spot) -> str:
    """The zones of the IASLC map."""
    leftwards, backwards, upwards = spot.from_carina_mm
    if leftwards > 17 and -18 < upwards < 32 and backwards < 12:
        return "aortopulmonary"
    if upwards > 0 or (upwards > -25 and backwards < -35):
        return "{} upper mediastinal"
    is_subcarinal = upwards > -45 and abs(leftwards) < 25 and backwards > -35
    return "subcarinal" if is_subcarinal else "{} lower mediastinal"


def _in_lung(spot: Spot, side: Side) -> Place:
    main = spot.most_of(LUNGS)
    if np.isfinite(spot.apart_mm(main)) or spot.share(main):
        side = "right" if main in _RIGHT_LUNG else "left"
    if main not in LOBES:
        return Place(site=Site.LUNG, side=side, location=f"{side} lung")
    second = spot.most_of(set(_RIGHT_LUNG if side == "right" else _LEFT_LUNG) & set(LOBES) - {main})
    names = [_LOBE_CODES[main].partition("-")[2]]
    is_near = spot.apart_mm(second) <= spot.apart_mm(main) + _BORDER_MM
    if is_near or spot.share(second) >= _SECOND_LOBE:
        names.append(_LOBE_CODES[second].partition("-")[2])
    location = " or ".join(f"{side} {name} lobe" for name in names)
    return Place(site=Site.LUNG, side=side, location=location, lobe=_LOBE_CODES[main])


def _within_steps(mask: Array, steps: int) -> Array:
    for _ in range(steps):
        mask = widened(mask, (1, 0, 0)) | widened(mask, (0, 1, 0)) | widened(mask, (0, 0, 1))
    return mask


def _thinned(points_mm: Array) -> Array:
    return points_mm[:: 1 + len(points_mm) // _MOST_POINTS]
