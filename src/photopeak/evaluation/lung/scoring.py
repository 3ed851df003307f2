"""What is to be scored, and the order in which a cohort is gone through."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from photopeak.cohorts.lung.cases import LabelledCase, each_checked
from photopeak.cohorts.lung.lesion_masks import MaskChoice

OURS, THEIRS = "Photopeak", "The masks"


@dataclass(frozen=True)
class Scoring:
    models: Path | None = None
    masks: Path | None = None
    """Another tool's, to score in place of Photopeak's."""
    choice: MaskChoice = field(default_factory=MaskChoice)
    all_lesions: bool = False
    """Whether reference lesions outside the lungs count too."""

    @property
    def subject(self) -> str:
        return THEIRS if self.masks else OURS


def once_all_are_checked(
    cases: list[LabelledCase],
    check: Callable[[LabelledCase], None],
    progress: Callable[[str], None],
) -> Iterator[LabelledCase]:
    """So that a bad last case does not end hours of scoring."""
    progress(f"Checking {len(cases)} cases")
    each_checked(cases, check)
    for number, case in enumerate(cases, 1):
        progress(f"Scoring case {number} of {len(cases)}")
        yield case
