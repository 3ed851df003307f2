"""One study as a comparison needs it, and what its PET shows at a place."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import ndimage

from photopeak.anatomy import is_other_organ
from photopeak.findings import Analysis, Finding, Result
from photopeak.imaging import Array, Grid, Volume, distance_mm
from photopeak.quantify import peak_kernel

_MOST_POINTS, _LEAST_SHELL_VOXELS = 1500, 20
_SEARCH_MM = np.array([8.0, 8.0, 14.0])
"""How far from its expected place uptake is looked for. The breath moves it most along z."""
_SHELL = 1.75
"""Where the surroundings end, as a multiple of the search."""
_COVERED_SHARE, _HOME_SHARE = 0.75, 0.1
_PLAIN_EXCESS_SUV, _PLAIN_EXCESS_SHARE = 0.5, 0.25
"""What noise and uneven normal tissue can put between a peak and its surroundings."""


@dataclass(frozen=True)
class Sighting:
    """The uptake at a place, in SUV."""

    lps_mm: Array
    suv_peak: float
    surroundings_suv: float


@dataclass(frozen=True, eq=False)
class Timepoint:
    """Keep one for as long as its result stands: it remembers its outlines."""

    result: Result
    """With any review applied."""
    pet: Volume
    labels: Volume
    """Each finding's id, on the PET's voxels or a box of them."""
    organs: Volume | None = None
    """Keeps an organ's own uptake from being taken for that of a finding beside it."""
    ct: Volume | None = None
    """Only for the pictures."""

    @classmethod
    def of(cls, analysis: Analysis) -> Self:
        study = analysis.study
        return cls(analysis.result, study.pet, analysis.labels, analysis.organs, study.ct)

    @cached_property
    def points_mm(self) -> dict[int, Array]:
        """For each listed finding, its peak and then an even sample of its voxels' centres."""
        labels, points = self.labels, {}
        boxes = dict(enumerate(ndimage.find_objects(labels.array), 1))
        for finding in self.result.listed:
            own = np.zeros((0, 3))
            if box := boxes.get(finding.id):
                voxels = np.argwhere(labels.array[box] == finding.id)
                chosen = np.random.default_rng(0).permutation(len(voxels))[:_MOST_POINTS]
                own = labels.grid.crop(box).to_patient(voxels[chosen])
            points[finding.id] = np.vstack([finding.peak_lps_mm, own])
        return points

    def organs_holding(self, finding: Finding) -> Array:
        """The labels of the organs that a fair share of it lies in."""
        labels, counts = np.unique(self._organs_at(self.points_mm[finding.id]), return_counts=True)
        return np.asarray(labels[counts >= _HOME_SHARE * counts.sum()])

    def covers(self, points_mm: Array) -> bool:
        """Whether the PET holds a finding's peak, which comes first, and most of the rest."""
        is_inside = _is_inside(self.pet.grid, points_mm)
        return bool(is_inside[0] and is_inside.mean() >= _COVERED_SHARE)

    def sighting(self, points_mm: Array, home: Array, ignored: set[int]) -> Sighting:
        """The hottest focus at an outline's place, or the plain level there if it has none.

        The findings in `ignored` and the organs that are not `home` keep their uptake to
        themselves. Only a local maximum is a focus, so their spill is not one either.
        """
        points_mm = points_mm[_is_inside(self.pet.grid, points_mm)]
        margin = _SHELL * _SEARCH_MM
        local = self.pet.crop(
            self.pet.grid.box(points_mm.min(axis=0) - margin, points_mm.max(axis=0) + margin)
        ).upright()
        grid = local.grid
        means = ndimage.correlate(np.asarray(local.array, np.float32), self._kernel, mode="nearest")
        own = np.zeros(grid.shape, bool)
        own[*_nearest(grid, points_mm)] = True
        in_reaches = np.diag([*(1 / _SEARCH_MM), 1]) @ grid.affine
        apart = distance_mm(own, Grid(grid.shape, in_reaches))

        near = np.nonzero(apart <= _SHELL)
        is_top = (means == ndimage.maximum_filter(means, 3))[near]
        places, values, apart = grid.to_patient(np.transpose(near)), means[near], apart[near]
        organs = self._organs_at(places)
        is_free = ~np.isin(_labels_at(self.labels, places), list(ignored))
        is_free &= ~is_other_organ(organs) | np.isin(organs, home)
        is_shell = is_free & (apart > 1)
        # Marrow is to be held against marrow, and not against the muscle around the bone.
        shells = [values[is_shell], values[is_shell & is_other_organ(organs)]]
        shells = [one for one in shells if len(one) >= _LEAST_SHELL_VOXELS] or [values]
        surroundings = max(float(np.quantile(one, 0.75)) for one in shells)

        is_own = apart == 0
        is_plain = is_free[is_own].mean() > 0.5
        level = float(np.quantile(values[is_own & is_free], 0.25)) if is_plain else surroundings
        tops = np.flatnonzero(is_top & is_free & (apart <= 1) & (values > level))
        if not tops.size:
            return Sighting(points_mm[0], level, surroundings)
        hottest = tops[values[tops].argmax()]
        return Sighting(places[hottest], float(values[hottest]), surroundings)

    def is_background(self, suv_peak: float, surroundings_suv: float) -> bool:
        """PERCIST's complete response: under the liver's mean, and like the surroundings.

        Where they are as hot as the liver, as in the liver itself, it need only be unmeasurable.
        """
        if suv_peak - surroundings_suv > max(
            _PLAIN_EXCESS_SUV, _PLAIN_EXCESS_SHARE * surroundings_suv
        ):
            return False
        references = self.result.references
        if not (reference := references.liver or references.blood_pool):
            return True
        if surroundings_suv >= reference.suv_mean:
            return not references.is_measurable(suv_peak)
        return suv_peak < reference.suv_mean

    def _organs_at(self, points_mm: Array) -> Array:
        return _labels_at(self.organs, points_mm) if self.organs else np.zeros(len(points_mm), int)

    @cached_property
    def _kernel(self) -> Array:
        kernel = peak_kernel(self.pet.upright().grid)
        return np.asarray(kernel / kernel.sum())


def _is_inside(grid: Grid, points_mm: Array) -> Array:
    index = grid.to_index(points_mm)
    return np.asarray(((index >= -0.5) & (index <= np.array(grid.shape) - 0.5)).all(axis=1))


def _nearest(grid: Grid, points_mm: Array) -> Array:
    return np.clip(np.rint(grid.to_index(points_mm)), 0, np.array(grid.shape) - 1).astype(int).T


def _labels_at(labels: Volume, points_mm: Array) -> Array:
    values = labels.array[*_nearest(labels.grid, points_mm)]
    return np.asarray(values * _is_inside(labels.grid, points_mm))
