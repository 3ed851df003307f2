"""Moving a volume to another grid: linear when enlarging, averaged by area when shrinking."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from photopeak.errors import RefusalError
from photopeak.imaging.geometry import Array, Grid, Volume

_VOXELS_AT_ONCE = 500_000
_BAND_ROWS = 16
_ALIGNED_WITHIN_VOXELS = 0.02
_OBLIQUE_STEP = 0.6
"""Averaging over this share of a voxel, then interpolating, blurs as a whole voxel's mean does."""


def axis_weights(positions: Array, size: int, width: float = 1.0) -> Array:
    """The matrix that samples `size` voxels at these indices, each over `width` voxels."""
    half = max(width, 1.0) / 2
    centres = np.clip(positions, 0, size - 1)[:, None]
    reach = int(np.ceil(half)) + 1
    voxels = np.rint(centres).astype(int) + np.arange(-reach, reach + 1)
    offsets = voxels - centres
    overlap = np.clip(np.minimum(offsets + 0.5, half) - np.maximum(offsets - 0.5, -half), 0, None)
    overlap *= (voxels >= 0) & (voxels < size)
    weights = np.zeros((len(centres), size + 2 * reach), np.float32)
    np.put_along_axis(weights, voxels + reach, overlap / overlap.sum(axis=1, keepdims=True), axis=1)
    return weights[:, reach:-reach]


