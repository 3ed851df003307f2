"""Arrays with their place in patient space.

Patient space is DICOM's LPS, in mm: x grows to the patient's left, y to the back, z to the head.
Arrays are indexed [slice, row, column], and an affine maps those indices to LPS.
"""

import math
import mmap
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array = NDArray[Any]
Box = tuple[slice, ...]
AIR_HU = -1000.0
"""What a CT is filled with where it has no value."""
LOWEST_HU = -1024


@dataclass(frozen=True, eq=False)
class Grid:
    """Where the voxels of a 3D array lie."""

    shape: tuple[int, ...]
    affine: Array
    frame_of_reference: str = ""
    """The UID of the space that its coordinates are in; empty if unknown, as for NIfTI."""

    def __post_init__(self) -> None:
        if len(self.shape) != 3 or min(self.shape) < 1:
            raise ValueError(f"expected three axes with voxels, got the shape {self.shape}")
        if self.affine.shape != (4, 4) or not np.isfinite(self.affine).all() or not self.voxel_ml:
            raise ValueError(f"expected an invertible 4 x 4 affine, got {self.affine.tolist()}")

    @classmethod
    def axial(cls, low_mm: ArrayLike, high_mm: ArrayLike, spacing_mm: ArrayLike) -> Self:
        """Axial slices, from the feet up, centred in an LPS box. Arguments are in x, y, z order."""
        low, high = np.asarray(low_mm, float), np.asarray(high_mm, float)
        spacing = np.broadcast_to(np.asarray(spacing_mm, float), 3)
        counts = np.maximum(np.floor((high - low) / spacing + 1e-3), 1)
        affine = np.eye(4)
        affine[:3, :3] = np.diag(spacing)[:, ::-1]
        affine[:3, 3] = (low + high - (counts - 1) * spacing) / 2
        return cls(tuple(int(count) for count in counts[::-1]), affine)

    @cached_property
    def spacing_mm(self) -> Array:
        """The step along each array axis."""
        return np.asarray(np.linalg.norm(self.affine[:3, :3], axis=0))

    @cached_property
    def voxel_ml(self) -> float:
        return abs(float(np.linalg.det(self.affine[:3, :3]))) / 1000

    @property
    def bounds_mm(self) -> tuple[Array, Array]:
        """The low and high LPS corners of the box around the voxels' outer faces."""
        corners = self.to_patient(list(product(*((-0.5, size - 0.5) for size in self.shape))))
        return corners.min(axis=0), corners.max(axis=0)

    def blank(self, dtype: DTypeLike) -> Array:
        """Zeros that take memory only where they are written. NumPy's take it 2 MB at a time."""
        size = math.prod(self.shape) * np.dtype(dtype).itemsize
        pages = mmap.mmap(-1, int(size), access=mmap.ACCESS_COPY)
        return np.frombuffer(pages, dtype).reshape(self.shape)

    def to_patient(self, indices: ArrayLike) -> Array:
        return np.asarray(np.asarray(indices) @ self.affine[:3, :3].T + self.affine[:3, 3])

    def to_index(self, points_mm: ArrayLike) -> Array:
        return np.asarray(np.asarray(points_mm) @ self._inverse[:3, :3].T + self._inverse[:3, 3])

    @cached_property
    def _inverse(self) -> Array:
        return np.asarray(np.linalg.inv(self.affine))

    def nearest_voxel(self, point_mm: ArrayLike) -> tuple[int, ...]:
        axes = zip(self.to_index(point_mm).tolist(), self.shape, strict=True)
        return tuple(min(max(round(index), 0), int(size) - 1) for index, size in axes)

    def coordinates_mm(self) -> list[Array]:
        """The x, y and z of every voxel, as the smallest arrays that broadcast to the shape."""
        indices = np.ogrid[tuple(slice(size) for size in self.shape)]
        return [
            np.asarray(
                row[3] + sum(step * i for step, i in zip(row, indices, strict=False) if step),
                np.float32,
            )
            for row in self.affine[:3]
        ]

    def distances_mm(self, point_mm: Array) -> Array:
        """How far each voxel's centre is from a point."""
        axes = zip(self.coordinates_mm(), point_mm, strict=True)
        return np.asarray(np.sqrt(sum((axis - value) ** 2 for axis, value in axes)))

    def box(self, low_mm: ArrayLike, high_mm: ArrayLike) -> Box:
        """The voxels around an LPS box, cut to the grid but never empty."""
        sides = np.stack([np.asarray(low_mm), np.asarray(high_mm)], axis=1)
        corners = self.to_index(list(product(*sides)))
        last = np.array(self.shape) - 1
        starts = np.clip(np.floor(corners.min(axis=0) + 1e-3), 0, last)
        ends = np.clip(np.ceil(corners.max(axis=0) - 1e-3), starts, last)
        return tuple(slice(int(a), int(b) + 1) for a, b in zip(starts, ends, strict=True))

    def box_of(self, mask: Array, margin_mm: float = 0.0) -> Box:
        """The smallest box that holds a non-empty mask and a margin."""
        sides = []
        for axis, margin in enumerate(np.ceil(margin_mm / self.spacing_mm - 1e-3).astype(int)):
            filled = np.flatnonzero(mask.any(axis=tuple({0, 1, 2} - {axis})))
            end = min(filled[-1] + 1 + margin, self.shape[axis])
            sides.append(slice(int(max(filled[0] - margin, 0)), int(end)))
        return tuple(sides)

    def bounds_of(self, mask: Array, margin_mm: float = 0.0) -> tuple[Array, Array]:
        """The low and high LPS corners of `box_of`."""
        return self.crop(self.box_of(mask, margin_mm)).bounds_mm

    def moved(self, shape: tuple[int, ...], affine: Array) -> "Grid":
        """Another grid in the same frame of reference."""
        return replace(self, shape=shape, affine=affine)

    def crop(self, box: Box) -> "Grid":
        affine = self.affine.copy()
        affine[:3, 3] = self.to_patient([side.start for side in box])
        return self.moved(tuple(side.stop - side.start for side in box), affine)


