"""A folder of another tool's masks, one for each case."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from photopeak.cohorts.lung.cases import LabelledCase, read_aligned
from photopeak.errors import RefusalError
from photopeak.imaging.geometry import Grid, Volume


def outside_mask(folder: Path, case: LabelledCase, task: str, scans: Sequence[Grid]) -> Volume:
    """Named as the case is, or as `analyze` names it in a folder that is."""
    stems = (case.name, case.name.replace("/", "_"), f"{case.name}/{task}")
    for path in (folder / f"{stem}{ending}" for stem in stems for ending in (".nii.gz", ".nii")):
        if path.is_file():
            mask = read_aligned(path, scans)
            if not np.isfinite(mask.array).all() or mask.array.min() < 0:
                raise RefusalError(f"{path} is not a mask.", "Give labels or probabilities.")
            return mask
    raise RefusalError(
        f"The mask to score is missing: there is no {folder / stems[1]}.nii.gz.",
        "Give --masks one file for each case, even where it is empty.",
    )
