"""Refusing images that are plainly not in SUV, or not in HU."""

import numpy as np

from photopeak.errors import RefusalError
from photopeak.imaging.geometry import Array, Volume


def check_is_suv(pet: Volume, name: str, remedy: str) -> None:
    values = _sample(pet)
    highest = float(pet.array.max())
    if np.quantile(values, 0.05) < -20:
        raise RefusalError(f"{name} is not in SUV: it is negative, like a CT.", remedy)
    # The air around the patient is left out, however much of it there is.
    typical = float(np.median(values[values > values.mean()])) if np.ptp(values) else 0.0
    if highest <= 1 or not 0.1 < typical < 15:
        raise RefusalError(
            f"{name} is not in SUV: the body is typically {typical:.3g} and at most "
            f"{highest:.3g}, where about 1 and over 3 are expected.",
            remedy,
        )


def check_is_hu(ct: Volume, name: str, remedy: str) -> None:
    low, high = np.quantile(_sample(ct), [0.001, 0.999])
    if not (-9000 < low < -600 and high > -100):
        raise RefusalError(
            f"{name} is not in HU: it runs from {low:.4g} to {high:.4g}, where air is about "
            "-1000 and soft tissue about 40.",
            remedy,
        )


def _sample(volume: Volume) -> Array:
    return volume.array[tuple(slice(None, None, 1 + size // 64) for size in volume.grid.shape)]
