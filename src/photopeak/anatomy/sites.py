"""Where a finding lies: its site, its side and its location."""

from enum import StrEnum
from typing import Literal

from photopeak.anatomy.labels import Organ, is_lung
from photopeak.imaging import Array, Grid, centroid_mm
from photopeak.records import Record

Side = Literal["left", "right", "midline"]
Lobe = Literal["right-upper", "right-middle", "right-lower", "left-upper", "left-lower"]

TOUCHING_LUNG_MM = 8.0
OR_THYROID = " or thyroid"
"""Ends the location of a node that may instead be a nodule of the gland."""


class Site(StrEnum):
    LUNG = "lung"
    PLEURA = "pleura"
    NODE = "node"
    LIVER = "liver"
    ADRENAL = "adrenal"
    BONE = "bone"
    OTHER = "other"

    @property
    def label(self) -> str:
        return self.value.capitalize()


class Place(Record):
    """Where in the body something lies."""

    site: Site
    side: Side
    location: str
    """In words, with the side where it has one: "left hilar", "subcarinal", "lumbar spine"."""
    lobe: Lobe | None = None
    """Only in the lung."""


def midline_mm(organs: Array, grid: Grid, body: Array | None = None) -> float:
    """The x of the spine's centre. With no spine, that of the `body` mask, or else the lungs'."""
    middle = organs == Organ.VERTEBRAE
    if not middle.any():
        middle = is_lung(organs) if body is None else body
    return float(centroid_mm(middle, grid)[0])
