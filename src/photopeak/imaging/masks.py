"""Small operations on 3D masks."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from photopeak.imaging.geometry import Array, Grid

ALL_NEIGHBOURS = np.ones((3, 3, 3), bool)
_NEIGHBOURS = (slice(None, -2), slice(2, None))


def components(mask: Array) -> tuple[Array, Array]:
    """Connected components, corners counting as contact, and each one's voxel count (0 for 0)."""
    labels, _ = ndimage.label(mask, ALL_NEIGHBOURS)
    return labels, np.bincount(labels[mask], minlength=1)


def largest_component(mask: Array) -> Array:
    labels, sizes = components(mask)
    return np.asarray((labels == sizes.argmax()) & mask)


def distance_mm(mask: Array, grid: Grid) -> Array:
    """Each voxel's distance to the mask: 0 inside, and infinite if the mask is empty."""
    if not mask.any():
        return np.full(mask.shape, np.inf, np.float32)
    return np.asarray(ndimage.distance_transform_edt(~mask, grid.spacing_mm), np.float32)


def grown(mask: Array, grid: Grid, by_mm: float) -> Array:
    result = np.zeros_like(mask)
    if mask.any():
        box = grid.box_of(mask, by_mm)
        result[box] = distance_mm(mask[box], grid) <= by_mm + 1e-3
    return result


def widened(mask: Array, voxels: Sequence[int], join: np.ufunc = np.logical_or) -> Array:
    """By so many voxels each way along each axis; eroded with `logical_and`.

    SciPy's filters give the same, ten times as slowly.
    """
    for axis, count in enumerate(voxels):
        for _ in range(count):
            padded = np.pad(mask, [(1, 1) if own == axis else (0, 0) for own in range(3)])
            before, after = (padded[(slice(None),) * axis + (side,)] for side in _NEIGHBOURS)
            mask = join(join(before, after), mask)
    return mask


def filled_by_slice(mask: Array) -> Array:
    """With the holes of each slice filled."""
    in_plane = np.zeros((3, 3, 3), bool)
    in_plane[1] = ndimage.generate_binary_structure(2, 1)
    gaps, count = ndimage.label(~mask, in_plane)
    is_open = np.zeros(count + 1, bool)
    is_open[gaps[:, [0, -1]]] = is_open[gaps[:, :, [0, -1]]] = True
    return np.asarray(mask | ~is_open[gaps])


def body_mask(hu: Array) -> Array:
    """The patient on an upright CT, with lungs and gas and without the couch."""
    solid = widened(widened(hu > -400, (0, 1, 1), np.logical_and), (0, 1, 1))
    if not solid.any():
        return solid
    box = Grid(hu.shape, np.eye(4)).box_of(solid)
    solid[box] = filled_by_slice(largest_component(solid[box]))
    return solid


def centroid_mm(mask: Array, grid: Grid) -> Array:
    return grid.to_patient(np.argwhere(mask).mean(axis=0))