@dataclass(frozen=True, eq=False)
class Volume:
    """A 3D array on its grid."""

    array: Array
    grid: Grid

    def __post_init__(self) -> None:
        if self.array.shape != self.grid.shape:
            raise ValueError(f"expected the shape {self.grid.shape}, got {self.array.shape}")

    def with_array(self, array: Array) -> "Volume":
        return Volume(array, self.grid)

    def crop(self, box: Box) -> "Volume":
        return Volume(self.array[box], self.grid.crop(box))

    def reoriented_like(self, grid: Grid) -> "Volume":
        """The same voxels, with axes swapped and flipped to run most nearly as the grid's do."""
        own, wanted = (g.affine[:3, :3] / g.spacing_mm for g in (self.grid, grid))
        alignment = wanted.T @ own
        orders = ((0, 1, 2), (0, 2, 1), (1, 0, 2), (1, 2, 0), (2, 0, 1), (2, 1, 0))
        order = max(orders, key=lambda axes: float(np.abs(alignment[range(3), axes]).sum()))
        array = self.array.transpose(order)
        affine = self.grid.affine[:, [*order, 3]]
        for axis in np.flatnonzero(alignment[range(3), order] < 0):
            array = np.flip(array, int(axis))
            affine[:3, 3] += affine[:3, axis] * (array.shape[axis] - 1)
            affine[:3, axis] *= -1
        return Volume(array, self.grid.moved(array.shape, affine))

    def upright(self) -> "Volume":
        """The same voxels, with axes that run towards the head, the back and the left."""
        return self.reoriented_like(Grid.axial(np.zeros(3), np.ones(3), 1.0))
