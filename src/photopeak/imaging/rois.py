"""One structure of a user's mask, whatever its format, and the PET's voxels that it holds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from photopeak.errors import RefusalError
from photopeak.imaging.geometry import Array, Grid, Volume
from photopeak.imaging.resampling import resample_labels

MOST_ROIS = 1000
_MOST_POINTS = 500_000
_BEYOND_SHARE = 0.02


class RoiVoxels(NamedTuple):
    """A structure on the PET, as indices of its voxels."""

    held: Array
    """Those whose centres it holds."""
    touched: Array
    """Those that it reaches into. A part that is smaller than a voxel has only these."""
    is_cut: bool
    """It runs on beyond the PET."""


class Drawn(NamedTuple):
    """A structure as it was drawn."""

    mask: Volume
    points_mm: Array
    """All over it or its surface, however thin it is."""

    @classmethod
    def of(cls, mask: Volume) -> Self | None:
        """None if the mask is empty."""
        if not mask.array.any():
            return None
        mask = mask.crop(mask.grid.box_of(mask.array))
        filled = np.flatnonzero(mask.array)
        voxels = np.unravel_index(filled[:: 1 + len(filled) // _MOST_POINTS], mask.grid.shape)
        return cls(mask, mask.grid.to_patient(np.column_stack(voxels)))

    def on(self, pet: Grid) -> RoiVoxels:
        box = pet.box(*self.mask.grid.bounds_mm)
        # A centre on the mask's very edge would count at both ends, but for an empty border.
        around = self.mask.grid.crop(tuple(slice(-1, size + 1) for size in self.mask.grid.shape))
        bordered = Volume(np.pad(self.mask.array, 1), around)
        held = np.argwhere(resample_labels(bordered, pet.crop(box)).array)
        indices, last = pet.to_index(self.points_mm), np.array(pet.shape) - 1
        is_within = (np.abs(indices - last / 2) < last / 2 + 0.51).all(axis=1)
        return RoiVoxels(
            held + np.array([side.start for side in box]),
            np.rint(indices[is_within]).astype(int).clip(0, last),
            bool(1 - is_within.mean() > _BEYOND_SHARE),
        )


@dataclass(frozen=True)
class Roi:
    label: int
    name: str
    """Empty if the file gives none."""
    draw: Callable[[], Drawn | None]
    """Called only if it is measured, since a body's outline is slow to fill. None if empty."""
    role: str = ""
    """An RTSTRUCT's RTROIInterpretedType, such as GTV or ORGAN."""

    def __str__(self) -> str:
        return f"{self.label} {self.name}".strip()


def check_roi_count(count: int) -> None:
    if count > MOST_ROIS:
        raise RefusalError(
            f"The mask has over {MOST_ROIS} labels or parts.",
            "Check that {field} is a mask, and not an image.",
            "too_large",
            "mask",
        )
