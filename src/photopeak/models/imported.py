"""A model imported from nnU-Net: its files, its labels for a scan, and what it costs to run."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import psutil
from pydantic import ValidationError

from photopeak.errors import RefusalError, check_format
from photopeak.files import digest_of, stored_value
from photopeak.imaging import AIR_HU, Array, Grid, Volume, resample, resample_labels
from photopeak.models.imported_card import ImportedCard, Part, Precision
from photopeak.models.preparation import PreparedScan
from photopeak.models.runtime import Network, compile_patch_network, has_bfloat16
from photopeak.models.sliding_window import SlidingWindow, patch_starts

_LARGEST_SCAN_MM = (2000, 700, 700)
_OPERATIONS_PER_SECOND = 20e9
"""A tenth of what one recent core does."""
_VOXELS_PER_SECOND = 5e6
"""Of each output, for the work around the network."""
_AGAIN = "Import the model again, or copy all of its files together."

OnPatch = Callable[[int, int], None]
"""Told how many patches are done, and of how many."""


class ImportedModel:
    """It holds a network only while it labels a scan, since one takes gigabytes."""

    def __init__(self, card_path: Path, task: str) -> None:
        self._folder = card_path.parent
        check_format(card_path, stored_value(card_path, "format_version"), 1)
        try:
            self.card = ImportedCard.model_validate_json(card_path.read_bytes())
        except (OSError, ValidationError):
            raise RefusalError(
                f"{card_path} is missing or damaged.", _AGAIN, "damaged", "models"
            ) from None
        files = {name: digest for part in self.card.parts for name, digest in part.folds.items()}
        for name, digest in files.items():
            if self.card.task != task or digest_of(self._folder / name) != digest:
                cause = f"{self._folder / name} is missing, or not the network of its card."
                raise RefusalError(cause, _AGAIN, "conflict", "models")

    @property
    def name(self) -> str:
        return self.card.name

    @property
    def precision(self) -> Precision:
        """The card's, if this CPU has it."""
        return "bfloat16" if self.card.precision == "bfloat16" and has_bfloat16() else "float32"

    @property
    def needs_pet(self) -> bool:
        return any(one.image == "pet" for part in self.card.parts for one in part.channels)

    @property
    def seconds(self) -> float:
        """More than the largest scan takes on one slow core."""
        seconds = 0.0
        for part in self.card.parts:
            sizes = zip(_largest_shape(part), part.patch, strict=True)
            patches = math.prod(len(patch_starts(*pair, self.card.step)) for pair in sizes) + 1
            around = math.prod(part.patch) * (_outputs(part) + 1) / _VOXELS_PER_SECOND
            each = part.operations / _OPERATIONS_PER_SECOND + around
            seconds += patches * len(part.folds) * 2 ** len(part.mirrored_axes) * each
        return seconds

    @property
    def bytes(self) -> int:
        """The memory that a run takes, for the widest scan of any length."""
        return max(_bytes(part, _largest_shape(part)) for part in self.card.parts)

    def marks(self, pet: Volume, ct: Volume, on_patch: OnPatch = lambda *_: None) -> Volume:
        """A lesion model's tumour, as 1 on the PET's grid."""
        labels = self.labels(pet, ct, on_patch)
        is_tumour = np.zeros(max(self.card.labels) + 1, np.uint8)
        is_tumour[list(self.card.tumour_labels)] = 1
        marks = labels.with_array(is_tumour[labels.array])
        return marks if self.needs_pet else resample_labels(marks, pet.grid)

    def labels(self, pet: Volume | None, ct: Volume, on_patch: OnPatch = lambda *_: None) -> Volume:
        """The card's labels: on the PET's grid if the model sees the PET, and else on the CT's."""
        if self.needs_pet and pet is None:
            advice = "Leave out {field}, or analyse the whole study."
            raise RefusalError(f"{self.name} needs a PET.", advice, "not_applicable", "models")
        scan = pet if pet and self.needs_pet else ct
        images = {"pet": scan, "ct": ct}
        if scan is not ct and any(c.image == "ct" for p in self.card.parts for c in p.channels):
            images["ct"] = resample(ct, scan.grid, AIR_HU)
        labels = np.zeros(scan.grid.shape, np.min_scalar_type(max(self.card.labels)))
        for number in range(len(self.card.parts)):
            self._paint(scan.with_array(labels), images, number, on_patch)
        return scan.with_array(labels)

    def _paint(
        self, labels: Volume, images: dict[str, Volume], number: int, on_patch: OnPatch
    ) -> None:
        part = self.card.parts[number]
        axes, compiled = _grid_along(part.axes), dict[str, Network]()

        def network_of(fold: str) -> Network:
            if fold not in compiled:
                compiled.clear()
                compiled[fold] = compile_patch_network(
                    self._folder / fold, self.precision == "bfloat16"
                )
            return compiled[fold]

        def count(done: int, total: int) -> None:
            on_patch(number * total + done, len(self.card.parts) * total)

        # These are views, so painting the turned labels paints the labels.
        turned = labels.reoriented_like(axes)
        arrays = [images[one.image].reoriented_like(axes).array for one in part.channels]
        scan = PreparedScan(arrays, turned.grid, part)
        if (needed := _bytes(part, scan.shape)) > (present := psutil.virtual_memory().total):
            raise RefusalError(
                f"{self.name} needs about {needed / 1e9:.1f} GB of memory for this scan, "
                f"and this machine has {present / 1e9:.1f} GB.",
                "Use a larger machine, or give {field} a smaller model.",
                "too_large",
                "models",
            )
        found = SlidingWindow(scan, part, self.card.step, network_of, count).labels()
        for plane, own in zip(turned.array[scan.box], found, strict=True):
            np.copyto(plane, own, casting="unsafe", where=own > 0)


def _grid_along(axes: str) -> Grid:
    affine: Array = np.diag([0.0, 0.0, 0.0, 1.0])
    for axis, side in enumerate(axes):
        affine[2 - axis, axis] = 1 if side in "LPS" else -1
    return Grid((1, 1, 1), affine)


def _largest_shape(part: Part) -> list[int]:
    return [round(mm / step) for mm, step in zip(_LARGEST_SCAN_MM, part.spacing_mm, strict=True)]


def _outputs(part: Part) -> int:
    return len(part.head[0]) - 1 if part.head else len(part.labels)


def _bytes(part: Part, shape: Sequence[int]) -> int:
    """The network's, and a slab's of the inputs, of the sums, and of two steps of resampling."""
    slab = part.patch[0] * shape[1] * shape[2]
    return part.network_bytes + 4 * slab * (len(part.channels) + _outputs(part) + 2)
