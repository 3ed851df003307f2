"""The Organ CNN, and the clean-up of its output."""

import numpy as np
from scipy import ndimage

from photopeak.anatomy.inputs import organ_input
from photopeak.anatomy.labels import Organ, is_lung
from photopeak.anatomy.structures import UNNAMED, is_among, undivided
from photopeak.imaging import (
    Array,
    Grid,
    Volume,
    components,
    filled_by_slice,
    grown,
    resample,
    widened,
)
from photopeak.models import Network

# Breathing steps, a large tumour or the edge of the scan can cut an organ in two.
_SMALLEST_PIECE = 0.1
_SOLID_HU, _FLUID_HU, _SURE = -300, 15, 0.8
_LUNG_MARGIN_MM, _NEAR_OTHER_LUNG_MM = 12, 20
_VOXELS_AT_ONCE, _LEAST_SHARE = 4_000_000, 0.45
_LUNGS = (Organ.RIGHT_LUNG, Organ.LEFT_LUNG)


def segment_organs(ct: Volume, network: Network) -> Volume:
    """Organ labels on the grid of a CT from `working_ct`."""
    probabilities = network(organ_input(ct.array))
    labels, (right, left) = _most_probable(probabilities), (probabilities[n] for n in _LUNGS)
    lungs = right + left > 0.5
    labels[lungs] = np.where(right[lungs] > left[lungs], *_LUNGS)
    if is_lung(labels).any():
        box = ct.grid.box_of(is_lung(labels), _LUNG_MARGIN_MM)
        _restore_domes(labels[box], probabilities[:, *box], ct.array[box])
        _tidy_lungs(labels[box], ct.grid.crop(box))
    by_lungs, boxes = widened(is_lung(labels), (4, 4, 4)), ndimage.find_objects(labels, Organ.LIVER)
    for organ in (Organ.HEART, Organ.LIVER):
        # Both touch the lungs, which a large mass in the abdomen does not.
        if own := boxes[organ - 1]:
            mask = labels[own] == organ
            pieces, sizes = components(mask)
            contact = np.bincount(pieces[mask & by_lungs[own]], minlength=len(sizes))
            main = (contact if contact.any() else sizes).argmax()
            labels[own][mask & (pieces != main)] = Organ.NONE
    for organ in (Organ.AORTA, Organ.VERTEBRAE):
        if (mask := labels == organ).any():
            own = ct.grid.box_of(mask, 4)
            joined = grown(mask[own], ct.grid.crop(own), 4)
            labels[own][mask[own] & ~_main_pieces(joined)] = Organ.NONE
    return ct.with_array(labels)


def organs_on(organs: Volume, grid: Grid) -> Volume:
    """The labels of `organs.nii.gz` on another grid, with smooth edges in place of steps."""
    named = undivided(organs.array)
    named[is_among(named, UNNAMED)] = Organ.NONE
    whole, masks = grid.blank(np.uint8), {}
    for organ, own in enumerate(ndimage.find_objects(named), 1):
        if own:
            bounds = organs.grid.crop(own).bounds_mm
            near = organs.with_array(named).crop(organs.grid.box(*bounds))
            masks[organ] = near.with_array(near.array == organ), grid.box(*bounds)
    step = max(_VOXELS_AT_ONCE // whole[0].size, 1)
    for start in range(0, len(whole), step):
        labels = whole[start : start + step]
        best = np.zeros(labels.shape, np.float32)
        for organ, (mask, (slices, *sides)) in masks.items():
            first, last = max(slices.start, start), min(slices.stop, start + step)
            if first < last:
                share = resample(mask, grid.crop((slice(first, last), *sides))).array
                box = (slice(first - start, last - start), *sides)
                wins = share > np.maximum(best[box], _LEAST_SHARE)
                np.copyto(labels[box], organ, where=wins)
                np.copyto(best[box], share, where=wins)
    return Volume(whole, grid)


def _most_probable(probabilities: Array) -> Array:
    """The argmax, which NumPy takes five times as long to find along the first axis."""
    labels, best = np.zeros(probabilities.shape[1:], np.uint8), probabilities.max(axis=0)
    for organ in reversed(range(len(probabilities))):
        labels[probabilities[organ] == best] = organ
    return labels


def _main_pieces(mask: Array) -> Array:
    pieces, sizes = components(mask)
    return np.asarray((sizes > _SMALLEST_PIECE * sizes.max()).take(pieces))


def _restore_domes(labels: Array, probabilities: Array, hu: Array) -> None:
    """Tissue with no air under it is the diaphragm's dome, unless it is surely a tumour."""
    lungs = is_lung(labels)
    over_air = np.logical_or.accumulate(lungs & (hu < _SOLID_HU), axis=0)
    doubtful = probabilities[list(_LUNGS)].sum(axis=0) < _SURE
    dome = lungs & ~over_air & (hu > -50)
    fluid = ndimage.binary_opening(dome & (hu < _FLUID_HU))  # ascites, or an effusion
    dome &= doubtful | ndimage.binary_dilation(fluid, iterations=2)
    is_liver = probabilities[Organ.LIVER] > probabilities[Organ.NONE]
    labels[dome] = np.where(is_liver[dome], Organ.LIVER, Organ.NONE)


def _tidy_lungs(labels: Array, grid: Grid) -> None:
    """Drop gas far from the lungs, mend patches given to the wrong side, and fill holes."""
    lungs = is_lung(labels)
    labels[lungs & ~_main_pieces(lungs)] = Organ.NONE
    for side, other in (_LUNGS, _LUNGS[::-1]):
        mask = labels == side
        if (stray := mask & ~_main_pieces(mask)).any():
            box = grid.box_of(stray, _NEAR_OTHER_LUNG_MM)
            is_near = grown(labels[box] == other, grid.crop(box), _NEAR_OTHER_LUNG_MM)
            labels[box][stray[box]] = np.where(is_near[stray[box]], other, Organ.NONE)
    for side in _LUNGS:
        # The dome of the liver is a hole in the lung's lowest slices, and stays liver.
        holes = filled_by_slice(labels == side) & (labels == Organ.NONE)
        lung_below = np.logical_or.accumulate(labels == side, axis=0)
        labels[holes & lung_below] = side
