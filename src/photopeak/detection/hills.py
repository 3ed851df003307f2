"""Every local maximum of an image, with the voxels that climb to it."""

from itertools import product

import numpy as np

from photopeak.imaging import Array

_STEPS = np.array([step for step in product((-1, 0, 1), repeat=3) if any(step)])


def find_hills(values: Array, is_high: Array, saddle: float, zones: Array) -> tuple[Array, Array]:
    """A map of the hills within a mask, numbered from 1 by falling height, and their peaks.

    A maximum is part of a higher one in the same zone if the pass between them reaches the share
    `saddle` of its height.
    """
    padded = np.full(np.add(values.shape, 2), -np.inf, np.float32)
    np.copyto(padded[1:-1, 1:-1, 1:-1], values, where=is_high)
    heights, strides = padded.ravel(), np.array(padded.strides) // padded.itemsize
    over = np.flatnonzero(heights > -np.inf)
    if not over.size:
        return np.zeros(values.shape, np.int32), np.zeros((0, 3), int)
    tops, basins = _basins(heights, over, strides)
    peaks = np.column_stack(np.unravel_index(tops, padded.shape)) - 1
    needed = saddle * heights[tops]
    owners = _merged(needed, zones[*peaks.T], _passes(heights, basins, over, strides, needed))
    kept, numbers = np.unique(owners, return_inverse=True)
    basins[over] = numbers[basins[over] - 1] + 1
    return basins.reshape(padded.shape)[1:-1, 1:-1, 1:-1], peaks[kept]


def _basins(heights: Array, over: Array, strides: Array) -> tuple[Array, Array]:
    """The maxima from the highest down, and each voxel's maximum, counted from 1."""
    own = heights[over]
    steepest, onward = np.zeros_like(own), np.zeros(len(over), np.int32)
    for step, length in zip(_STEPS @ strides, np.linalg.norm(_STEPS, axis=1).tolist(), strict=True):
        # The nudge tilts a plateau, so that its voxels are not each a maximum.
        slope = (heights.take(over + step) - own) / length + (1e-20 if step > 0 else 0)
        onward += (slope > steepest) * (np.int32(step) - onward)
        np.maximum(steepest, slope, out=steepest)
    basins = np.zeros(len(heights), np.int32)
    basins[over] = np.arange(len(over))
    ends = basins[over + onward]
    while not np.array_equal(further := ends[ends], ends):
        ends = further
    tops = over[onward == 0]
    tops = tops[np.argsort(-heights[tops], kind="stable")]
    basins[tops] = np.arange(1, len(tops) + 1)
    basins[over] = basins[over[ends]]
    return tops, basins


def _passes(
    heights: Array, basins: Array, over: Array, strides: Array, needed: Array
) -> list[tuple[float, int, int]]:
    """Each two basins' highest pass, if it is what the lower needs, from the highest down."""
    own = basins[over]
    sides = [over[basins[over + stride] != own] for stride in strides]
    here, there = np.concatenate(sides), np.concatenate(list(map(np.add, sides, strides)))
    levels, ends = np.minimum(heights[here], heights[there]), (basins[here], basins[there])
    pairs = np.array([np.minimum(*ends), np.maximum(*ends)], np.int64) - 1
    is_high = levels >= needed[pairs[1]]
    levels, pairs = levels[is_high], pairs[:, is_high]
    order = np.argsort(-levels, kind="stable")
    pairs = pairs[:, order]
    firsts = np.sort(np.unique(pairs[0] * len(heights) + pairs[1], return_index=True)[1])
    return list(zip(levels[order[firsts]].tolist(), *pairs[:, firsts].tolist(), strict=True))


def _merged(needed: Array, zones: Array, passes: list[tuple[float, int, int]]) -> list[int]:
    """Each basin's highest basin of the same hill."""
    owners, least, zone = list(range(len(needed))), needed.tolist(), zones.tolist()

    def owner(basin: int) -> int:
        while owners[basin] != basin:
            owners[basin] = owners[owners[basin]]
            basin = owners[basin]
        return basin

    for level, *pair in passes:
        higher, lower = sorted(map(owner, pair))
        if level >= least[lower] and zone[higher] == zone[lower]:
            owners[lower] = higher
    return [owner(basin) for basin in range(len(owners))]
