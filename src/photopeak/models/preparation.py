"""A scan as nnU-Net gives it to a network: cropped, normalised and resampled, a slab at a time."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import ndimage

from photopeak.imaging import Array, Box, Grid, apply_weights
from photopeak.models.imported_card import Channel, Interpolation, Part

_ANISOTROPY = 3
_SMALLEST_SCALE = 1e-8
_NEGLIGIBLE_WEIGHT = 1e-7


class Resizing:
    """From one shape to another, with the outer faces of the two arrays kept together."""

    def __init__(
        self,
        shapes: tuple[Sequence[int], Sequence[int]],
        spacings_mm: tuple[Array, Array],
        interpolation: Interpolation,
    ) -> None:
        self.sizes = shapes[0]
        self.coarse_axis = _coarse_axis(spacings_mm, interpolation.parts_coarse_axis)
        self.orders = [
            interpolation.coarse_order if axis == self.coarse_axis else interpolation.order
            for axis in range(3)
        ]
        self.positions = [
            old / new * (np.arange(new) + 0.5) - 0.5 for old, new in zip(*shapes, strict=True)
        ]

    def weights(self, axis: int) -> Array:
        """The matrix that resizes an axis. Splines are separable, so three of them do it all."""
        size = self.sizes[axis]
        places = np.meshgrid(self.positions[axis], np.arange(size), indexing="ij")
        matrix = ndimage.map_coordinates(
            np.eye(size), places, np.float32, self.orders[axis], mode="nearest"
        )
        return np.where(np.abs(matrix) < _NEGLIGIBLE_WEIGHT, 0, matrix)

    def neighbours(self, axis: int) -> tuple[Array, Array, Array]:
        """At order 0 or 1: the two old voxels that make each new one, and the second's share."""
        positions = np.clip(self.positions[axis], 0, self.sizes[axis] - 1)
        if self.orders[axis] == 0:
            positions = np.floor(positions + 0.5)
        below, above = np.floor(positions).astype(int), np.ceil(positions).astype(int)
        return below, above, (positions - below).astype(np.float32)


def _coarse_axis(spacings_mm: tuple[Array, Array], is_forced: bool | None) -> int | None:
    for spacing in spacings_mm:
        if is_forced or (is_forced is None and spacing.max() / spacing.min() > _ANISOTROPY):
            longest = np.flatnonzero(spacing == spacing.max())
            return int(longest[0]) if len(longest) == 1 else None
    return None


class PreparedScan:
    """A part's channels, from arrays on one grid that runs as the part's axes do."""

    def __init__(self, arrays: Sequence[Array], grid: Grid, part: Part) -> None:
        filled = arrays[0] != 0
        for array in arrays[1:]:
            filled |= array != 0
        self.box = grid.box_of(filled) if filled.any() else tuple(map(slice, (0,) * 3, grid.shape))
        self._arrays = [array[self.box] for array in arrays]
        # As a NIfTI header holds it, so that rounding cannot part two equal spacings.
        own_mm = grid.spacing_mm.astype(np.float32).astype(float)
        wanted_mm, own_shape = np.array(part.spacing_mm), self._arrays[0].shape
        self.shape = tuple(max(round(size), 1) for size in own_mm / wanted_mm * own_shape)
        self.forth = Resizing((own_shape, self.shape), (own_mm, wanted_mm), part.forth)
        self.back = Resizing((self.shape, own_shape), (wanted_mm, own_mm), part.back)
        self._weights = [self.forth.weights(axis) for axis in range(3)]
        self._normalisers = [
            _normaliser(array, channel, filled[self.box])
            for array, channel in zip(self._arrays, part.channels, strict=True)
        ]
        self._limits = [self._limits_of(normalised) for normalised in self._normalisers]

    def slab(self, slices: slice) -> Array:
        """These slices of every channel."""
        along, *across = self._weights
        used = self._used(0, slices)
        slab = np.empty((len(self._arrays), len(along[slices]), *self.shape[1:]), np.float32)
        for channel, normalised, limits in zip(slab, self._normalisers, self._limits, strict=True):
            resized = apply_weights(normalised((used,)), [along[slices, used], *across])
            np.clip(resized, *(limit[slices] for limit in limits), out=channel)
        return slab

    def highest(self, channel: int, box: Box) -> float:
        """The scan's own highest value behind a box of the prepared voxels."""
        used = tuple(self._used(axis, side) for axis, side in enumerate(box))
        return float(self._arrays[channel][used].max())

    def _used(self, axis: int, side: slice) -> slice:
        used = np.flatnonzero(self._weights[axis][side].any(axis=0))
        return slice(used[0], used[-1] + 1)

    def _limits_of(self, normalised: Callable[[Box], Array]) -> list[Array]:
        """A spline may not overshoot the scan's range, or its slice's if each is done apart."""
        axis = self.forth.coarse_axis or 0
        planes = (
            normalised((*[slice(None)] * axis, slice(index, index + 1)))
            for index in range(self.forth.sizes[axis])
        )
        lows, highs = np.array([(plane.min(), plane.max()) for plane in planes]).T
        if self.forth.coarse_axis is None:
            return [np.broadcast_to(limit, self.shape) for limit in (lows.min(), highs.max())]
        others = tuple({0, 1, 2} - {axis})
        return [
            np.broadcast_to(np.expand_dims(self._weights[axis] @ limit, others), self.shape)
            for limit in (lows, highs)
        ]


def _normaliser(array: Array, channel: Channel, filled: Array) -> Callable[[Box], Array]:
    """What gives a box of the array, normalised."""
    inside = ndimage.binary_fill_holes(filled) if channel.scaling == "masked z-score" else None
    offset, scale = channel.offset, channel.scale
    if channel.scaling == "0 to 1":
        offset, scale = float(array.min()), float(array.max()) - float(array.min())
    elif channel.scaling != "fixed":
        offset, scale = _mean_and_deviation(array, inside)

    def normalised(box: Box) -> Array:
        values = array[box].astype(np.float32)
        if channel.window:
            values.clip(*channel.window, out=values)
        values -= offset
        values /= max(scale, _SMALLEST_SCALE)
        return values if inside is None else np.multiply(values, inside[box], out=values)

    return normalised


def _mean_and_deviation(array: Array, inside: Array | None) -> tuple[float, float]:
    """Slice by slice, since a whole CT in 64-bit floats can take gigabytes."""
    count, total, squares = 0, 0.0, 0.0
    for index, plane in enumerate(array):
        values = (plane if inside is None else plane[inside[index]]).astype(float).ravel()
        count, total, squares = count + values.size, total + values.sum(), squares + values @ values
    mean = total / max(count, 1)
    return float(mean), float(max(squares / max(count, 1) - mean**2, 0) ** 0.5)
