"""One scan as a network sees it, with its truth. Real and simulated scans both come here."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from photopeak.anatomy import Organ, chest_grid, is_lung, lesion_input, organ_input
from photopeak.imaging import (
    AIR_HU,
    Array,
    Grid,
    Volume,
    components,
    grown,
    resample,
    resample_labels,
)
from photopeak.simulation import blurred
from photopeak.training.volumes.recipes import Recipe

_ORDINARY_LESION_ML, _MOST_WEIGHT, _WARM_WEIGHT = 100.0, 15.0, 4.0
_WARM_LUNG_SUV, _WARM_BODY_SUV, _LOOK_ALIKES = 1.2, 2.5, 2
_STRETCH_MM, _AROUND_A_LESION = 260.0, 0.6


@dataclass(frozen=True, eq=False)
class Example:
    channels: Array
    truth: Array
    """Each class's share of each voxel."""
    weights: Array
    """How much each voxel counts in the loss."""
    landmarks: Array
    """Indices that patches should often include."""


def organ_example(ct: Volume, organs: Volume, rng: Generator) -> Example:
    """`ct` is on the working grid."""
    shares = np.stack(
        [resample(organs.with_array(organs.array == o), ct.grid).array for o in Organ]
    )
    shares[Organ.NONE] = np.maximum(1 - shares[1:].sum(axis=0), 0)
    solid_lung = (shares[Organ.RIGHT_LUNG] + shares[Organ.LEFT_LUNG] > 0.9) & (ct.array > -100)
    places = [solid_lung, *(shares[organ] > 0.5 for organ in Organ if organ)]
    landmarks = [rng.choice(np.argwhere(place), 3) for place in places if place.any()]
    # Scanners differ in calibration and in kilovoltage, and patients in how deeply they breathe.
    hu = (ct.array - AIR_HU) * float(rng.normal(1, 0.012)) + AIR_HU
    hu += np.interp(hu, [-1000, -800, -300], [0, rng.uniform(-60, 120), 0])
    weights = 1 + 2 * solid_lung.astype(np.float32)
    return Example(organ_input(hu), shares, weights, np.reshape(landmarks, (-1, 3)))


def lesion_example(
    images: tuple[Volume, Volume, Volume],
    avid: Volume,
    necrotic: Volume | None,
    recipe: Recipe,
    rng: Generator,
    anywhere: bool = False,
) -> Example:
    """The chest, or with `anywhere` some stretch of the scan, with each voxel's share as truth.

    `images` are the PET, the CT and the organs.
    """
    pet, _, organs = images
    is_close_up = rng.random() < recipe.close_up_share
    spacing_mm = recipe.finest_mm if is_close_up else recipe.spacing_mm
    grid = (
        _stretch(organs.grid, avid, spacing_mm, rng) if anywhere else chest_grid(organs, spacing_mm)
    )
    living = resample(avid, grid).array
    core = np.zeros_like(living) if necrotic is None else resample(necrotic, grid).array
    tumour = living + core
    labels, sizes = components(tumour > 0.3)
    boxes = ndimage.find_objects(labels)
    landmarks = [[(side.start + side.stop) / 2 for side in box] for box in boxes]
    weights = np.ones(grid.shape, np.float32)
    if recipe.favours_small_lesions:
        # So that missing a nodule, or marking a warm vessel, costs more than its few voxels.
        suv = resample(pet, grid).array
        warm = (suv > _WARM_LUNG_SUV) & is_lung(resample_labels(organs, grid).array)
        weights[warm] = _WARM_WEIGHT
        for number in np.argsort(-sizes[1:]) + 1:
            weight = (_ORDINARY_LESION_ML / (sizes[number] * grid.voxel_ml)) ** 0.6
            weights[grown(labels == number, grid, 7)] = np.clip(weight, 1, _MOST_WEIGHT)
        warm |= anywhere & (suv > _WARM_BODY_SUV)
        landmarks += _look_alikes(suv, warm & (blurred(tumour, grid, 6) < 0.01), grid).tolist()
    if recipe.ignored_margin_mm:
        weights[_margin(tumour >= 0.5, grid, recipe.ignored_margin_mm)] = 0
        living, core = (tumour >= 0.5).astype(np.float32), np.zeros_like(core)
    return Example(
        lesion_input(*images, grid),
        np.stack([np.maximum(1 - living - core, 0), living, core]),
        weights,
        np.reshape(landmarks, (-1, 3)),
    )


def _stretch(body: Grid, avid: Volume, spacing_mm: tuple[float, ...], rng: Generator) -> Grid:
    """About as long as a chest, since whole scans would fill the memory."""
    (low, high), half = body.bounds_mm, _STRETCH_MM / 2
    middle = rng.uniform(low[2], high[2])
    diseased_slices = np.unique(avid.grid.to_patient(np.argwhere(avid.array >= 0.5))[:, 2])
    if diseased_slices.size and rng.random() < _AROUND_A_LESION:
        middle = rng.choice(diseased_slices) + half * rng.uniform(-0.6, 0.6)
    low[2] = max(min(middle - half, high[2] - _STRETCH_MM), low[2])
    high[2] = min(low[2] + _STRETCH_MM, high[2])
    return Grid.axial(low, high, spacing_mm)


def _look_alikes(suv: Array, within: Array, grid: Grid) -> Array:
    """The few voxels that stand out most, as a nodule would."""
    logarithm = np.log(suv.clip(0) + 0.3)
    contrast = blurred(logarithm, grid, 3) - blurred(logarithm, grid, 9)
    peaks = within & (contrast == ndimage.maximum_filter(contrast, 3))
    return np.argwhere(peaks)[np.argsort(-contrast[peaks])[:_LOOK_ALIKES]]


def _margin(mask: Array, grid: Grid, width_mm: float) -> Array:
    return np.asarray(grown(mask, grid, width_mm) & ~mask)
