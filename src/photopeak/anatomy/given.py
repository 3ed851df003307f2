"""A user's own organ labels, in place of the networks'."""

from collections.abc import Iterable

import numpy as np

from photopeak.anatomy.labels import Organ, is_lung
from photopeak.anatomy.sites import midline_mm
from photopeak.anatomy.structures import UNNAMED, is_among, organs_among, undivided
from photopeak.anatomy.whole_body import given_anatomy, segment_anatomy
from photopeak.errors import RefusalError
from photopeak.imaging import Array, Volume, body_mask, components, resample_labels
from photopeak.models import Models

_AERATED_HU, _BONE_HU = -400, 90
_LUNG_ML = 600
"""More air than the gut holds in one place."""
_OWN = "Photopeak"

# The numbers of each organ, in the order of `Organ`.
_SCHEMES: dict[str, tuple[Iterable[int], ...]] = {
    _OWN: ([1], [2], [3], [4], [5], [6]),
    "TotalSegmentator 2": ([12, 13, 14], [10, 11], [51], [52], [5], range(26, 51)),
    "TotalSegmentator 1": ([15, 16, 17], [13, 14], range(44, 49), [7], [5], range(18, 42)),
}


def given_organs(labels: Volume, ct: Volume) -> tuple[Volume, str]:
    """The labels on the CT's grid and in Photopeak's numbering, and the name of their own."""
    organs, numbering = read_organs(labels, ct, "the organ map", "organs")
    if is_lung(organs).any() or _spine_fit(organs, ct) <= 0 or _shows_lung(ct):
        check_lungs(organs, is_lung(organs), ct, "the organ map", "organs")
    return ct.with_array(organs), numbering


def has_its_lungs(organs: Array, ct: Volume) -> bool:
    """Whether `Organ` labels have the lungs where the CT does, if it shows any."""
    if not _shows_lung(ct):
        return True
    try:
        check_lungs(organs, is_lung(organs), ct, "")
    except RefusalError:
        return False
    return True


def given_structures(labels: Volume, numbering: str, ct: Volume, models: Models) -> Volume:
    """`Structure` labels from the same map. The Anatomy CNN adds what Photopeak's own lacks."""
    given = given_anatomy(labels, numbering, ct)
    if numbering != _OWN:
        return given
    six = ct.with_array(organs_among(given.array))
    found = segment_anatomy(ct, models.load("anatomy").network, six).array
    named = undivided(given.array)
    is_given = is_among(undivided(found), np.unique(named)) | ~is_among(named, UNNAMED)
    return ct.with_array(np.where(is_given & (named != undivided(found)), given.array, found))


def read_organs(
    labels: Volume, ct: Volume, source: str, field: str | None = None
) -> tuple[Array, str]:
    """The labels on the CT's grid, with the name of the numbering that fits the CT."""
    values = resample_labels(labels, ct.grid).array
    if not np.array_equal(values, np.clip(values.round(), 0, 255)):
        raise RefusalError(
            f"The voxels of {source} show that it is not a label map.",
            "They must be labels up to 255.",
            "invalid",
            field,
        )
    readings = {name: _read_as(values, scheme) for name, scheme in _SCHEMES.items()}
    aerated = ct.array < _AERATED_HU
    lung_fits = {name: (is_lung(one) & aerated).sum() for name, one in readings.items()}
    name = max(readings, key=lambda name: lung_fits[name])
    if lung_fits[name] * ct.grid.voxel_ml < _LUNG_ML and not _shows_lung(ct):
        name = max(readings, key=lambda name: _spine_fit(readings[name], ct))
    return readings[name], name


def _spine_fit(organs: Array, ct: Volume) -> int:
    """The voxels of the vertebrae that are as dense as bone, less those that are not."""
    return int(np.sign(ct.array[organs == Organ.VERTEBRAE] - _BONE_HU).sum())


def _shows_lung(ct: Volume) -> bool:
    _, sizes = components((ct.array < _AERATED_HU) & body_mask(ct.array))
    return bool(sizes.max() * ct.grid.voxel_ml > _LUNG_ML)


def check_lungs(
    organs: Array, lungs: Array, ct: Volume, source: str, field: str | None = None
) -> None:
    """Refuses labels that are not this CT's. `lungs` may hold more than the two lungs' labels."""
    if not lungs.any() or np.mean(ct.array[lungs] < _AERATED_HU) < 0.6:
        raise RefusalError(
            f"The lungs in {source} are absent, or misaligned: they do not lie on the CT's lungs.",
            "Give this CT's own labels in one file, as `photopeak organs` or TotalSegmentator can.",
            "conflict",
            field,
        )
    x, _, _ = ct.grid.coordinates_mm()
    is_left = x > midline_mm(organs, ct.grid, body_mask(ct.array) | lungs)
    misplaced = np.where(is_left, organs == Organ.RIGHT_LUNG, organs == Organ.LEFT_LUNG)
    if misplaced.sum() > 0.3 * lungs.sum():
        raise RefusalError(
            f"The lungs in {source} are on the wrong sides: mirrored, or both under one label.",
            "Label the right lung 1 and the left 2, and export the map with its orientation.",
            "conflict",
            field,
        )


def _read_as(values: Array, scheme: tuple[Iterable[int], ...]) -> Array:
    table = np.zeros(256, np.uint8)
    for organ, numbers in enumerate(scheme, 1):
        table[list(numbers)] = organ
    return np.asarray(table[values.astype(np.uint8)])
