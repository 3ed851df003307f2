"""The Anatomy CNN, which labels the whole scan, and the clean-up of its output."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from photopeak.anatomy.inputs import organ_input
from photopeak.anatomy.labels import Organ, is_lung
from photopeak.anatomy.segmentation import segment_organs
from photopeak.anatomy.structures import (
    LOBES,
    LUNGS,
    PARTS,
    SPINE,
    Structure,
    is_among,
    structures_by_number,
    undivided,
)
from photopeak.imaging import Array, Grid, Volume, body_mask, components, resample_labels
from photopeak.models import Models, Network

ANATOMY_CHANNELS = 4
_HALF_WIDTH_MM = 150.0
_FAT_HU = (-200, -30)
_SMALLEST_PIECE, _LEAST_AGREEMENT = 0.1, 0.4
# What is whole in life, and the volume in mL under which a piece of it is a speck.
_SPECK_ML = {
    Structure.HEART: 20,
    Structure.LIVER: 20,
    Structure.SPLEEN: 3,
    Structure.KIDNEYS: 3,
    Structure.STOMACH: 3,
    Structure.BLADDER: 5,
    Structure.BRAIN: 10,
    Structure.PANCREAS: 2,
    Structure.PULMONARY_ARTERY: 2,
    Structure.AIRWAY: 1,
    Structure.THYROID: 0.5,
    Structure.SALIVARY_GLANDS: 1,
}
_LUNG_SPECK_ML = 20
_WIDEST_HOLE_VOXELS = 6


def label_anatomy(ct: Volume, models: Models) -> Volume:
    """`Structure` labels on the grid of a CT from `working_ct`, by both networks."""
    organs = segment_organs(ct, models.load("organs").network)
    return segment_anatomy(ct, models.load("anatomy").network, organs)


def segment_anatomy(ct: Volume, network: Network, organs: Volume | None = None) -> Volume:
    """`Structure` labels on the grid of a CT from `working_ct`.

    Given the Organ CNN's labels on that grid, the lungs are exactly those, divided into lobes,
    and its other organs are preferred too. Without them, the lungs often leave out a solid nodule.
    """
    return OwnStructures.of(ct, network).completed(organs)


@dataclass(frozen=True, eq=False)
class OwnStructures:
    """What the Anatomy CNN finds by itself, which need not wait for the Organ CNN."""

    ct: Volume
    body: Array
    labels: Array

    @classmethod
    def of(cls, ct: Volume, network: Network) -> Self:
        body = body_mask(ct.array)
        channels = anatomy_input(ct.array, body_offsets_mm(body, ct.grid))
        labels = network(channels)[0].astype(np.uint8)
        drop_stray_pieces(labels, ct.grid)
        _close_spine(labels, ct.grid)
        return cls(ct, body, labels)

    def completed(self, organs: Volume | None) -> Volume:
        labels = self.labels.copy()
        if organs is not None:
            take_lungs(labels, organs.array)
            _take_solid_organs(labels, organs.array)
        return self.ct.with_array(_with_soft_tissues(labels, self.ct.array, self.body))


def given_anatomy(labels: Volume, numbering: str, ct: Volume) -> Volume:
    """`Structure` labels on the grid of a CT from `working_ct`, from a user's own label map.

    `numbering` is the name that `read_organs` found for it.
    """
    numbers = resample_labels(labels, ct.grid)
    structures = structures_by_number(ct.with_array(numbers.array.astype(np.uint8)), numbering)
    return ct.with_array(_with_soft_tissues(structures.array, ct.array, body_mask(ct.array)))


def anatomy_input(hu: Array, offsets_mm: tuple[Array, Array]) -> Array:
    """The Organ CNN's two windows, and how far left of and behind the body's axis each voxel is."""
    places = [np.broadcast_to(offset / _HALF_WIDTH_MM, hu.shape) for offset in offsets_mm]
    return np.concatenate([organ_input(hu), places], dtype=np.float32)


def body_offsets_mm(body: Array, grid: Grid) -> tuple[Array, Array]:
    """The x and y of every voxel of an axial grid, from the middle of the body."""
    x, y, _ = grid.coordinates_mm()
    thickness = body.sum(axis=0, keepdims=True) + 1e-6
    middle_x, middle_y = ((axis * thickness).sum() / thickness.sum() for axis in (x, y))
    return x - middle_x, y - middle_y


def drop_stray_pieces(labels: Array, grid: Grid) -> None:
    """Clear the specks of an organ that lie apart from it, and give a lobe's to the next lobe."""
    boxes = ndimage.find_objects(labels, len(Structure))
    for structure, speck_ml in _SPECK_ML.items():
        if box := boxes[structure - 1]:
            mask = labels[box] == structure
            labels[box][_strays(mask, speck_ml / grid.voxel_ml)] = Structure.NONE
    lungs = is_among(labels, LUNGS)
    if not lungs.any():
        return
    box = grid.box_of(lungs)
    labels, lungs = labels[box], lungs[box]
    gas = _strays(lungs, _LUNG_SPECK_ML / grid.voxel_ml)
    labels[gas] = Structure.NONE
    sure = labels * lungs
    boxes = ndimage.find_objects(labels, len(Structure))
    for lobe in LOBES:
        if own := boxes[lobe - 1]:
            sure[own][_strays(labels[own] == lobe, 0)] = Structure.NONE
    _fill_from_nearest(labels, lungs & ~gas, sure)


