"""What measuring gives."""

from pydantic import NonNegativeFloat, computed_field

from photopeak.quantify.delineation import Delineation
from photopeak.records import Record


class Burden(Record):
    """What one outline holds. A threshold that no voxel reaches holds nothing, and has no mean."""

    volume_ml: NonNegativeFloat
    suv_mean: float | None
    tlg_g: float


class Measurement(Burden):
    """A finding's figures. Its volume, mean and TLG are those of the chosen delineation."""

    peak_lps_mm: tuple[float, float, float]
    suv_max: float
    suv_peak: float
    size_mm: tuple[float, float, float]
    """The longest axial diameter, the one across it, and the height, with any necrotic core."""
    by_method: dict[Delineation, Burden]
    sul_peak: float | None = None
    percist_measurable: bool | None = None
    """Absent where neither reference region could be measured."""
    pet_image: int | None = None
    ct_image: int | None = None
    """The numbers of the images that hold the peak."""
    widest_lps_mm: tuple[float, float, float] | None = None
    """A point in the outline, on the axial slice where its diameters were taken."""
    widest_pet_image: int | None = None
    widest_ct_image: int | None = None
    centre_lps_mm: tuple[float, float, float] | None = None
    """The mean of its voxels' places."""


class Reference(Record):
    suv_mean: float
    suv_sd: float
    centre_lps_mm: tuple[float, float, float]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def noise_percent(self) -> float | None:
        """The coefficient of variation."""
        return 100 * self.suv_sd / self.suv_mean if self.suv_mean > 0 else None


class References(Record):
    liver: Reference | None
    blood_pool: Reference | None

    @property
    def percist_threshold_suv(self) -> float | None:
        """The least SUVpeak that is measurable, by the liver, or by the blood pool without it.

        PERCIST states it in SUL. One factor turns all of a patient's SUVs into SULs, so the
        verdict is the same, and needs no height.
        """
        for reference, times in ((self.liver, 1.5), (self.blood_pool, 2.0)):
            if reference:
                return times * reference.suv_mean + 2 * reference.suv_sd
        return None

    def is_measurable(self, suv_peak: float) -> bool | None:
        threshold = self.percist_threshold_suv
        return None if threshold is None else suv_peak >= threshold


NO_REFERENCES = References(liver=None, blood_pool=None)
