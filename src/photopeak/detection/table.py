"""The card `decision.json`: a row of bars for each tissue, and the thresholds of the alerts."""

from pydantic import ConfigDict, field_validator

from photopeak.detection.compartments import Compartment
from photopeak.detection.features import Features
from photopeak.findings import Normal
from photopeak.records import Record


class _Entry(Record):
    """A site may edit the card, and a mistyped key must not pass for a default."""

    model_config = ConfigDict(extra="forbid")


class Bars(_Entry):
    """The least SUV that is listed, at a typical blood pool. Null: never on that ground."""

    focal: float | None
    contrast: float
    """Over its background, as well."""
    mottle: float = 1
    """How much more than an even organ the tissue varies. It scales `Noise.spreads`."""
    marked: float | None
    """If a network marks it. It then needs only `marked_contrast`."""
    marked_contrast: float = 1.3
    is_avid: bool = False
    """Its normal uptake can fool a network, so a mark does not lower `band` and `paired`."""
    band: float | None = 0
    band_mirror: float = 0
    """The share of a band that its mirror image must reach, for it to count as one."""
    paired: float | None = 0
    """If the cooler of it and its mirror image reaches `mirror` of the hotter, `fewest_alike`
    others are like it, and it has `paired_from_ml`.
    """
    mirror: float = 0.6
    fewest_alike: int = 0
    paired_from_ml: float = 0
    broad: float | None = 0
    broad_from_ml: float = 0
    mass: float | None = None
    """Enough, whatever its shape, if it is `mass_from_mm` thick."""
    mass_from_mm: float = 30
    ball: float | None = None
    """Enough, whatever is near it, if it is a round mass."""
    reason: str
    """The code of `Normal` that explains it."""

    @field_validator("reason")
    @classmethod
    def _is_known(cls, code: str) -> str:
        if code.upper() not in Normal.__members__:
            raise ValueError(f"{code} is no reason")
        return code


class Noise(_Entry):
    """A focus must rise by so many of its background's spreads, unless it reaches the ceiling."""

    spreads: float
    marked_spreads: float
    ceiling_suv: float

    def is_cleared(self, features: Features, spreads: float) -> bool:
        bar = features.background_suv + spreads * features.clutter_suv
        return features.suv >= min(bar, self.ceiling_suv)


class Alerts(_Entry):
    """When disease is too widespread to list. `over_blood` is times the blood pool's SUV."""

    nodule_suv: float
    sharp_nodules: int
    sharp_contrast: float
    sharp_mm: float
    blurred_nodules: int
    blurred_contrast: float
    warm_lung_suv: float
    warm_lung_over_liver: float
    pleura_share: float
    pleura_over_blood: float
    liver_share: float
    liver_suv: float
    liver_unevenness: float
    """The SUV that its hottest `liver_share` exceeds, over the one that its coolest is under."""
    uneven_liver_over_blood: float
    even_liver_over_blood: float
    marrow_suv: float
    marrow_over_blood: float
    brown_fat_over_blood: float


class DecisionTable(_Entry):
    rows: dict[Compartment, Bars]
    band_length_mm: float
    band_elongation: float
    ball_width_mm: float
    ball_elongation: float
    apart_share: float
    apart_width_mm: float
    apart_suv: float
    marked_share: float
    noise: Noise
    lung_noise: Noise
    least_solid_over_blood: float
    alerts: Alerts

    @field_validator("rows")
    @classmethod
    def _is_whole(cls, rows: dict[Compartment, Bars]) -> dict[Compartment, Bars]:
        if missing := set(Compartment) - set(rows):
            raise ValueError(f"there is no row for {min(missing)}")
        return rows
