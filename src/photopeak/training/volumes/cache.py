"""Each real case, checked, cut to what its network sees, and kept on disk."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from photopeak.anatomy import chest_grid, is_lung, organs_on, segment_organs, working_ct
from photopeak.cohorts import (
    REFERENCE,
    LabelledCase,
    MaskChoice,
    in_the_lungs,
    lies_on_uptake,
    organ_truth,
    reader_masks,
)
from photopeak.errors import RefusalError
from photopeak.files import Destination
from photopeak.imaging import (
    AIR_HU,
    Grid,
    Study,
    Volume,
    fingerprint_of,
    grown,
    read_nifti,
    resample,
    write_nifti,
)
from photopeak.models import Models
from photopeak.pipeline import analyse_study

_FORMAT_VERSION = 1
_SPARE_MM = 12


@dataclass(frozen=True)
class CachedCase:
    name: str
    patient: str
    folder: Path
    is_empty: bool = False
    has_lung_lesion: bool = False
    has_other_lesion: bool = False
    shows_lungs: bool = True

    def volume(self, name: str) -> Volume:
        return read_nifti(self.folder / f"{name}.nii.gz")


@dataclass(frozen=True)
class Cache:
    folder: Path
    task: str
    spacing_mm: tuple[float, ...]
    masks: MaskChoice
    trusts_empty_masks: bool
    models: Models
    is_whole: bool = False
    """Whether it keeps the whole scan with all its lesions, or the chest with the lungs'."""

    def entry(self, case: LabelledCase) -> CachedCase:
        organ_version = self.models.card("organs").version
        settings = (_FORMAT_VERSION, self.spacing_mm, self.masks, self.trusts_empty_masks)
        key = fingerprint_of(case.signature, organ_version, repr((*settings, case.is_negative)))
        folder = self.folder / f"{'whole' if self.is_whole else self.task}-{key}"
        if not (folder / "facts.json").exists():
            volumes, facts = self._lesions(case) if self.task == "lesions" else self._organs(case)
            destination = Destination(folder, "cached case", is_own=lambda: True, argument="cache")
            with destination.staged() as stage:
                for name, volume in volumes.items():
                    write_nifti(volume, stage / f"{name}.nii.gz")
                (stage / "facts.json").write_text(json.dumps(facts))
        try:
            facts = json.loads((folder / "facts.json").read_bytes())
        except (OSError, ValueError):
            raise RefusalError(f"{folder} is damaged.", "Delete that folder.", "damaged") from None
        return CachedCase(case.name, case.patient, folder, **facts)

    def _estimate(self, ct: Volume) -> Volume:
        return segment_organs(working_ct(ct), self.models.load("organs").network)

    def _organs(self, case: LabelledCase) -> tuple[dict[str, Volume], dict[str, bool]]:
        ct = case.ct().upright()
        truth = organ_truth(case, ct, self.masks.reference)
        labels = truth.completed(organs_on(self._estimate(ct), ct.grid).array)
        return {"ct": working_ct(ct), "organs": labels.crop(ct.grid.box_of(labels.array, 8))}, {}

    def _lesions(self, case: LabelledCase) -> tuple[dict[str, Volume], dict[str, bool]]:
        study = case.study()
        shares = reader_masks(case, study, self.masks)[REFERENCE]
        mask, organs = shares.array >= 0.5, self._estimate(study.ct)
        if not mask.any():
            self._check_is_negative(case, study)
        elif not lies_on_uptake(mask, study.pet):
            raise RefusalError(
                "Its mask lies on no uptake, so it is misaligned or marks nothing avid.",
                "Check that it was not flipped or moved.",
                "conflict",
            )
        kept = in_the_lungs(shares.with_array(mask), organs)
        facts = {
            "is_empty": not mask.any(),
            "has_lung_lesion": bool(kept.any()),
            "has_other_lesion": bool((mask & ~kept).any()),
            "shows_lungs": bool(is_lung(organs.array).any()),
        }
        if self.is_whole:
            avid, grid = shares.array, Grid.axial(*organs.grid.bounds_mm, self.spacing_mm)
        elif facts["shows_lungs"]:
            avid = shares.array * grown(kept, shares.grid, shares.grid.spacing_mm.max())
            grid = chest_grid(organs, self.spacing_mm)
        else:
            return {}, facts
        box = study.pet.grid.box(*np.add(grid.bounds_mm, [[-_SPARE_MM], [_SPARE_MM]]))
        volumes = {
            "pet": study.pet.crop(box),
            "avid": shares.with_array(avid).crop(box),
            "ct": resample(study.ct, grid, AIR_HU),
            "organs": organs,
        }
        return volumes, facts

    def _check_is_negative(self, case: LabelledCase, study: Study) -> None:
        """An export that failed leaves an empty mask too, which would teach missing tumours."""
        if case.is_negative or self.trusts_empty_masks:
            return
        if lesions := analyse_study(study, self.models).result.lesions:
            raise RefusalError(
                f"Its mask is empty, but its scan shows a lesion of SUV {lesions[0].suv_max:.1f}.",
                "Mend the mask, declare the case negative in cases.csv, or give {field}.",
                "conflict",
                "trust_empty_masks",
            )
