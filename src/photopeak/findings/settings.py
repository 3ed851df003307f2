"""What a user may choose about lesions."""

import math
from dataclasses import dataclass

from photopeak.errors import RefusalError
from photopeak.quantify import Delineation

EDITED = "edited mask"
_WIDEST_FILTER_MM = 30


@dataclass(frozen=True)
class LesionSettings:
    delineation: Delineation = Delineation.NETWORK
    min_volume_ml: float = 1.0
    """Avid findings that are smaller go to review."""
    is_edited: bool = False
    """Whether the lesions' outlines are a user's. They then stand in for the network's."""
    smooth_mm: float = 0.0
    """The FWHM of a Gaussian that the PET gets before anything is found or measured."""

    @property
    def delineation_name(self) -> str:
        return EDITED if self.is_edited else self.delineation.value

    @property
    def delineation_label(self) -> str:
        return self.label_of(self.delineation)

    def label_of(self, method: Delineation) -> str:
        return EDITED if self.is_edited and method == Delineation.NETWORK else method.label

    def __post_init__(self) -> None:
        if self.delineation not in list(Delineation):
            raise RefusalError(
                f"{self.delineation!r} is not a delineation.",
                f"Use {', '.join(Delineation)}.",
                "invalid",
                "delineation",
            )
        object.__setattr__(self, "delineation", Delineation(self.delineation))
        if not 0 <= self.min_volume_ml < math.inf:
            raise RefusalError(
                f"{self.min_volume_ml:g} is not a volume.",
                "Give {field} as 0 or more, in mL.",
                "implausible",
                "min_volume_ml",
            )
        if not 0 <= self.smooth_mm <= _WIDEST_FILTER_MM:
            raise RefusalError(
                f"A filter of {self.smooth_mm:g} mm is not plausible.",
                f"Give {{field}} as the Gaussian's FWHM, from 0 to {_WIDEST_FILTER_MM} mm.",
                "implausible",
                "smooth_mm",
            )
