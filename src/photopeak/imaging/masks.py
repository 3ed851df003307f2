"""Small operations on 3D masks."""

import numpy as np
from scipy import ndimage

from photopeak.imaging.geometry import Array, Grid

ALL_NEIGHBOURS = np.ones((3, 3, 3), bool)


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
    solid = ndimage.binary_opening(hu > -400, np.ones((1, 3, 3), bool))
    return filled_by_slice(largest_component(solid))


def centroid_mm(mask: Array, grid: Grid) -> Array:
    return grid.to_patient(np.argwhere(mask).mean(axis=0))