def apply_weights(array: Array, weights: Sequence[Array]) -> Array:
    """Multiply each axis by its matrix, without ever holding the whole input as floats."""
    used = [np.flatnonzero(matrix.any(axis=0)) for matrix in weights]
    box = tuple(slice(indices[0], indices[-1] + 1) for indices in used)
    slices, rows, columns = (matrix[:, side] for matrix, side in zip(weights, box, strict=True))
    array, row_bands, column_bands = array[box], _bands(rows), _bands(columns)
    planes = np.empty((len(array), len(rows), len(columns)), np.float32)
    at_once = max(_VOXELS_AT_ONCE // array[0].size, 1)
    for start in range(0, len(array), at_once):
        chunk = np.ascontiguousarray(array[start : start + at_once], np.float32)
        narrowed = np.empty((len(chunk), len(rows), chunk.shape[2]), np.float32)
        for outputs, inputs, block in row_bands:
            np.matmul(block, chunk[:, inputs], out=narrowed[:, outputs])
        lines = planes[start : start + at_once].reshape(-1, len(columns))
        for outputs, inputs, block in column_bands:
            np.matmul(narrowed.reshape(len(lines), -1)[:, inputs], block.T, out=lines[:, outputs])
    result = np.empty((len(slices), planes[0].size), np.float32)
    for outputs, inputs, block in _bands(slices):
        np.matmul(block, planes.reshape(len(planes), -1)[inputs], out=result[outputs])
    return result.reshape(-1, *planes.shape[1:])


def _bands(matrix: Array) -> list[tuple[slice, slice, Array]]:
    """Blocks along the diagonal. The rest is zeros, and multiplying those took most of the time."""
    bands, starts = [], range(0, len(matrix), _BAND_ROWS)
    is_used = matrix != 0
    firsts = np.minimum.reduceat(is_used.argmax(axis=1), starts).tolist()
    unused_ends = np.minimum.reduceat(is_used[:, ::-1].argmax(axis=1), starts).tolist()
    for start, first, unused in zip(starts, firsts, unused_ends, strict=True):
        outputs, inputs = slice(start, start + _BAND_ROWS), slice(first, matrix.shape[1] - unused)
        bands.append((outputs, inputs, np.ascontiguousarray(matrix[outputs, inputs], np.float32)))
    return bands


def resample(volume: Volume, grid: Grid, fill: float = 0.0) -> Volume:
    """Intensities on another grid, with `fill` where the volume does not reach."""
    volume, grid = volume.reoriented_like(grid), _in_frame_of(volume.grid, grid)
    positions = _aligned_positions(volume.grid, grid)
    if positions is None:
        (low, high), margin = grid.bounds_mm, volume.grid.spacing_mm.max()
        needed = volume.crop(volume.grid.box(low - margin, high + margin))
        return _resample_oblique(_shrunk(needed, _OBLIQUE_STEP * grid.spacing_mm), grid, fill, 1)
    widths = grid.spacing_mm / volume.grid.spacing_mm
    weights = list(map(axis_weights, positions, volume.grid.shape, widths))
    array = apply_weights(volume.array, weights)
    return Volume(_filled_outside(array, positions, volume.grid, fill), grid)


def resample_labels(volume: Volume, grid: Grid) -> Volume:
    """The nearest voxel's label on another grid, with 0 where the volume does not reach."""
    volume, grid = volume.reoriented_like(grid), _in_frame_of(volume.grid, grid)
    positions = _aligned_positions(volume.grid, grid)
    if positions is None:
        return _resample_oblique(volume, grid, 0, order=0)
    array = volume.array
    for axis in (2, 1, 0):
        # The nudge sends exact ties the same way whatever the rounding error.
        array = array.take(np.floor(positions[axis] + 0.501).astype(int), axis, mode="clip")
    return Volume(_filled_outside(array, positions, volume.grid, 0), grid)


def _in_frame_of(source: Grid, target: Grid) -> Grid:
    """The target, which takes the source's frame of reference if it has none."""
    if source.frame_of_reference in ("", target.frame_of_reference):
        return target
    if target.frame_of_reference:
        raise RefusalError(
            "Two images are in different frames of reference, by FrameOfReferenceUID (0020,0052), "
            "so the same coordinates are not the same place.",
            "Give images of one scan, or register one to the other first.",
            "conflict",
        )
    return replace(target, frame_of_reference=source.frame_of_reference)


def _aligned_positions(source: Grid, target: Grid) -> list[Array] | None:
    """The target's voxels as source indices along each axis, if the axes are parallel."""
    mapping = np.linalg.solve(source.affine, target.affine)
    steps = np.diag(mapping)[:3]
    drift = np.abs(mapping[:3, :3] - np.diag(steps)) @ target.shape
    if drift.max() > _ALIGNED_WITHIN_VOXELS:
        return None
    return [mapping[axis, 3] + steps[axis] * np.arange(target.shape[axis]) for axis in range(3)]


def _is_outside(positions: Array, size: int) -> Array:
    return np.asarray(np.abs(positions - (size - 1) / 2) > size / 2 + 1e-3)


def _filled_outside(array: Array, positions: list[Array], source: Grid, fill: float) -> Array:
    for axis in range(3):
        np.moveaxis(array, axis, 0)[_is_outside(positions[axis], source.shape[axis])] = fill
    return array


def _shrunk(volume: Volume, spacing_mm: Array) -> Volume:
    """Averaged along its own axes, so that sampling it at this spacing does not alias."""
    shape = np.array(volume.grid.shape)
    counts = np.minimum(np.ceil(shape * volume.grid.spacing_mm / spacing_mm), shape)
    if (counts == shape).all():
        return volume.with_array(volume.array.astype(np.float32))
    scaling = np.diag([*(shape / counts), 1.0])
    scaling[:3, 3] = (shape / counts - 1) / 2
    return resample(volume, Grid(tuple(map(int, counts)), volume.grid.affine @ scaling))


def _resample_oblique(volume: Volume, grid: Grid, fill: float, order: int) -> Volume:
    # Imported here because `photopeak suv` would spend a third of its time on it.
    from scipy import ndimage

    mapping = np.linalg.solve(volume.grid.affine, grid.affine)
    array = ndimage.affine_transform(
        volume.array, mapping, output_shape=grid.shape, order=order, mode="nearest"
    )
    for positions, size in zip(
        Grid(grid.shape, mapping).coordinates_mm(), volume.grid.shape, strict=True
    ):
        np.copyto(array, fill, casting="unsafe", where=_is_outside(positions, size))
    return Volume(array, grid)
