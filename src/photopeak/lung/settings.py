"""What a user may choose about lesions."""

import math
from dataclasses import dataclass
from enum import StrEnum

from photopeak.errors import RefusalError


class Delineation(StrEnum):
    NETWORK = "network"
    PERCENT_41 = "41pct"
    SUV_2_5 = "suv2.5"
    SUV_4 = "suv4"

    @property
    def label(self) -> str:
        names = ("automatic outline", "41% of SUVmax", "SUV ≥ 2.5", "SUV ≥ 4")
        return names[list(Delineation).index(self)]


@dataclass(frozen=True)
class LesionSettings:
    delineation: Delineation = Delineation.NETWORK
    min_volume_ml: float = 1.0
    """Avid findings that are smaller go to review."""

    def __post_init__(self) -> None:
        if self.delineation not in list(Delineation):
            raise RefusalError(
                f"{self.delineation!r} is not a delineation.", f"Use {', '.join(Delineation)}."
            )
        object.__setattr__(self, "delineation", Delineation(self.delineation))
        if not 0 <= self.min_volume_ml < math.inf:
            raise RefusalError(
                f"--min-volume {self.min_volume_ml:g} is not a volume.", "Give 0 or more, in mL."
            )
