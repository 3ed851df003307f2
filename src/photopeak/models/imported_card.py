"""The card of a model imported from nnU-Net: all that it takes to run its networks.

Sizes and spacings are in the order of `Part.axes`.
"""

import hashlib
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from photopeak.records import Record

Image = Literal["pet", "ct"]
Precision = Literal["float32", "bfloat16"]


class Channel(Record):
    """One input, which is clipped to its window and then becomes (value − offset) / scale."""

    image: Image
    scaling: Literal["fixed", "z-score", "masked z-score", "0 to 1"] = "fixed"
    """All but the first take the offset and the scale from the scan."""
    window: tuple[float, float] | None = None
    offset: float = 0.0
    scale: PositiveFloat = 1.0


class Interpolation(Record):
    order: int = Field(ge=0, le=5)
    """Of the spline."""
    coarse_order: int = Field(ge=0, le=5)
    """Along an axis whose voxels are much longer than the others'."""
    parts_coarse_axis: bool | None = None
    """None: where they are over three times as long."""


class Part(Record):
    """One nnU-Net model. Its folds give a score for each label, which counts where positive."""

    name: str
    folds: dict[Annotated[str, Field(pattern=r"^[\w-]+\.onnx$")], str] = Field(min_length=1)
    """Each file, and its SHA-256."""
    axes: str = Field(pattern="^[SI][AP][LR]$")
    """The side of the patient towards which each array axis runs."""
    spacing_mm: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    patch: tuple[PositiveInt, PositiveInt, PositiveInt]
    channels: tuple[Channel, ...] = Field(min_length=1)
    forth: Interpolation
    back: Interpolation
    labels: tuple[int, ...]
    """The label that each score stands for."""
    has_regions: bool = False
    """Whether the last positive score wins, in place of the highest."""
    head: tuple[tuple[float, ...], ...] | None = None
    """Each score's weights and bias, where the network stops at its features, which are fewer."""
    mirrored_axes: tuple[Literal[0, 1, 2], ...] = ()
    operations: int
    """Floating-point operations for one patch and fold."""
    network_bytes: int
    """The memory that one fold takes to run."""


class ImportedCard(Record):
    format_version: Literal[1] = 1
    task: Literal["lesions", "organs"]
    name: str
    licence: str
    photopeak_version: str
    labels: dict[int, str]
    """The name of each label."""
    tumour_labels: tuple[int, ...] = ()
    step: float = Field(0.5, gt=0, le=1)
    """From one patch to the next, as a share of its size."""
    precision: Precision = "float32"
    parts: tuple[Part, ...] = Field(min_length=1)
    """A later one's labels cover an earlier one's."""

    @property
    def version(self) -> str:
        """Twelve digits that change with the networks, and with any choice that changes a mask."""
        deciding = self.model_dump_json(exclude={"name", "licence", "photopeak_version"})
        return hashlib.sha256(deciding.encode()).hexdigest()[:12]
