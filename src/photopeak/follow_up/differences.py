"""How two bodies' organs differ in shape, beyond what posture and a breath explain."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from photopeak.anatomy import Structure
from photopeak.follow_up.alignment import Matches, level_shift_mm, rigid_fit
from photopeak.follow_up.surfaces import SLICE_MM, Surfaces
from photopeak.imaging import Array

Region = Literal["trunk", "chest"]
MEASURES = (
    "nearer_lung_wall",
    "further_lung_wall",
    "nearer_lung_shape",
    "further_lung_shape",
    "heart_shape",
    "liver_shape",
    "spleen_and_kidneys_shape",
)
"""Mean gaps in mm. A wall's is after a rigid move of the chest; a shape's, after the organ is
stretched and bent to fit. The nearer lung is the one with the smaller gap."""
REGIONS: dict[Region, tuple[str, ...]] = {"trunk": MEASURES, "chest": MEASURES[:5]}

_S = Structure
_LUNGS = (_S.RIGHT_LUNG, _S.LEFT_LUNG)
_CHEST, _ABDOMEN = (*_LUNGS, _S.HEART), (_S.LIVER, _S.SPLEEN, _S.KIDNEYS)
_LEAST_ML = {
    _S.RIGHT_LUNG: 300,
    _S.LEFT_LUNG: 300,
    _S.HEART: 150,
    _S.LIVER: 600,
    _S.SPLEEN: 40,
    _S.KIDNEYS: 60,
}
_LEAST_LUNG_HEIGHT_MM, _LEAST_LIKENESS = 110, 0.3
_FURTHEST_WALL_MM, _FURTHEST_SHAPE_MM = 12, 8
_LEAST_GAP_MM = 1.0
"""Voxels of 4 mm cannot show less."""
_REACH_MM = (25, 12, 6)
_RIDGE = np.repeat([0.02] + [0.05] * 3 + [0.5] * 6, 3)
_LOPSIDED = 0.1
"""A change in the left lung's share of the two lungs' volume."""


@dataclass(frozen=True)
class Differences:
    gaps_mm: dict[str, float] = field(default_factory=dict)
    """Those of `MEASURES` that both studies allow."""
    is_lopsided: bool = False
    """Whether a lung is missing, or has grown or shrunk much against the other."""

    @property
    def region(self) -> Region | None:
        """The largest that was measured."""
        return next(
            (one for one, names in REGIONS.items() if self.gaps_mm.keys() >= {*names}), None
        )

    @property
    def inputs(self) -> Array:
        """What the model takes: the logarithms, and 0 for what is absent."""
        return np.log([self.gaps_mm.get(name, 1.0) for name in MEASURES], dtype=np.float32)

    def within(self, region: Region) -> "Differences":
        """As if only this region had been scanned."""
        return replace(
            self, gaps_mm={k: v for k, v in self.gaps_mm.items() if k in REGIONS[region]}
        )


def differences_between(prior: Surfaces, current: Surfaces) -> Differences:
    """The chest's measures use nothing but the lungs and the heart."""
    prior, current = prior.of(_LEAST_ML), current.of(_LEAST_ML)
    shift = level_shift_mm(_chest(prior), _chest(current), _LEAST_LIKENESS)
    if shift is None:
        return Differences()
    rigid = rigid_fit(_lung_walls(prior), _lung_walls(current), shift)
    current = current.placed(np.linalg.inv(rigid))
    ml = np.array([_volumes_ml(prior, current), _volumes_ml(current, prior)])
    seen = {organ for organ, least in _LEAST_ML.items() if ml[:, organ].min() >= least}
    pairs = {organ: (prior.of([organ]), current.of([organ])) for organ in _LEAST_ML}
    lungs = [pairs[lung] for lung in _LUNGS if lung in seen]
    # A stranger's organs may lie partly beyond the other scan, so it is enough that one shows them.
    has_heart = all(pairs[_S.HEART]) and ml[:, _S.HEART].max() >= _LEAST_ML[_S.HEART]
    height_mm = max(_lung_height_mm(prior, current), _lung_height_mm(current, prior))
    if not (lungs and has_heart and height_mm >= _LEAST_LUNG_HEIGHT_MM):
        return Differences()
    walls = [_mean_gap_mm(*lung, 2, _FURTHEST_WALL_MM) for lung in lungs]
    shapes = [_shape_gap_mm(*lung) for lung in lungs]
    gaps = [min(walls), max(walls), min(shapes), max(shapes), _shape_gap_mm(*pairs[_S.HEART])]
    # An organ that the scan cuts may be a different part of itself after a breath.
    is_cut = prior.areas_mm2[0] + current.areas_mm2[0] > 0
    whole = [organ for organ in _ABDOMEN if organ in seen and not is_cut[organ]]
    if _S.LIVER in whole and len(whole) > 1:
        liver, *others = (
            _shape_gap_mm(first.shifted(second.centre_mm - first.centre_mm), second)
            for first, second in map(pairs.__getitem__, whole)
        )
        gaps += [liver, float(np.mean(others))]
    left_shares = ml[:, _S.LEFT_LUNG] / ml[:, _LUNGS].sum(axis=1)
    measured = dict(zip(MEASURES, np.maximum(gaps, _LEAST_GAP_MM).tolist(), strict=False))
    return Differences(measured, len(lungs) < 2 or bool(np.ptp(left_shares) > _LOPSIDED))


def _chest(surfaces: Surfaces) -> Surfaces:
    areas = surfaces.areas_mm2 * np.isin(np.arange(len(_S)), _CHEST)
    return replace(surfaces.of(_CHEST), areas_mm2=areas)


def _lung_walls(surfaces: Surfaces) -> Surfaces:
    return surfaces.where(~surfaces.is_lung_base).of(_LUNGS)


def _shared_areas_mm2(own: Surfaces, other: Surfaces) -> Array:
    heights = own.span_mm[0] + SLICE_MM * (np.arange(len(own.areas_mm2)) + 0.5)
    return np.asarray(own.areas_mm2[(heights > other.span_mm[0]) & (heights < other.span_mm[1])])


def _volumes_ml(own: Surfaces, other: Surfaces) -> Array:
    return np.asarray(_shared_areas_mm2(own, other).sum(axis=0) * SLICE_MM / 1000)


def _lung_height_mm(own: Surfaces, other: Surfaces) -> float:
    return SLICE_MM * int(_shared_areas_mm2(own, other)[:, _LUNGS].any(axis=1).sum())


def _shape_gap_mm(prior: Surfaces, current: Surfaces) -> float:
    """After the quadratic map that best lays one on the other."""
    x, y, z = (prior.points_mm - prior.centre_mm).T / 100
    terms = np.column_stack([np.ones(len(x)), x, y, z, x * x, y * y, z * z, x * y, x * z, y * z])
    every = 2 if len(prior) > 400 else 1
    for reach_mm in _REACH_MM:
        matches = Matches.between(prior, current, every)
        rows = terms[matches.indices, :, None] * matches.normals[:, None]
        step = matches.solved(rows.reshape(-1, len(_RIDGE)), reach_mm, _RIDGE)
        prior = prior.shifted(terms @ step.reshape(-1, 3))
    return _mean_gap_mm(prior, current, every, _FURTHEST_SHAPE_MM)


def _mean_gap_mm(prior: Surfaces, current: Surfaces, every: int, furthest_mm: float) -> float:
    """A lung's base does not count, since it follows the breath."""
    matches = Matches.between(prior, current, every)
    distances = matches.distances_mm[~prior.is_lung_base[matches.indices]]
    return float(np.minimum(distances, furthest_mm).mean()) if len(distances) else furthest_mm
