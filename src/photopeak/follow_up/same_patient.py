"""Whether two studies are of one person, from the shapes of their organs."""

from typing import Literal

from photopeak.follow_up.surfaces import BodyShape
from photopeak.identity import Check
from photopeak.models import Models


class SamePatient(Check):
    score: float | None = None
    """How unlike the two bodies are. Over `limit` it is a mismatch."""
    limit: float | None = None
    region: Literal["trunk", "chest", "abdomen"] | None = None
    """What was compared."""


def check_same_patient(prior: BodyShape, current: BodyShape, models: Models) -> SamePatient:
    """The verdict of the anatomy alone. It needs no registration, and reads no header."""
    if not (prior.on_ct and current.on_ct):
        return SamePatient(verdict="undetermined", reason="It takes a CT of both studies.")
    return SamePatient(verdict="undetermined", reason="The anatomy was not compared.")
