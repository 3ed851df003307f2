"""The labels of an imported organ model, with the bundled networks' for what it does not know."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from photopeak.anatomy.given import has_its_lungs
from photopeak.anatomy.inputs import working_ct
from photopeak.anatomy.labels import Organ
from photopeak.anatomy.segmentation import organs_on, segment_organs
from photopeak.anatomy.structures import (
    UNNAMED,
    Structure,
    is_among,
    organs_among,
    structures_by_name,
    undivided,
)
from photopeak.anatomy.whole_body import given_anatomy, segment_anatomy
from photopeak.imaging import Grid, Study, Volume, resample_labels
from photopeak.models import ImportedModel, Models, OnPatch


def named_structures(names: dict[int, str]) -> dict[int, Structure]:
    """The structure that each of a model's labels is taken for, if any."""
    numbers = np.array([[list(names)]])
    row = structures_by_name(Volume(numbers, Grid(numbers.shape, np.eye(4))), names).array[0, 0]
    return {number: Structure(one) for number, one in zip(names, row, strict=True) if one}


@dataclass(frozen=True, eq=False)
class ImportedAnatomy:
    organs: Volume
    """The six `Organ` labels, on the working grid."""
    structures: Volume
    notes: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        model: ImportedModel,
        study: Study,
        working: Volume,
        models: Models,
        on_patch: OnPatch = lambda *_: None,
    ) -> Self:
        """On the working CT's grid. A model that misses the lungs is set aside, with a note."""
        labels = model.labels(study.pet, study.ct, on_patch)
        given = structures_by_name(resample_labels(labels, working.grid), model.card.labels)
        known = _known(model)
        if doubts := _doubts(model, given, working):
            given, known = given.with_array(np.zeros_like(given.array)), []
            doubts = [f"{doubts[0]} The bundled networks' organs were used in its place."]
        return cls(*_filled_in(given, known, working, models), tuple(doubts))


def imported_organ_map(
    model: ImportedModel, ct: Volume, models: Models, on_patch: OnPatch = lambda *_: None
) -> tuple[Volume, list[str]]:
    """The labels of `organs.nii.gz` on the CT's own grid, and any doubt of them."""
    own = structures_by_name(model.labels(None, ct, on_patch).upright(), model.card.labels)
    known, working = _known(model), working_ct(ct)
    given = resample_labels(own, working.grid)
    rest = undivided(_filled_in(given, known, working, models)[1].array)
    rest[is_among(rest, known)] = Structure.NONE
    labels = organs_on(working.with_array(rest), own.grid)
    np.copyto(labels.array, undivided(own.array), where=own.array > 0)
    return labels.reoriented_like(ct.grid), _doubts(model, given, working)


def _known(model: ImportedModel) -> list[int]:
    """The undivided structures that the model has a label for."""
    return list(np.unique(undivided(np.array([*named_structures(model.card.labels).values()]))))


def _doubts(model: ImportedModel, given: Volume, ct: Volume) -> list[str]:
    knows_lungs = {Organ.RIGHT_LUNG, Organ.LEFT_LUNG} <= set(_known(model))
    if not knows_lungs or has_its_lungs(organs_among(given.array), ct):
        return []
    return [
        f"The lungs by {model.name} are absent, off the CT's lungs or on the wrong sides: "
        "check the orientation that it was imported with."
    ]


def _filled_in(
    given: Volume, known: list[int], ct: Volume, models: Models
) -> tuple[Volume, Volume]:
    """The six organs and all structures. The bundled networks also divide an undivided lung."""
    six, is_free = organs_among(given.array), given.array == Structure.NONE
    if not set(range(1, len(Organ))) <= set(known):
        ours = segment_organs(ct, models.load("organs").network).array
        six = np.where(is_free & ~is_among(ours, known), ours, six)
    organs = ct.with_array(six)
    found = segment_anatomy(ct, models.load("anatomy").network, organs).array
    wholes = undivided(found)
    is_ours = np.where(is_free, ~is_among(wholes, [*known, *UNNAMED]), wholes == given.array)
    merged = ct.with_array(np.where(is_ours, found, given.array))
    return organs, given_anatomy(merged, "Photopeak", ct)
