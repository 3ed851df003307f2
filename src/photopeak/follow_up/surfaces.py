"""A body as points on the surfaces of its structures, and the nearest points of two bodies."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import ndimage

from photopeak.anatomy import Structure, is_lung, organs_on, undivided
from photopeak.follow_up.transform import moved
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
_CELL_MM, _COARSE_MM, _SKIN_CELL_VOXELS = 12, 8, 3
_FEWEST_FACES, _FLAT = 3, 0.4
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
    """Each organ's cross-section, indexed [slice, label], in slices of `SLICE_MM` from the feet."""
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

    def shifted(self, shifts_mm: Array) -> Self:
        """With its points moved a little, and its slices as they were."""
        return replace(self, points_mm=self.points_mm + shifts_mm)

    def placed(self, rigid: Array) -> Self:
        """After a rigid move."""
        ends = np.array([[*self.centre_mm[:2], z] for z in self.span_mm])
        low, high = moved(rigid, ends)[:, 2]
        points, normals = moved(rigid, self.points_mm), self.normals @ rigid[:3, :3].T
        return replace(self, points_mm=points, normals=normals, span_mm=(low, high))

    def spans(self, points_mm: Array) -> Array:
        """Whether each point is among the slices, the first and last apart."""
        low, high = self.span_mm
        return np.asarray((points_mm[:, 2] > low + SLICE_MM) & (points_mm[:, 2] < high - SLICE_MM))

    @property
    def centre_mm(self) -> Array:
        return np.asarray(np.ones(len(self)) @ self.points_mm / max(len(self), 1))

    @property
    def is_lung_base(self) -> Array:
        return np.asarray(is_lung(self.labels) & (self.normals[:, 2] <= -0.2))


_NOTHING = Surfaces(
    np.zeros(0, int), np.zeros((0, 3)), np.zeros((0, 3)), np.zeros((1, len(_S))), (0, 0)
)


@dataclass(frozen=True, eq=False)
class BodyShape:
    """What registration and the same-patient check see of a study. It keeps what it works out."""

    organs: Volume | None
    """`Structure` labels, as `Analysis.organs`; None where there is no CT."""
    pet: Volume | None = None
    """Used only where one of the two studies has no organs."""
    lesions: Volume | None = None
    """On the PET's grid, and not 0 in what must not guide a registration of the PETs."""

    @cached_property
    def on_ct(self) -> Surfaces:
        if self.organs is None or not self.organs.array.any():
            return _NOTHING
        grid = Grid.axial(*self.organs.grid.bounds_mm, SLICE_MM)
        if np.allclose(self.organs.grid.spacing_mm, SLICE_MM, atol=0.01):
            labels = undivided(resample_labels(self.organs, grid).array)
        else:  # The nearest voxels would make steps, which would pass for shape.
            labels = organs_on(self.organs, grid).array
        # Label maps differ in where they part these.
        labels[labels == _S.PULMONARY_ARTERY] = _S.HEART
        structures = Volume(labels, grid)
        if (labels == _S.VERTEBRAE).any():
            # A map with bones has some in every slice. On a PET's grid it may outrun its CT.
            slices, *_ = grid.box_of(labels > 0)
            structures = structures.crop((slices, *(slice(0, size) for size in grid.shape[1:])))
        return _surfaces(structures)

    @cached_property
    def on_pet(self) -> Surfaces:
        if self.pet is None or not (self.pet.array > 0).any():
            return _NOTHING
        levels = _levels_of_uptake(self.pet, self.lesions)
        surfaces = _surfaces(levels)
        # With so few structures, the body's own width must help to find the level.
        widths = np.count_nonzero(levels.array, axis=(1, 2)) * _COARSE_MM**2
        surfaces.areas_mm2[:, SKIN] = widths.repeat(len(surfaces.areas_mm2) // len(widths))
        return surfaces


def _surfaces(structures: Volume) -> Surfaces:
    labels, grid = structures.array, structures.grid
    step_mm, (low, high) = float(grid.spacing_mm[0]), grid.bounds_mm
    is_unnamed = (labels == _S.SOFT_TISSUE) | (labels == _S.FAT)
    named = labels * ~is_unnamed
    parts = [_patches(named, round(_CELL_MM / step_mm))]
    if is_unnamed.any():
        stride = round(_COARSE_MM / step_mm)
        body = filled_by_slice(labels[::stride, ::stride, ::stride] > 0)
        owners, indices, normals = _patches(body * np.uint8(SKIN), _SKIN_CELL_VOXELS)
        parts.append((owners, indices * stride, normals))
    owners, indices, normals = map(np.concatenate, zip(*parts, strict=True))
    counts = np.stack([np.bincount(plane[plane > 0], minlength=len(_S)) for plane in named])
    areas = np.repeat(counts * step_mm**2, round(step_mm / SLICE_MM), axis=0)
    span = (float(low[2]), float(high[2]))
    surfaces = Surfaces(owners, grid.to_patient(indices), normals[:, ::-1], areas, span)
    return surfaces.where(np.argsort(owners, kind="stable"))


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
    grid = Grid.axial(*pet.grid.bounds_mm, _COARSE_MM)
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
