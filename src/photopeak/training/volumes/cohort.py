"""Examples from a real cohort, split by patient and read from the cache one at a time."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import Generator

from photopeak.cohorts import split_by_patient
from photopeak.errors import RefusalError
from photopeak.imaging import Array, Grid, Volume
from photopeak.models import Network
from photopeak.training.volumes.cache import CachedCase
from photopeak.training.volumes.examples import Example, lesion_example, organ_example
from photopeak.training.volumes.recipes import Recipe

_FOLDS = 5
_STRAY_SHARE = 0.1
_SUV_SPREAD, _SHIFT_MM = 0.1, 1.5


def has_disease_anywhere(entries: Sequence[CachedCase]) -> bool:
    """Whether enough lesions lie clear of the lungs to teach the rest of the body."""
    elsewhere = sum(entry.has_other_lesion for entry in entries)
    return elsewhere > _STRAY_SHARE * sum(not entry.is_empty for entry in entries)


class CohortSource:
    def __init__(
        self, task: str, entries: Sequence[CachedCase], recipe: Recipe, seed: int, anywhere: bool
    ) -> None:
        """With `anywhere`, the entries are whole scans."""
        self._task, self._recipe, self._anywhere = task, recipe, anywhere
        diseased = {
            entry.patient
            for entry in entries
            if entry.has_lung_lesion or (anywhere and entry.has_other_lesion)
        }
        if task == "lesions" and not diseased:
            raise RefusalError(
                "No case has a lesion in the lungs.",
                "Check the masks and {field}.",
                "not_applicable",
                "label",
            )
        patients = [entry.patient for entry in entries]
        strata = ["lesion" if patient in diseased else "none" for patient in patients]
        # The diseased are dealt first, so fold 1 leaves at least one of them to learn from.
        is_held_out = split_by_patient(patients, _FOLDS, seed, strata) == 1
        self._training = [e for e, held in zip(entries, is_held_out, strict=True) if not held]
        self._validation = [e for e, held in zip(entries, is_held_out, strict=True) if held]

    @property
    def roles(self) -> dict[str, str]:
        parts = {"training": self._training, "validation": self._validation}
        return {entry.name: role for role, entries in parts.items() for entry in entries}

    @property
    def description(self) -> str:
        training, validation = (
            f"{len(part)} studies of {len({entry.patient for entry in part})} patients"
            for part in (self._training, self._validation)
        )
        held_out = validation if self._validation else "the same, as there is only one patient"
        return f"A real cohort. Training: {training}. Validation: {held_out}."

    def example(self, rng: Generator) -> Example:
        return self._example(self._training[rng.integers(len(self._training))], rng)

    def held_out(self, rng: Generator) -> Iterator[Example]:
        entries = self._validation or self._training
        return (self._example(entries[index], rng) for index in rng.permutation(len(entries)))

    def label_with(self, organ_network: Network) -> None:
        """Every case has its labels already."""

    def _example(self, entry: CachedCase, rng: Generator) -> Example:
        ct, organs = entry.volume("ct"), entry.volume("organs")
        if self._task == "organs":
            return organ_example(ct, organs, rng)
        shift_mm = rng.normal(0, _SHIFT_MM, 3)
        pet, avid = (_shifted(entry.volume(name), shift_mm) for name in ("pet", "avid"))
        pet = pet.with_array(pet.array * np.exp(rng.normal(0, _SUV_SPREAD)))
        return lesion_example((pet, ct, organs), avid, None, self._recipe, rng, self._anywhere)


def _shifted(volume: Volume, by_mm: Array) -> Volume:
    affine = volume.grid.affine.copy()
    affine[:3, 3] += by_mm
    return Volume(volume.array, Grid(volume.grid.shape, affine))
