"""What the lung analysis finds."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveInt

from photopeak.lung.settings import Delineation
from photopeak.records import Record

Side = Literal["left", "right"]


class Burden(Record):
    """What one outline holds. A threshold that no voxel reaches holds nothing, and has no mean."""

    volume_ml: NonNegativeFloat
    suv_mean: float | None
    tlg_g: float


class Lesion(Burden):
    """Its volume, mean and TLG are those of the chosen delineation."""

    id: PositiveInt
    side: Side
    peak_lps_mm: tuple[float, float, float]
    suv_max: float
    suv_peak: float
    size_mm: tuple[float, float, float]
    """The longest axial diameter, the one across it, and the height, with any necrotic core."""
    by_method: dict[Delineation, Burden]
    sul_peak: float | None = None
    pet_image: int | None = None
    ct_image: int | None = None


class ReviewFocus(Lesion):
    reason: str


class Reference(Record):
    suv_mean: float
    suv_sd: float
    centre_lps_mm: tuple[float, float, float]


class References(Record):
    liver: Reference | None
    blood_pool: Reference | None
