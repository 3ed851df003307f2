"""Which place in one study is which in the other."""

from collections.abc import Callable
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ConfigDict, Field, field_validator
from scipy import ndimage

from photopeak.errors import check_format
from photopeak.imaging import Array, Grid, Volume, apply_weights, axis_weights
from photopeak.records import Record

Basis = Literal["ct", "pet"]
Trust = Literal["good", "rough", "poor"]
_Matrix = tuple[tuple[float, float, float, float], ...]
_EXACT_EVERY_MM = 10.0
_INVERTED_WITHIN_MM, _MOST_STEPS, _DAMPING = 0.01, 60, 0.7


class Fit(Record):
    """How far a registration can be trusted."""

    basis: Basis
    """The labels of the CTs; or, where a study has none, the outlines of the PETs."""
    trust: Trust
    """If poor, much of the anatomy found no counterpart, and places may be centimetres out."""
    error_mm: float
    """The median gap that is left between the two studies' surfaces."""
    matched: float
    """The share of the surfaces, where both were scanned, that lie on their counterparts."""
    overlap_mm: float
    """The length of body that both studies show."""


class Registration(Record):
    """A smooth bend of the prior study, then a rigid move into the current one's coordinates.

    Points are LPS mm, in an array of any shape that ends in 3.
    """

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    format_version: int = 1
    fit: Fit
    rigid: _Matrix
    lattice_shape: tuple[int, ...]
    lattice_affine: _Matrix
    """Where the nodes lie in the prior study."""
    nodes: bytes = Field(repr=False)
    """Four volumes of 16-bit floats: each node's move in x, y and z, and its uncertainty."""

    @field_validator("format_version")
    @classmethod
    def _is_known(cls, version: int) -> int:
        check_format("The registration", version, 1)
        return version

    @classmethod
    def of(cls, rigid: Array, lattice: Grid, bend_mm: Array, doubt_mm: Array, fit: Fit) -> Self:
        return cls(
            fit=fit,
            rigid=rigid.tolist(),
            lattice_shape=lattice.shape,
            lattice_affine=lattice.affine.tolist(),
            nodes=np.array([*bend_mm, doubt_mm], "<f2").tobytes(),
        )

    @property
    def _lattice(self) -> Grid:
        return Grid(self.lattice_shape, np.array(self.lattice_affine))

    @property
    def _fields(self) -> Array:
        return np.frombuffer(self.nodes, "<f2").reshape(4, *self.lattice_shape).astype(np.float32)

    def to_current(self, prior_mm: ArrayLike) -> Array:
        points = np.asarray(prior_mm, float)
        return moved(
            np.array(self.rigid), points + sampled(self._fields[:3], self._lattice, points)
        )

    def to_prior(self, current_mm: ArrayLike) -> Array:
        bent = moved(np.linalg.inv(self.rigid), np.asarray(current_mm, float))
        targets = bent.reshape(-1, 3)
        points, unsettled = targets.copy(), np.arange(len(targets))
        bend, lattice = self._fields[:3], self._lattice
        for _ in range(_MOST_STEPS):
            own = points[unsettled]
            miss = targets[unsettled] - own - sampled(bend, lattice, own)
            points[unsettled] += _DAMPING * miss
            unsettled = unsettled[np.linalg.norm(miss, axis=1) > _INVERTED_WITHIN_MM]
            if not len(unsettled):
                break
        return points.reshape(bent.shape)

    def uncertainty_mm(self, prior_mm: ArrayLike) -> Array:
        """How far from the truth `to_current` may put each point: about 19 in 20 are nearer."""
        return sampled(self._fields[3:], self._lattice, np.asarray(prior_mm, float))[..., 0]

    def onto_prior(self, current: Volume, grid: Grid, fill: float = 0) -> Volume:
        """A volume of the current study on a grid of the prior, with `fill` beyond its reach.

        Floats are interpolated, and masks and integers take the nearest voxel's value.
        """
        return _pulled(current, grid, self.to_current, fill)


def moved(matrix: Array, points_mm: Array) -> Array:
    return np.asarray(points_mm @ matrix[:3, :3].T + matrix[:3, 3])


def sampled(fields: Array, lattice: Grid, points_mm: Array) -> Array:
    """Each field's value at the points, along a last axis. Past the lattice, its edge's."""
    indices = lattice.to_index(points_mm.reshape(-1, 3)).T
    values = [ndimage.map_coordinates(one, indices, order=1, mode="nearest") for one in fields]
    return np.stack(values, axis=-1).reshape(*points_mm.shape[:-1], len(fields))


def _pulled(volume: Volume, grid: Grid, to_source: Callable[[Array], Array], fill: float) -> Volume:
    """The map is smooth, so it is worked out at some voxels and interpolated between them."""
    steps = np.maximum(_EXACT_EVERY_MM // grid.spacing_mm, 1)
    knots = [
        np.arange(0, size - 1 + step, step) for size, step in zip(grid.shape, steps, strict=True)
    ]
    places = grid.to_patient(np.stack(np.meshgrid(*knots, indexing="ij"), axis=-1))
    weights = [
        axis_weights(np.arange(size) / step, len(along))
        for size, step, along in zip(grid.shape, steps, knots, strict=True)
    ]
    at_knots = np.moveaxis(volume.grid.to_index(to_source(places)), -1, 0)
    indices = [apply_weights(axis, weights) for axis in at_knots]
    if np.issubdtype(volume.array.dtype, np.floating):
        array = ndimage.map_coordinates(volume.array, indices, order=1, mode="nearest")
    else:
        voxels = [np.rint(axis).astype(np.int32) for axis in indices]
        array = volume.array.take(np.ravel_multi_index(voxels, volume.grid.shape, mode="clip"))
    for axis, size in zip(indices, volume.grid.shape, strict=True):
        array[np.abs(axis - (size - 1) / 2) > size / 2] = fill
    return Volume(array, grid)
