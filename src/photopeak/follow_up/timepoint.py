"""One study as a comparison needs it, and what its PET shows at a place."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from scipy import ndimage

from photopeak.anatomy import is_other_organ
from photopeak.findings import Analysis, Finding, Result
from photopeak.imaging import Array, Grid, Volume, distance_mm
from photopeak.quantify import peak_kernel

AS_HOT = 1 / 1.3
"""A peak with this share of another is like it: PERCIST takes less than 30% for no change."""
_MOST_POINTS, _LEAST_SHELL_VOXELS = 1500, 20
_SEARCH_MM = np.array([8.0, 8.0, 14.0])
"""How far from its expected place uptake is looked for. The breath moves it most along z."""
_AT_THE_PLACE, _SHELL = 0.5, 1.75
"""Where the place itself and its surroundings end, as multiples of the search."""
_AS_HOT_AS_LIVER = 0.9
_COVERED_SHARE, _HOME_SHARE = 0.75, 0.1
_PLAIN_EXCESS_SUV, _PLAIN_EXCESS_SHARE = 0.5, 0.25
"""What noise and uneven normal tissue can put between a peak and its surroundings."""


@dataclass(frozen=True)
class Sighting:
    """The uptake at a place, in SUV."""

    lps_mm: Array
    suv_peak: float
    surroundings_suv: float
    hottest_suv: float
    """Of anything near that is no finding, an organ's edge included."""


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
    is_fdg: bool = True
    sightings: dict[object, Sighting] = field(default_factory=dict)
    """No decision changes them, so `replace` keeps them for the next step of a review."""

    @classmethod
    def of(cls, analysis: Analysis) -> Self:
        study, organs = analysis.study, analysis.organs
        return cls(analysis.result, study.pet, analysis.labels, organs, study.ct, study.is_fdg)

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

    def sighting(self, points_mm: Array, home: Array, ignored: set[int], sought: float) -> Sighting:
        """The hottest focus near an outline's place, or else the plain uptake at the place itself.

        The findings in `ignored` keep their uptake to themselves. So do the organs that are not
        `home`, but for a distinct focus like the SUVpeak `sought`: a label can lie over a node.
        Only a local maximum is a focus, so a neighbour's spill is not one.
        """
        images = self.pet, self.labels, self.organs, self.result.references
        key = *images, points_mm.tobytes(), home.tobytes(), frozenset(ignored), sought
        if key not in self.sightings:
            self.sightings[key] = self._sighting(points_mm, home, ignored, sought)
        return self.sightings[key]

    def _sighting(
        self, points_mm: Array, home: Array, ignored: set[int], sought: float
    ) -> Sighting:
        points_mm = points_mm[_is_inside(self.pet.grid, points_mm)]
        means, apart, grid = self._neighbourhood(points_mm)
        near = np.nonzero(apart <= _SHELL)
        is_top = (means == ndimage.maximum_filter(means, 3))[near]
        saddles = _saddles(means, apart > _SHELL)[near]
        places, values, apart = grid.to_patient(np.transpose(near)), means[near], apart[near]
        organs = self._organs_at(places)
        is_unowned = ~np.isin(_labels_at(self.labels, places), list(ignored))
        is_free = is_unowned & (~is_other_organ(organs) | np.isin(organs, home))
        is_shell = is_free & (apart > 1)
        # Marrow is to be held against marrow, and not against the muscle around the bone.
        shells = [values[is_shell], values[is_shell & is_other_organ(organs)]]
        shells = [one for one in shells if len(one) >= _LEAST_SHELL_VOXELS] or [values]
        around = max(float(np.quantile(one, 0.75)) for one in shells)
        is_own, is_searched = apart == 0, is_unowned & (apart <= 1)
        is_clear = is_free[is_own].mean() > 0.5
        level = float(np.quantile(values[is_own & is_free], 0.25)) if is_clear else around
        hottest = float(values[is_searched].max(initial=0))

        # A bump on the mediastinum is hotter than the lung, but not than what it is joined to.
        feet = np.maximum(saddles, around)
        is_distinct = _is_distinct(values, feet)
        is_alike = are_alike(values, sought)
        is_focus = is_free & (is_distinct | (apart <= _AT_THE_PLACE)) | (is_distinct & is_alike)
        seen = [
            Sighting(places[n], float(values[n]), float(feet[n]), hottest)
            for n in np.flatnonzero(is_top & is_searched & is_focus & (values > level))
        ]
        return min(
            seen or [Sighting(points_mm[0], level, around, hottest)],
            key=lambda one: (self.is_background(one.suv_peak, one.surroundings_suv), -one.suv_peak),
        )

    def stands_out(self, finding: Finding) -> bool:
        """Whether one of its own findings is more than background."""
        if self.result.references.is_measurable(finding.suv_peak):
            return True
        means, apart, _ = self._neighbourhood(self.points_mm[finding.id])
        foot = _saddles(means, apart > _SHELL)[apart == 0].max()
        return not self.is_background(finding.suv_peak, float(foot))

    def is_background(self, suv_peak: float, surroundings_suv: float) -> bool:
        """PERCIST's complete response: under the liver's mean, and like the surroundings.

        Where they are as hot as the liver, as in the liver itself, it need only be unmeasurable.
        """
        if _is_distinct(suv_peak, surroundings_suv):
            return False
        references = self.result.references
        if not (reference := references.liver or references.blood_pool):
            return True
        if surroundings_suv >= _AS_HOT_AS_LIVER * reference.suv_mean:
            return not references.is_measurable(suv_peak)
        return suv_peak < reference.suv_mean

    def _neighbourhood(self, points_mm: Array) -> tuple[Array, Array, Grid]:
        """Each voxel's mean over 1 mL, and its distance from the points, in searches."""
        low, high, margin = points_mm.min(axis=0), points_mm.max(axis=0), _SHELL * _SEARCH_MM + 1
        local = self.pet.crop(self.pet.grid.box(low - margin, high + margin)).upright()
        grid, own = local.grid, np.zeros(local.grid.shape, bool)
        own[*_nearest(grid, points_mm)] = True
        in_searches = Grid(grid.shape, np.diag([*(1 / _SEARCH_MM), 1]) @ grid.affine)
        means = ndimage.correlate(np.asarray(local.array, np.float32), self._kernel, mode="nearest")
        return means, distance_mm(own, in_searches), grid

    def _organs_at(self, points_mm: Array) -> Array:
        return _labels_at(self.organs, points_mm) if self.organs else np.zeros(len(points_mm), int)

    @cached_property
    def _kernel(self) -> Array:
        kernel = peak_kernel(self.pet.upright().grid)
        return np.asarray(kernel / kernel.sum())


