"""What is to be scored against a cohort's masks, and the order in which that is done."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from photopeak.cohorts import LabelledCase, MaskChoice, each_checked, read_aligned
from photopeak.detection import MarkSettings
from photopeak.errors import RefusalError
from photopeak.imaging import Grid, Volume
from photopeak.models import Models

OURS, THEIRS = "Photopeak", "The masks"


@dataclass(frozen=True)
class Scoring:
    models: Models = field(default_factory=Models)
    masks: Path | None = None
    """Another tool's, to score in place of Photopeak's."""
    choice: MaskChoice = field(default_factory=MaskChoice)
    all_lesions: bool = False
    """Whether reference lesions outside the lungs count too."""

    @property
    def counts_all(self) -> bool:
        """Whether they do, as for an imported model or one that has learned the whole scan."""
        if self.all_lesions or self.masks:
            return self.all_lesions
        is_imported = self.models.imported("lesions") is not None
        return is_imported or self.models.load("lesions").settings(MarkSettings).anywhere

    @property
    def subject(self) -> str:
        return THEIRS if self.masks else OURS


def once_all_are_checked(
    cases: list[LabelledCase],
    check: Callable[[LabelledCase], None],
    progress: Callable[[str], None],
) -> Iterator[LabelledCase]:
    """The cases, but only when all have passed, so that a bad last one does not cost hours."""
    progress(f"Checking {len(cases)} cases")
    each_checked(cases, check)
    for number, case in enumerate(cases, 1):
        progress(f"Scoring case {number} of {len(cases)}")
        yield case


def outside_mask(folder: Path, case: LabelledCase, task: str, scans: Sequence[Grid]) -> Volume:
    """Another tool's mask: named as the case is, or as `analyze` names it in a folder that is."""
    stems = (case.name, case.name.replace("/", "_"), f"{case.name}/{task}")
    for path in (folder / f"{stem}{ending}" for stem in stems for ending in (".nii.gz", ".nii")):
        if path.is_file():
            mask = read_aligned(path, scans)
            if not np.isfinite(mask.array).all() or mask.array.min() < 0:
                raise RefusalError(f"{path} is not a mask.", "Give labels or probabilities.")
            return mask
    raise RefusalError(
        f"The mask to score is missing: there is no {folder / stems[1]}.nii.gz.",
        "Give {field} one file for each case, even where it is empty.",
        "missing",
        "masks",
    )


def trained_on(cases: Sequence[LabelledCase], task: str, models: Models) -> list[str]:
    seen = {name for name, role in models.card(task).cases.items() if role != "validation"}
    # Cases that were simulated from are listed by their own folder's name.
    return [case.name for case in cases if {case.name, case.name.rpartition("/")[2]} & seen]


def flattery(cases_trained_on: int) -> list[str]:
    """The warning, if one is due, that some cases are not new to the model."""
    said = f"The model was trained on {cases_trained_on} of these cases, which flatters it."
    return [said] if cases_trained_on else []
