"""A body as points on the surfaces of its structures, and the nearest points of two bodies."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import ndimage

from photopeak.anatomy import Structure, undivided
from photopeak.imaging import (
    Array,
    Grid,
    Volume,
    filled_by_slice,
    largest_component,
    resample,
    resample_labels,
)

SKIN = Structure.SOFT_TISSUE
"""Among surfaces, this label is the whole body's."""
SLICE_MM = 4.0

_S = Structure
_CELL_VOXELS, _SKIN_CELL_VOXELS = 3, 6
_FEWEST_FACES, _FLAT = 3, 0.4
_NORMAL_MM = 12.0
"""In matching, a surface that faces 60° another way is as far off as one at this distance."""
_PET_MM = 8.0
_PET_SKIN, _PET_COLD, _PET_WARM = 0.3, 0.75, 1.9
"""Shares of the median uptake in the body."""


@dataclass(frozen=True, eq=False)
class Surfaces:
    """About one point to the square centimetre, in LPS mm, in the order of their labels."""

    labels: Array
    points_mm: Array
    normals: Array
    """Outwards, and of length 1; or 0 within something too slender to have sides, as a rib."""
    areas_mm2: Array
    """Each label's cross-section, indexed [slice, label], in slices of `SLICE_MM` from the feet."""
    span_mm: tuple[float, float]
    """The lowest and highest z that was scanned."""

    def __len__(self) -> int:
        return len(self.labels)

    def where(self, kept: Array | slice) -> Self:
        return replace(
            self,
            labels=self.labels[kept],
            points_mm=self.points_mm[kept],
            normals=self.normals[kept],
        )

    def of(self, labels: Iterable[int]) -> Self:
        return self.where(np.isin(self.labels, list(labels)))

    def spans(self, points_mm: Array, margin_mm: float = SLICE_MM) -> Array:
        """Whether each point is among the slices, and this far from their ends."""
        low, high = self.span_mm
        return np.asarray(np.abs(points_mm[:, 2] - (low + high) / 2) < (high - low) / 2 - margin_mm)

    @property
    def heights_mm(self) -> Array:
        """The z of each row of `areas_mm2`."""
        return self.span_mm[0] + SLICE_MM * (np.arange(len(self.areas_mm2)) + 0.5)


_NOTHING = Surfaces(
    np.zeros(0, int), np.zeros((0, 3)), np.zeros((0, 3)), np.zeros((1, len(_S))), (0, 0)
)


@dataclass(frozen=True, eq=False)
class BodyShape:
    """What registration and the same-patient check see of a study. It keeps what it works out."""

    organs: Volume | None
    """`Structure` labels, as `Analysis.organs`; None where there is no CT."""
    pet: Volume | None = None
    """Used only where one of the two studies has no labels."""
    lesions: Volume | None = None
    """On the PET's grid, and not 0 in what must not guide a registration of the PETs."""

    @cached_property
    def on_ct(self) -> Surfaces:
        if self.organs is None or not self.organs.array.any():
            return _NOTHING
        grid = Grid.axial(*self.organs.grid.bounds_mm, SLICE_MM)
        labels = undivided(resample_labels(self.organs, grid).array)
        # Label maps differ in where they part these.
        labels[labels == _S.PULMONARY_ARTERY] = _S.HEART
        return _surfaces(Volume(labels, grid))

    @cached_property
    def on_pet(self) -> Surfaces:
        if self.pet is None or not (self.pet.array > 0).any():
            return _NOTHING
        return _surfaces(_levels_of_uptake(self.pet, self.lesions))


def nearest(these: Surfaces, those: Surfaces) -> Array:
    """For each of these points, the index of the nearest of those with its label; -1 if none."""
    found = np.full(len(these), -1)
    if not len(found) or not len(those):
        return found
    centre = those.points_mm.mean(axis=0)
    ours, theirs = (
        np.column_stack(
            [one.points_mm - centre, _NORMAL_MM * one.normals, np.ones(len(one))]
        ).astype(np.float32)
        for one in (these, those)
    )
    # So the product is greatest where the distance is least. For so few points it beats a tree.
    theirs[:, -1] = -0.5 * (theirs[:, :-1] ** 2).sum(axis=1)
    starts, others = (np.searchsorted(one.labels, np.arange(len(_S) + 1)) for one in (these, those))
    for label in np.flatnonzero(np.diff(starts) * np.diff(others)):
        own, other = slice(*starts[label : label + 2]), slice(*others[label : label + 2])
        found[own] = other.start + (ours[own] @ theirs[other].T).argmax(axis=1)
    return found