def are_alike(suv_peak: Array | float, other: float) -> Array:
    """Whether neither peak is 30% over the other."""
    return np.asarray(np.minimum(suv_peak, other) >= AS_HOT * np.maximum(suv_peak, other))


def _is_distinct(suv_peak: Array | float, surroundings_suv: Array | float) -> Array:
    plain = np.maximum(_PLAIN_EXCESS_SUV, _PLAIN_EXCESS_SHARE * surroundings_suv)
    return np.asarray(suv_peak - surroundings_suv > plain)


def _saddles(suv: Array, is_outside: Array) -> Array:
    """For each voxel, the highest level at which its uptake runs on to the outside."""
    levels = np.where(is_outside, suv, suv.min())
    while not np.array_equal(raised := np.minimum(ndimage.maximum_filter(levels, 3), suv), levels):
        levels = raised
    return levels


def _is_inside(grid: Grid, points_mm: Array) -> Array:
    index = grid.to_index(points_mm)
    return np.asarray(((index >= -0.5) & (index <= np.array(grid.shape) - 0.5)).all(axis=1))


def _nearest(grid: Grid, points_mm: Array) -> Array:
    return np.clip(np.rint(grid.to_index(points_mm)), 0, np.array(grid.shape) - 1).astype(int).T


def _labels_at(labels: Volume, points_mm: Array) -> Array:
    values = labels.array[*_nearest(labels.grid, points_mm)]
    return np.asarray(values * _is_inside(labels.grid, points_mm))
