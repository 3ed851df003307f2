"""Regions of a PET, and the one way to outline uptake at a level."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from photopeak.imaging import (
    ALL_NEIGHBOURS,
    Array,
    Box,
    Grid,
    Volume,
    components,
    distance_mm,
    resample,
)

Voxel = tuple[int, ...]

_TOUCHED = 0.2
_NEIGHBOURS = np.array([step for step in product((-1, 0, 1), repeat=3) if any(step)])


@dataclass(frozen=True, eq=False)
class Region:
    """Some voxels of an image: a mask within a box."""

    box: Box
    mask: Array

    @classmethod
    def covering(cls, mask: Array) -> Self:
        """The region of a mask of the whole image."""
        return cls(tuple(slice(0, size) for size in mask.shape), mask)

    @classmethod
    def at(cls, voxels: ArrayLike) -> Self:
        """The region of one voxel or several, in the smallest box."""
        indices = np.atleast_2d(voxels)
        start, stop = indices.min(axis=0), indices.max(axis=0) + 1
        mask = np.zeros(stop - start, bool)
        mask[*(indices - start).T] = True
        return cls(tuple(map(slice, start, stop)), mask)

    @property
    def corner(self) -> Array:
        return np.array([side.start for side in self.box])

    @property
    def voxels(self) -> Array:
        return np.asarray(np.transpose(self.mask.nonzero()) + self.corner)

    def of(self, array: Array) -> Array:
        """The region's values in an array of the whole image."""
        return np.asarray(array[self.box][self.mask])

    def paint(self, array: Array, value: int) -> None:
        array[self.box][self.mask] = value

    def where(self, keep: Array) -> "Region":
        """The part that lies in a mask of the whole image."""
        return Region(self.box, self.mask & keep[self.box])

    def meets(self, other: "Region") -> bool:
        """Whether they share a voxel."""
        offsets = self.voxels - other.corner
        is_in_box = ((offsets >= 0) & (offsets < other.mask.shape)).all(axis=1)
        return bool(other.mask[*offsets[is_in_box].T].any())

    def pieces(self) -> "list[Region]":
        """Its connected pieces."""
        return [Region.at(piece.voxels + self.corner) for piece in regions(self.mask)]

    def boxed(self, box: Box) -> "Region":
        """The same voxels, in another box that holds them all."""
        moved = Region(box, np.zeros([side.stop - side.start for side in box], bool))
        moved.mask[*(self.voxels - moved.corner).T] = True
        return moved


def regions(mask: Array) -> list[Region]:
    """The connected pieces of a mask."""
    labels, _ = components(mask)
    return [Region(box, labels[box] == n) for n, box in enumerate(ndimage.find_objects(labels), 1)]


@dataclass(frozen=True, eq=False)
class Uptake:
    """An upright PET in SUV, or a block of one."""

    grid: Grid
    suv: Array

    @classmethod
    def upright(cls, pet: Volume) -> "Uptake":
        turned = pet.upright()
        return Uptake(turned.grid, np.asarray(turned.array, np.float32))

    def outline(self, seed: Region, level: float, within: Region) -> Region:
        """The voxels at or over an SUV that are connected to the seed's.

        It holds only voxels of the seed and of `within`, whose box must hold the seed.
        """
        seeds, allowed = tuple((seed.voxels - within.corner).T), within.mask.copy()
        allowed[seeds] = True
        pieces, count = ndimage.label(allowed & (self.suv[within.box] >= level), ALL_NEIGHBOURS)
        is_seeded = np.zeros(count + 1, bool)
        is_seeded[pieces[seeds]], is_seeded[0] = True, False
        return Region(within.box, is_seeded.take(pieces))

    def volume_ml(self, region: Region) -> float:
        return float(np.count_nonzero(region.mask)) * self.grid.voxel_ml

    def hottest(self, region: Region) -> Voxel:
        return tuple(region.voxels[region.of(self.suv).argmax()])

    def around(self, region: Region, margin_mm: float) -> Region:
        """The same voxels, in a box with this much room."""
        voxels, room = region.voxels, np.ceil(margin_mm / self.grid.spacing_mm).astype(int)
        start = np.maximum(voxels.min(axis=0) - room, 0)
        stop = np.minimum(voxels.max(axis=0) + 1 + room, self.grid.shape)
        mask = np.zeros(stop - start, bool)
        mask[*(voxels - start).T] = True
        return Region(tuple(map(slice, start, stop)), mask)

    def rim(self, region: Region, far_mm: float, near_mm: float = 0.0) -> Region:
        """The voxels that are further from the region than `near_mm`, and within `far_mm`."""
        roomy = self.around(region, far_mm)
        apart_mm = distance_mm(roomy.mask, self.grid)
        return Region(roomy.box, (apart_mm > near_mm) & (apart_mm <= far_mm))

    def block(self, voxel: Voxel, reach_mm: float | Array) -> Region:
        """The voxels within a reach of one, along x, y and z."""
        centre = self.grid.to_patient(voxel)
        box = self.grid.box(centre - reach_mm, centre + reach_mm)
        return Region(box, np.ones(self.suv[box].shape, bool))

    def ball(self, voxel: Voxel, radius_mm: float) -> Region:
        box, centre = self.block(voxel, radius_mm).box, self.grid.to_patient(voxel)
        return Region(box, self.grid.crop(box).distances_mm(centre) <= radius_mm)

    def region_under(self, region: Region, of: "Uptake") -> Region:
        """The voxels that a region of another image touches. Never empty."""
        roomy = of.around(region, of.grid.spacing_mm.max())
        mask = Volume(roomy.mask, of.grid.crop(roomy.box))
        box = self.grid.box(*mask.grid.bounds_mm)
        shares = resample(mask, self.grid.crop(box)).array
        return Region(box, shares >= _TOUCHED * shares.max())

    def crop(self, box: Box) -> "Uptake":
        return Uptake(self.grid.crop(box), self.suv[box])

    def uphill(self, voxels: Array) -> tuple[Array, ...]:
        """The local maximum where the steepest way up from each voxel ends, as an index."""
        suv, last = self.suv, np.array(self.suv.shape) - 1
        lengths = np.linalg.norm(_NEIGHBOURS @ self.grid.affine[:3, :3].T, axis=1)
        # Paths merge quickly, so only the distinct positions climb on.
        climbers, follows = voxels, np.arange(len(voxels))
        while True:
            height, steepest, onward = suv[*climbers.T], np.zeros(len(climbers)), climbers.copy()
            for step, length in zip(_NEIGHBOURS, lengths, strict=True):
                neighbours = np.clip(climbers + step, 0, last)
                slope = (suv[*neighbours.T] - height) / length
                steeper = slope > steepest
                steepest[steeper], onward[steeper] = slope[steeper], neighbours[steeper]
            if not steepest.any():
                return tuple(climbers[follows].T)
            flat, merged = np.unique(np.ravel_multi_index(onward.T, suv.shape), return_inverse=True)
            climbers, follows = np.column_stack(np.unravel_index(flat, suv.shape)), merged[follows]
