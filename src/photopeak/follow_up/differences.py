"""How two bodies' organs differ in shape, beyond what posture and a breath explain."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from photopeak.anatomy import Structure
from photopeak.follow_up.registration import (
    Matches,
    is_lung_base,
    level_shift_mm,
    placed,
    rigid_fit,
    shared_span,
    steady,
)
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
_SLACK = np.repeat([0.02] + [0.05] * 3 + [0.5] * 6, 3)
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
    shift = level_shift_mm(_chest(prior), _chest(current), _LEAST_LIKENESS)
    if shift is None:
        return Differences()
    rigid = rigid_fit(steady(prior.of(_LUNGS)), steady(current.of(_LUNGS)), shift)
    prior, current = prior.of(_LEAST_ML), placed(current.of(_LEAST_ML), np.linalg.inv(rigid))
    shared = shared_span(prior, current)
    ml = np.array([_volumes_ml(one, shared) for one in (prior, current)])
    seen = {organ for organ, least in _LEAST_ML.items() if ml[:, organ].min() >= least}
    lungs = [lung for lung in _LUNGS if lung in seen]
    heights = [
        one.points_mm[shared.spans(one.points_mm), 2]
        for one in (prior.of(lungs), current.of(lungs))
    ]
    if _S.HEART not in seen or not all(
        len(z) and np.ptp(z) >= _LEAST_LUNG_HEIGHT_MM for z in heights
    ):
        return Differences()
    walls = [_wall_gap_mm(prior.of([lung]), current.of([lung]), shared) for lung in lungs]
    shapes = [_shape_gap_mm(prior.of([lung]), current.of([lung]), shared) for lung in lungs]
    gaps = [min(walls), max(walls), min(shapes), max(shapes)]
    gaps.append(_shape_gap_mm(prior.of([_S.HEART]), current.of([_S.HEART]), shared))
    # An organ that the scan cuts may be a different part of itself after a breath.
    whole = [
        o
        for o in _ABDOMEN
        if o in seen and not any(one.areas_mm2[0, o] for one in (prior, current))
    ]
    if _S.LIVER in whole and len(whole) > 1:
        liver, *others = (
            _shape_gap_mm(prior.of([o]), current.of([o]), shared, True) for o in whole
        )
        gaps += [liver, float(np.mean(others))]
    left_shares = ml[:, _S.LEFT_LUNG] / ml[:, _LUNGS].sum(axis=1)
    measured = dict(zip(MEASURES, np.maximum(gaps, _LEAST_GAP_MM).tolist(), strict=False))
    return Differences(measured, len(lungs) < 2 or bool(np.ptp(left_shares) > _LOPSIDED))


def _chest(surfaces: Surfaces) -> Surfaces:
    areas = surfaces.areas_mm2 * np.isin(np.arange(len(_S)), _CHEST)
    return replace(surfaces.of(_CHEST), areas_mm2=areas)


def _volumes_ml(surfaces: Surfaces, shared: Surfaces) -> Array:
    low, high = shared.span_mm
    is_shared = (surfaces.heights_mm > low) & (surfaces.heights_mm < high)
    return np.asarray(surfaces.areas_mm2[is_shared].sum(axis=0) * SLICE_MM / 1000)


def _wall_gap_mm(prior: Surfaces, current: Surfaces, shared: Surfaces) -> float:
    return _mean_gap_mm(prior, Matches.between(prior, current, shared, 2), _FURTHEST_WALL_MM)


def _shape_gap_mm(
    prior: Surfaces, current: Surfaces, shared: Surfaces, is_whole: bool = False
) -> float:
    """After the quadratic map that best lays one on the other."""
    centre = prior.points_mm.mean(axis=0)
    x, y, z = (prior.points_mm - centre).T / 100
    terms = np.column_stack([np.ones(len(x)), x, y, z, x * x, y * y, z * z, x * y, x * z, y * z])
    now = replace(
        prior, points_mm=prior.points_mm + is_whole * (current.points_mm.mean(axis=0) - centre)
    )
    every = 2 if len(x) > 400 else 1
    for reach_mm in _REACH_MM:
        matches = Matches.between(now, current, shared, every)
        rows = (terms[matches.indices, :, None] * matches.normals[:, None]).reshape(-1, len(_SLACK))
        weighted = rows.T * matches.weights(reach_mm)
        gaps = (matches.gaps_mm * matches.normals).sum(axis=1)
        step = np.linalg.solve(weighted @ rows + np.diag(_SLACK), weighted @ gaps)
        now = replace(now, points_mm=now.points_mm + terms @ step.reshape(-1, 3))
    return _mean_gap_mm(prior, Matches.between(now, current, shared, every), _FURTHEST_SHAPE_MM)


def _mean_gap_mm(prior: Surfaces, matches: Matches, furthest_mm: float) -> float:
    """A lung's base does not count, since it follows the breath."""
    distances = matches.distances_mm[~is_lung_base(prior)[matches.indices]]
    return float(np.minimum(distances, furthest_mm).mean()) if len(distances) else furthest_mm