def _close_spine(labels: Array, grid: Grid) -> None:
    """The network leaves a hole where a tumour has eaten the bone. Discs are filled too."""
    spine = is_among(labels, SPINE)
    if not spine.any():
        return
    box = grid.box_of(spine)
    labels, regions = labels[box], labels[box] * spine[box]
    lengthwise = ndimage.grey_closing(regions, (_WIDEST_HOLE_VOXELS + 1, 1, 1), mode="constant")
    crosswise = ndimage.grey_closing(regions, (1, 1, _WIDEST_HOLE_VOXELS + 1), mode="constant")
    holes = (labels == Structure.NONE) & (crosswise > 0)
    labels[holes] = lengthwise[holes]


def _strays(mask: Array, fewest_voxels: float) -> Array:
    pieces, sizes = components(mask)
    is_stray = sizes < max(_SMALLEST_PIECE * sizes.max(), fewest_voxels)
    return np.asarray(mask & is_stray.take(pieces))


def _fill_from_nearest(labels: Array, wanted: Array, sure: Array) -> None:
    missing = wanted & (sure == Structure.NONE)
    if missing.any() and sure.any():
        nearest = ndimage.distance_transform_edt(
            sure == Structure.NONE, return_distances=False, return_indices=True
        )
        labels[missing] = sure[tuple(nearest[:, missing])]


def take_lungs(labels: Array, organs: Array) -> None:
    """Make the lungs those of an `Organ` map, with each voxel in the nearest lobe of its side."""
    own = labels.copy()
    labels[is_among(labels, LUNGS) & ~is_lung(organs)] = Structure.NONE
    sides = (Structure.RIGHT_LUNG, Structure.LEFT_LUNG)
    for side, box in zip(sides, ndimage.find_objects(organs, len(sides)), strict=True):
        if box:
            lung, lobes = organs[box] == side, own[box] * is_among(own[box], PARTS[side])
            labels[box][lung] = np.where(lobes, lobes, side)[lung]
            _fill_from_nearest(labels[box], lung, lobes)


def _take_solid_organs(labels: Array, organs: Array) -> None:
    """Use an `Organ` map's outlines, which are finer, on the slices where it has them.

    It knows no other structure, so those stay. Its heart runs into the hila, so both must agree.
    """
    wholes = undivided(labels)
    is_free = wholes < len(Organ)
    for organ in (Organ.HEART, Organ.AORTA, Organ.LIVER, Organ.VERTEBRAE):
        theirs, ours = organs == organ, wholes == organ
        areas = [mask.sum(axis=(1, 2), keepdims=True) for mask in (theirs, ours)]
        labels[ours & ~theirs & (areas[0] > _LEAST_AGREEMENT * areas[1]) & (organs == 0)] = 0
        if organ != Organ.HEART:
            # Each slice's new vertebra takes the region of the spine that is there.
            regions = (labels * ours).max(axis=(1, 2), keepdims=True).clip(organ.value)
            np.copyto(labels, regions, where=theirs & is_free & ~ours)


def _with_soft_tissues(labels: Array, hu: Array, body: Array) -> Array:
    unnamed = body & (labels == Structure.NONE) & (hu > _FAT_HU[0])
    labels[unnamed] = np.where(hu[unnamed] < _FAT_HU[1], Structure.FAT, Structure.SOFT_TISSUE)
    return labels
