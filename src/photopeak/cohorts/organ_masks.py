"""A case's organs, from whatever names its structures have."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from photopeak.anatomy import Organ, check_lungs, is_lung, read_organs, working_ct
from photopeak.cohorts.cases import LabelledCase, LabelMap, Outlines, check_lies_on
from photopeak.cohorts.lesion_masks import reference_among
from photopeak.errors import RefusalError
from photopeak.findings import EITHER_LUNG, TUMOUR, organ_named, organs_named
from photopeak.imaging import Array, Slices, Volume, components, resample_labels

_SIDES = {Organ.RIGHT_LUNG, Organ.LEFT_LUNG}
_COARSE_VOXELS = 192


@dataclass(frozen=True, eq=False)
class OrganTruth:
    labels: Volume
    """On the CT's grid: `Organ`'s numbers, and `EITHER_LUNG` where the side is not given."""
    drawn: frozenset[int]
    """A structure set often has only some organs, and says nothing of the rest."""

    def completed(self, estimate: Array) -> Volume:
        """With the sides, and the organs that were not drawn, taken from an estimate."""
        labels = self.labels.array.copy()
        unsided = labels == EITHER_LUNG
        labels[unsided] = _nearest_side(estimate, unsided)
        known = self.drawn | (_SIDES if EITHER_LUNG in self.drawn else set())
        missing = np.isin(estimate, [organ for organ in Organ if organ not in known])
        return self.labels.with_array(np.where(missing & (labels == 0), estimate, labels))


def organ_truth(case: LabelledCase, ct: Volume, reference: str | None = None) -> OrganTruth:
    readers = sorted(r for r, files in case.readers.items() if any(map(_has_organs, files)))
    if not readers:
        raise RefusalError(
            "Its mask of the organs is missing.",
            "Give structures named as lung, heart, aorta, liver or vertebrae, or organs.nii.gz.",
            "missing",
        )
    labels, drawn, slices = np.zeros(ct.grid.shape, np.uint8), set[int](), case.ct_slices()
    for file in filter(_has_organs, case.readers[reference_among(readers, reference)]):
        painted = _painted(file, ct, slices)
        present = set(map(int, np.flatnonzero(np.bincount(painted[painted > 0]))))
        if not present - {TUMOUR}:
            raise RefusalError(
                f"Its mask, {file.path.name}, is empty.", "Draw its organs.", "missing"
            )
        labels = np.where(painted, painted, labels)
        drawn |= {*map(organ_named, file.names.values()), *present}
    _join_tumours_to_lungs(labels)
    working = working_ct(ct)
    coarse = resample_labels(ct.with_array(labels), working.grid).array
    if any_lung(labels).any():
        check_lungs(coarse, any_lung(coarse), working, "the mask")
    return OrganTruth(ct.with_array(labels), frozenset(drawn - {Organ.NONE, TUMOUR}))


def any_lung(labels: Array) -> Array:
    return np.asarray(is_lung(labels) | (labels == EITHER_LUNG))


def _has_organs(file: Outlines) -> bool:
    return not file.names or any(0 < organ_named(name) < TUMOUR for name in file.names.values())


def _painted(file: Outlines, ct: Volume, slices: Slices | None) -> Array:
    if isinstance(file, LabelMap) and not file.names:
        return read_organs(file.numbers([ct.grid]), ct, file.path.name)[0]
    organs = organs_named(file.names)
    # Later ones paint over earlier ones: the sides over both lungs, and organs over tumours.
    values = dict(sorted(((n, o) for n, o in organs.items() if o), key=lambda item: -item[1]))
    mask = file.painted(values, [ct.grid], slices=[slices])
    check_lies_on(mask, [ct.grid], file.path)
    return resample_labels(mask, ct.grid).array


def _join_tumours_to_lungs(labels: Array) -> None:
    """A lung's label includes its tumours."""
    if (tumours := labels == TUMOUR).any():
        pieces, _ = components(tumours)
        beside = ndimage.binary_dilation(any_lung(labels))
        labels[tumours] = np.isin(pieces[tumours], pieces[beside]) * EITHER_LUNG
    if is_lung(labels).any():
        unsided = labels == EITHER_LUNG
        labels[unsided] = _nearest_side(labels, unsided)


def _nearest_side(labels: Array, where: Array) -> Array:
    """Found on fewer voxels, since a diagnostic CT's would take gigabytes."""
    if not where.any():
        return np.empty(0, np.uint8)
    steps = np.array(labels.shape) // _COARSE_VOXELS + 1
    coarse = labels[tuple(slice(None, None, step) for step in steps)]
    nearest = ndimage.distance_transform_edt(
        ~is_lung(coarse), return_distances=False, return_indices=True
    )
    return np.asarray(coarse[tuple(nearest)][tuple((np.argwhere(where) // steps).T)])