def _surfaces(structures: Volume) -> Surfaces:
    labels, grid = structures.array, structures.grid
    areas = np.stack([np.bincount(plane.ravel(), minlength=len(_S)) for plane in labels])
    is_unnamed = (labels == _S.SOFT_TISSUE) | (labels == _S.FAT)
    areas[:, SKIN] = areas[:, 1:].sum(axis=1) * is_unnamed.any()
    areas[:, [_S.NONE, _S.FAT]] = 0
    parts = [_patches(labels * ~is_unnamed, _CELL_VOXELS)]
    if is_unnamed.any():
        parts.append(_patches(filled_by_slice(labels > 0) * np.uint8(SKIN), _SKIN_CELL_VOXELS))
    owners, indices, normals = map(np.concatenate, zip(*parts, strict=True))
    low, high = grid.bounds_mm
    step_mm = float(grid.spacing_mm[0])
    return Surfaces(
        owners,
        grid.to_patient(indices),
        normals[:, ::-1],
        np.repeat(areas * step_mm**2, round(step_mm / SLICE_MM), axis=0),
        (float(low[2]), float(high[2])),
    ).where(np.argsort(owners, kind="stable"))


def _patches(labels: Array, cell: int) -> tuple[Array, Array, Array]:
    """The label, mean index and normal of each structure's voxel faces in each cubic cell."""
    owners, places, normals = [], [], []
    for axis, step in enumerate(np.eye(3, dtype=np.float32)):
        before, after = (
            labels[(slice(None),) * axis + (part,)] for part in (slice(-1), slice(1, None))
        )
        faces = np.unravel_index(np.flatnonzero(before != after), before.shape)
        sides, middles = (before[faces], after[faces]), np.stack(faces, axis=1) + step / 2
        # Where the lungs touch, the line between them is a guess.
        is_real = (np.minimum(*sides) != _S.RIGHT_LUNG) | (np.maximum(*sides) != _S.LEFT_LUNG)
        for side, outwards in zip(sides, (step, -step), strict=True):
            kept = is_real & (side > 0)
            owners.append(side[kept])
            places.append(middles[kept])
            normals.append(np.broadcast_to(outwards, places[-1].shape))
    owner, place, normal = map(np.concatenate, (owners, places, normals))
    keys = np.ravel_multi_index((owner, *(place.T / cell).astype(int)), (len(_S), *labels.shape))
    _, first, patch, counts = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    centre, facing = (
        np.stack([np.bincount(patch, column) for column in values.T], axis=1) / counts[:, None]
        for values in (place, normal)
    )
    length = np.linalg.norm(facing, axis=1, keepdims=True)
    facing *= (length > _FLAT) / np.maximum(length, _FLAT)
    kept = counts >= _FEWEST_FACES
    return owner[first][kept], centre[kept], facing[kept]


def _levels_of_uptake(pet: Volume, lesions: Volume | None) -> Volume:
    """The body, with what is broad and cold labelled as lung, and broad and warm as liver."""
    grid = Grid.axial(*pet.grid.bounds_mm, _PET_MM)
    uptake = resample(pet, grid).array
    # Most of the activity is in ordinary tissue, and most of the voxels are in air.
    level = np.median(uptake[uptake > 0.5 * np.mean(np.minimum(uptake, np.quantile(uptake, 0.95)))])
    body = filled_by_slice(largest_component(uptake > _PET_SKIN * level))
    if lesions is not None:
        marked = resample(lesions.with_array(lesions.array > 0), grid).array > 0
        uptake[ndimage.maximum_filter(marked, 3)] = level
    labels = body * np.uint8(SKIN)
    for label, mask in (
        (_S.RIGHT_LUNG, uptake < _PET_COLD * level),
        (_S.LIVER, uptake > _PET_WARM * level),
    ):
        labels[ndimage.grey_opening(mask & body, 4)] = label
    return Volume(labels, grid)
