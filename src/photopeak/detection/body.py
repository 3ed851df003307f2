"""The whole scan on the anatomy's grid, and this patient's normal levels of uptake.

Each level is a robust statistic with a ceiling, so that disease cannot raise it far enough to hide.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Self

import numpy as np
from scipy import ndimage

from photopeak.anatomy import LUNGS, SPINE, Atlas, Structure, is_among
from photopeak.imaging import AIR_HU, Array, Grid, Volume, resample, resample_labels, widened
from photopeak.quantify import Uptake, Voxel

_SMOOTHING_MM = 2.2
"""With what resampling adds, the standard deviation of a 1 mL sphere."""
TYPICAL_BLOOD_SUV = 1.7
NOTABLE_OVER_BLOOD = 2.0
"""A reader notices such uptake wherever it is, so it is always examined and recorded."""
AERATED_HU = -500
_BLOOD_SUV = (1.6, 2.05)
_HIGHEST_OVER_BLOOD = 2.1
_CLUTTER_MM, _MOST_LUNG_CLUTTER_SUV, _MOST_CLUTTER_AT_ONE = 8.0, 0.2, 0.2
_NOISE_POWER = 0.65
_FAINTEST_SUV, _LEAST_ML = 1.0, 8.0


@dataclass(frozen=True, eq=False)
class BodyMap(Uptake):
    """Its SUVs are smoothed to a 1 mL sphere, since one voxel may be noise."""

    hu: Array
    structures: Array
    atlas: Atlas
    pet_span_mm: tuple[float, float]
    """The z of the PET's two ends."""

    @classmethod
    def of(cls, pet: Volume, ct: Volume, structures: Volume) -> Self:
        """The last two share a grid, which is widened to hold any uptake beyond the CT."""
        grid = _holding_uptake(structures.grid, pet)
        (_, _, low), (_, _, high) = pet.grid.bounds_mm
        suv, z = resample(pet, grid).array, grid.coordinates_mm()[2]
        sigmas, is_scanned = _SMOOTHING_MM / grid.spacing_mm, (low < z) & (z < high)
        seen = ndimage.gaussian_filter1d(is_scanned.astype(np.float32), sigmas[0], axis=0)
        return cls(
            grid=grid,
            suv=ndimage.gaussian_filter(suv, sigmas, truncate=3) * is_scanned / seen.clip(0.5),
            hu=resample(ct, grid, AIR_HU).array,
            structures=resample_labels(structures, grid).array,
            atlas=Atlas(structures, ct),
            pet_span_mm=(low, high),
        )

    @cached_property
    def lungs(self) -> Array:
        return is_among(self.structures, LUNGS)

    @cached_property
    def inner_lungs(self) -> Array:
        return self.inner(LUNGS)

    def inner(self, structures: Iterable[int]) -> Array:
        """Without their edge, where blur and a little misregistration bring in what is outside."""
        mask = is_among(self.structures, structures)
        if mask.any():
            box = self.grid.box_of(mask, 8)
            mask[box] = widened(mask[box], (1, 1, 1), np.logical_and)
        return mask

    def near(self, voxel: Voxel, far_mm: float, near_mm: float = 0.0) -> tuple[Array, ...]:
        """An index of the voxels that lie between two distances from one."""
        voxels = _offsets(tuple(self.grid.spacing_mm.tolist()), near_mm, far_mm) + voxel
        return tuple(voxels[((voxels >= 0) & (voxels < self.grid.shape)).all(axis=1)].T)

    def values_in(self, mask: Array) -> Array:
        """Its SUVs where the PET has counts. Empty if there are too few to tell a level."""
        values = self.suv[mask]
        values = values[values > 0]
        return values if values.size * self.grid.voxel_ml >= _LEAST_ML else values[:0]

    @cached_property
    def aorta_suv(self) -> float:
        """Its median, or a typical one if it is out of view."""
        values = self.values_in(self.structures == Structure.AORTA.value)
        return float(np.median(values)) if values.size else TYPICAL_BLOOD_SUV

    @cached_property
    def blood_suv(self) -> float:
        """The aorta's, within the usual range."""
        return float(np.clip(self.aorta_suv, *_BLOOD_SUV))

    @property
    def highest_normal_suv(self) -> float:
        """No background counts as hotter."""
        return _HIGHEST_OVER_BLOOD * self.blood_suv

    @cached_property
    def liver_values(self) -> Array:
        return self.values_in(self._inner_liver)

    @cached_property
    def spleen_values(self) -> Array:
        return self.values_in(self.inner([Structure.SPLEEN]))

    @cached_property
    def marrow_values(self) -> Array:
        """In the vertebrae's bodies. Their thin arches blur into the muscle around them."""
        return self.values_in(self.inner(SPINE))

    @cached_property
    def lung_clutter_suv(self) -> float:
        """The spread of the aerated lung about its local mean: noise, and small vessels."""
        return min(self._clutter(self.lungs & (self.hu < AERATED_HU)), _MOST_LUNG_CLUTTER_SUV)

    def clutter_at(self, suv: float) -> float:
        """The spread to expect of even tissue at this level, going by the liver's."""
        return float(self._clutter_at_one * max(suv, 1) ** _NOISE_POWER)

    @cached_property
    def _clutter_at_one(self) -> float:
        if not self.liver_values.size:
            return 0.0
        level = np.median(self.liver_values) ** _NOISE_POWER
        return float(min(self._clutter(self._inner_liver) / level, _MOST_CLUTTER_AT_ONE))

    @cached_property
    def _inner_liver(self) -> Array:
        return self.inner([Structure.LIVER])

    def _clutter(self, mask: Array) -> float:
        """A standard deviation about the local mean, which outliers leave alone."""
        if not mask.any():
            return 0.0
        box, sigmas = self.grid.box_of(mask, _CLUTTER_MM), _CLUTTER_MM / self.grid.spacing_mm
        suv = self.suv[box]
        detail = (suv - ndimage.gaussian_filter(suv, sigmas, truncate=2.5))[mask[box]]
        return 1.48 * float(np.median(np.abs(detail - np.median(detail))))


@cache
def _offsets(spacing_mm: tuple[float, ...], near_mm: float, far_mm: float) -> Array:
    reach = np.ceil(far_mm / np.array(spacing_mm)).astype(int)
    offsets = np.argwhere(np.ones(2 * reach + 1)) - reach
    apart_mm = np.linalg.norm(offsets * spacing_mm, axis=1)
    return np.asarray(offsets[(near_mm <= apart_mm) & (apart_mm <= far_mm)])


def _holding_uptake(grid: Grid, pet: Volume) -> Grid:
    plane = pet.array.max(axis=0)
    profiles = pet.array.max(axis=(1, 2)), plane.max(axis=1), plane.max(axis=0)
    warm = [np.flatnonzero(profile >= _FAINTEST_SUV) for profile in profiles]
    if not warm[0].size:
        return grid
    ends = grid.to_index(pet.grid.crop(tuple(slice(at[0], at[-1] + 1) for at in warm)).bounds_mm)
    starts = np.minimum(np.floor(ends.min(axis=0) + 0.5), 0).astype(int)
    stops = np.maximum(np.ceil(ends.max(axis=0) + 0.5), grid.shape).astype(int)
    return grid.crop(tuple(map(slice, starts.tolist(), stops.tolist())))
