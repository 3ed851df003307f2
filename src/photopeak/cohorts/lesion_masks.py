"""A case's lesions, as each reader drew them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from photopeak.anatomy import TOUCHING_LUNG_MM, is_lung
from photopeak.cohorts.cases import REFERENCE, LabelledCase, Outlines, check_lies_on
from photopeak.errors import RefusalError
from photopeak.findings import likeness
from photopeak.imaging import Array, Study, Volume, components, grown, resample, resample_labels

_ALL_NUMBERS = range(1, 2**16)
_MOST_AIR_ML, _AERATED_HU = 400, -600
_LEAST_CONTRAST = 1.15
_NAME_THEM = "Name the lesions' structures with {field}."


@dataclass(frozen=True)
class MaskChoice:
    labels: tuple[str, ...] = ()
    """The names or numbers of the structures that are lesions. By default, their names decide."""
    reference: str | None = None
    """The reader whose outlines are the truth."""


def reader_masks(case: LabelledCase, study: Study, choice: MaskChoice) -> dict[str, Volume]:
    """The lesions' share of each PET voxel, by reader. The truth comes first, as `REFERENCE`."""
    drawn = {
        reader: files
        for reader, all_files in sorted(case.readers.items())
        if (files := [(f, numbers) for f in all_files if (numbers := _lesion_numbers(f, choice))])
    }
    if not drawn and case.is_negative:
        return {REFERENCE: study.pet.with_array(np.zeros(study.pet.grid.shape, np.float32))}
    if not drawn:
        raise _no_lesions_named(case)
    masks = {reader: _shares(files, study) for reader, files in drawn.items()}
    truth = masks.pop(reference_among(list(masks), choice.reference))
    if case.is_negative and truth.array.any():
        raise RefusalError(
            "cases.csv calls it negative, but its mask is not empty.", "Mend one.", "conflict"
        )
    return {REFERENCE: truth, **masks}


def structures_of(case: LabelledCase, choice: MaskChoice) -> dict[str, bool]:
    """Each structure that a reader has named, and whether it is taken for a lesion."""
    return {
        name: number in _lesion_numbers(file, choice)
        for files in case.readers.values()
        for file in files
        for number, name in file.names.items()
    }


def reference_among(readers: Sequence[str], wanted: str | None) -> str:
    if wanted is None:
        return REFERENCE if REFERENCE in readers else readers[0]
    for reader in readers:
        if reader.casefold() == wanted.casefold():
            return reader
    raise RefusalError(
        f"The mask of {wanted} is missing; its readers are {', '.join(readers)}.",
        "Check {field}.",
        "missing",
        "reference",
    )


def lies_on_uptake(mask: Array, pet: Volume) -> bool:
    """Whether a mask is hotter than its surroundings, as a flipped or moved one is not."""
    around = pet.array[grown(mask, pet.grid, 12) & ~mask]
    return bool(not around.size or pet.array[mask].mean() > _LEAST_CONTRAST * np.median(around))


def in_the_lungs(mask: Volume, organs: Volume) -> Array:
    """The lesions of a mask that lie in a lung or touch one."""
    labels, _ = components(mask.array)
    near = organs.with_array(grown(is_lung(organs.array), organs.grid, TOUCHING_LUNG_MM))
    return np.asarray(mask.array & np.isin(labels, labels[resample_labels(near, mask.grid).array]))


def _lesion_numbers(file: Outlines, choice: MaskChoice) -> Sequence[int]:
    if choice.labels:
        wanted = {label.casefold() for label in choice.labels}
        if not file.names:
            return [int(n) for n in wanted if n.isdecimal() and int(n) in _ALL_NUMBERS]
        return [n for n, name in file.names.items() if {str(n), name.casefold()} & wanted]
    if not file.names:
        return _ALL_NUMBERS
    sure, doubtful, nameless = (
        [number for number, name in file.names.items() if likeness(name) == kind]
        for kind in ("lesion", "doubtful", "nameless")
    )
    if sure and doubtful:
        raise RefusalError(
            f"{file.names[doubtful[0]]!r:.80} may be a lesion like {file.names[sure[0]]!r:.80}, "
            "or an organ without its lesions.",
            _NAME_THEM,
            "ambiguous",
            "label",
        )
    return sure or doubtful or nameless


def _no_lesions_named(case: LabelledCase) -> RefusalError:
    files = [file for files in case.readers.values() for file in files]
    if not files:
        return RefusalError(
            "Its mask is missing.",
            "Add the mask, or declare the case negative in cases.csv.",
            "missing",
        )
    names = ", ".join(sorted({name for file in files for name in file.names.values()}))
    return RefusalError(
        f"None of its structures is named as a lesion ({names[:300] or 'they have no names'}).",
        _NAME_THEM,
        "missing",
        "label",
    )


def _shares(files: Sequence[tuple[Outlines, Sequence[int]]], study: Study) -> Volume:
    scans, total = (study.ct.grid, study.pet.grid), np.zeros(study.pet.grid.shape, np.float32)
    for file, numbers in files:
        mask = file.painted(
            dict.fromkeys(numbers, 1), scans, slices=[study.ct_slices, study.pet_slices]
        )
        check_lies_on(mask, scans, file.path)
        if not mask.array.any():
            continue
        drawn = mask.crop(mask.grid.box_of(mask.array))
        air = resample_labels(study.ct, drawn.grid).array[drawn.array > 0] < _AERATED_HU
        if air.sum() * mask.grid.voxel_ml > _MOST_AIR_ML and air.mean() > 0.5:
            raise RefusalError(
                f"{file.path.name} marks whole lungs.",
                "Give the lesions' number with {field}.",
                "implausible",
                "label",
            )
        np.maximum(total, resample(mask, study.pet.grid).array, out=total)
    return study.pet.with_array(total)
