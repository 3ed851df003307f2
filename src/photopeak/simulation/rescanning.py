"""One patient's CT or organs on another day: posture, breath, noise and disease of the chest."""

import numpy as np
from numpy.random import Generator
from scipy import ndimage
from scipy.spatial.transform import Rotation

from photopeak.anatomy import Structure, is_lung, undivided
from photopeak.imaging import AIR_HU, Array, Grid, Volume
from photopeak.simulation.fields import smooth_noise

CHEST_DISEASES = ("mass", "effusion", "collapse")
_DIAPHRAGM_MM = (8, 25)
_BEND_MM, _BEND_WIDTH_MM, _TURN_DEGREES, _NOISE_HU = 2.5, 130, 2.5, 25


def another_day(organs: Volume, rng: Generator) -> tuple[Grid, Array]:
    """A grid in other coordinates, and for each of its voxels the place in `organs` that it shows.

    The body is turned and bent, and the diaphragm is 8 to 25 mm higher or lower.
    """
    low, high = organs.grid.bounds_mm
    shift = rng.uniform(-200, 200, 3)
    grid = Grid.axial(low + shift, high + shift, organs.grid.spacing_mm[::-1])
    offsets = np.stack(np.broadcast_arrays(*grid.coordinates_mm()), axis=-1) - (low + high) / 2
    turn = Rotation.from_rotvec(rng.normal(0, _TURN_DEGREES, 3), degrees=True).as_matrix()
    places = (offsets - shift) @ turn + (low + high) / 2
    places += _BEND_MM * np.stack([smooth_noise(rng, grid, _BEND_WIDTH_MM) for _ in "xyz"], axis=-1)
    if is_lung(organs.array).any():
        low, high = organs.grid.bounds_of(is_lung(organs.array))
        x, y, z = np.moveaxis((places - low) / (high - low), -1, 0)
        depth_mm = rng.choice([-1, 1]) * rng.uniform(*_DIAPHRAGM_MM)
        level = np.interp(z, [-1, 0, 0.3, 1], [0, 1, 1, 0])
        inside_ribs = np.exp(-((((x - 0.5) / 0.55) ** 2 + ((y - 0.45) / 0.5) ** 2) ** 3))
        places[..., 2] += depth_mm * level * inside_ribs
        places[..., 1] += (
            0.2 * depth_mm * np.clip(1 - y, 0, 1) * np.interp(z, [-1, 0, 1, 1.3], [0, 1, 1, 0])
        )
    return grid, places


def rescanned(ct: Volume, organs: Volume, rng: Generator) -> tuple[Volume, Array]:
    """The CT on `another_day`, with more noise, and its voxels' places in the original."""
    grid, places = another_day(organs, rng)
    indices = np.moveaxis(ct.grid.to_index(places), -1, 0)
    hu = ndimage.map_coordinates(ct.array, indices, np.float32, order=1, mode="nearest")
    beyond = [
        np.abs(axis - (n - 1) / 2) > n / 2 for axis, n in zip(indices, ct.grid.shape, strict=True)
    ]
    hu[beyond[1] | beyond[2]] = AIR_HU
    hu += _NOISE_HU * rng.standard_normal(hu.shape, np.float32)
    filled = np.flatnonzero(beyond[0].mean(axis=(1, 2)) < 0.25)
    box = (slice(filled[0], filled[-1] + 1), *(slice(0, size) for size in grid.shape[1:]))
    return Volume(hu, grid).crop(box), places[box]


def with_chest_disease(organs: Volume, disease: str, rng: Generator) -> Volume:
    """Upright labels in which one lung has lost part of itself to one of `CHEST_DISEASES`."""
    side = rng.choice([Structure.RIGHT_LUNG, Structure.LEFT_LUNG])
    lung, labels = undivided(organs.array) == side, organs.array.copy()
    if not lung.any():
        return organs
    places = organs.grid.to_patient(np.argwhere(lung))
    if disease == "effusion":
        depth, share = places @ [0, -1, 0.35], rng.uniform(0.1, 0.45)
    elif disease == "collapse":
        depth, share = places @ [0, rng.normal(0, 0.7), rng.choice([-1, 1])], rng.uniform(0.2, 0.6)
    else:
        depth, share = np.linalg.norm(places - rng.choice(places), axis=1), rng.uniform(0.03, 0.2)
    labels[lung] *= depth > np.quantile(depth, share)
    if disease == "collapse":
        labels = _drawn_towards(organs.with_array(labels), places.mean(axis=0), side, 35 * share)
    return organs.with_array(labels)


def _drawn_towards(organs: Volume, centre_mm: Array, side: int, by_mm: float) -> Array:
    """The mediastinum moves towards a collapsed lung, and the diaphragm under it rises."""
    x, y, z = (
        axis - middle for axis, middle in zip(organs.grid.coordinates_mm(), centre_mm, strict=True)
    )
    outwards = 1 if side == Structure.LEFT_LUNG else -1
    across = np.exp(-(((x + 70 * outwards) / 70) ** 2)) * np.exp(
        -(((y + 30) / 70) ** 2) - (z / 110) ** 2
    )
    under = np.exp(-((x / 90) ** 2)) * np.exp(-(((z + 110) / 110) ** 2))
    slices, rows, columns = np.ogrid[tuple(map(slice, organs.grid.shape))]
    steps = by_mm / organs.grid.spacing_mm
    voxels = (slices - steps[0] * under, rows, columns - outwards * steps[2] * across)
    nearest = [np.rint(axis).astype(np.int32) for axis in voxels]
    return organs.array.take(np.ravel_multi_index(nearest, organs.grid.shape, mode="clip"))
