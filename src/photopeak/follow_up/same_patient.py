"""Whether two studies are of one person, from the shapes of their organs."""

from pydantic import Field

from photopeak.follow_up.differences import REGIONS, Differences, Region, differences_between
from photopeak.follow_up.surfaces import BodyShape
from photopeak.identity import Check
from photopeak.models import Model, Models
from photopeak.records import Record

SAME_PATIENT = "same-patient"
"""The model's task."""

_ORGANS = {"trunk": "lungs, heart and abdominal organs", "chest": "lungs and heart"}
_MISMATCH = (
    "The {} differ in shape more than one patient's usually do between scans. Check that both "
    "studies are this patient's: surgery, or a much deeper breath, can also be the cause."
)
_LOPSIDED = (
    "The chests differ, but one lung is missing or has changed in size, as with collapse, an "
    "effusion or surgery. That may be the whole cause."
)
_ABDOMEN_ONLY = "The chests are alike, but the abdominal organs differ."
_BETWEEN = "The {} are neither alike enough to confirm one patient, nor unlike enough for an alert."


class SamePatient(Check):
    score: float | None = None
    """How unlike the two bodies are, as log odds of two people against one."""
    limit: float | None = None
    """It takes a higher score than this for a mismatch."""
    region: Region | None = None
    """What was compared."""
    model: str = ""
    """Its version."""


class Limits(Record):
    consistent: float
    """Up to this score."""
    mismatch: float
    """Over this score."""
    mismatch_if_lopsided: float


class SamePatientSettings(Record):
    members: tuple[dict[Region, Limits], ...] = Field(min_length=1)
    """The first was fitted to everyone, and each of the others to all but one fold."""


def check_same_patient(prior: BodyShape, current: BodyShape, models: Models) -> SamePatient:
    """The verdict of the anatomy alone. It needs no registration, and reads no header."""
    if not models.has(SAME_PATIENT):
        return _undetermined("Its model is non-commercial, and this site omits those.")
    if not (prior.on_ct and current.on_ct):
        return _undetermined("It takes a CT of both studies.")
    differences = differences_between(prior.on_ct, current.on_ct)
    return judge_same_patient(differences, models.load(SAME_PATIENT))


def judge_same_patient(differences: Differences, model: Model, member: int = 0) -> SamePatient:
    """The verdict of one member of the model, on the largest region that was measured."""
    region = differences.region
    if region is None:
        return _undetermined(
            "The two CTs share too little of the chest: it takes most of the lungs, and the heart."
        )
    scores = dict(zip(REGIONS, model.network(differences.inputs)[member].tolist(), strict=True))
    by_region = model.settings(SamePatientSettings).members[member]
    score, limits = scores[region], by_region[region]
    limit = limits.mismatch_if_lopsided if differences.is_lopsided else limits.mismatch
    found = SamePatient(
        verdict="consistent",
        score=round(score, 2),
        limit=limit,
        region=region,
        model=model.card.version,
    )
    if score <= limits.consistent:
        return found
    if score <= limits.mismatch:
        return found.undetermined(_BETWEEN.format(_ORGANS[region]))
    if score <= limit:
        return found.undetermined(_LOPSIDED)
    # The abdomen's labels are the least sure, so they never raise an alert by themselves.
    if scores["chest"] <= by_region["chest"].consistent:
        return found.undetermined(_ABDOMEN_ONLY)
    return found.mismatch(_MISMATCH.format(_ORGANS[region]))


def _undetermined(reason: str) -> SamePatient:
    return SamePatient(verdict="undetermined", reason=reason)
