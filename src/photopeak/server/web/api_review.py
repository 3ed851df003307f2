"""A reader's actions. Each names the version and revision that it was made on."""

from typing import Annotated, Self

from fastapi import APIRouter
from pydantic import ConfigDict, Field, model_validator

from photopeak.anatomy import Site
from photopeak.findings import ReviewJson, Threshold, Verdict
from photopeak.server.storage.versions import Version
from photopeak.server.storage.viewer import Point
from photopeak.server.web.context import Body, Number, Seen, Visiting

router = APIRouter(prefix="/studies/{study_id}/versions/{version}", tags=["Review"])
_ONE_LINE = r"^[^\x00-\x1f\x7f]*$"
Note = Annotated[str, Field(max_length=2000, pattern=_ONE_LINE)]
Words = Annotated[str, Field(max_length=60, pattern=_ONE_LINE)]


class Deciding(Body):
    verdict: Verdict | None
    site: Site | None = None


class Several(Body):
    findings: Annotated[list[int], Field(min_length=1)]


class DecidingSeveral(Several, Deciding):
    pass


class Locating(Body):
    location: Words = ""
    station: Words = ""

    @model_validator(mode="after")
    def _has_one(self) -> Self:
        if self.location and self.station:
            raise ValueError("a station has its own location, so give only one of them")
        return self


class Thresholding(Threshold):
    model_config = ConfigDict(defer_build=False)  # Or else FastAPI warns at the first request.


class Labelling(Body):
    site: Site


class Adding(Body):
    point_lps_mm: Point
    site: Site | None = None


class Acknowledging(Body):
    note: Note = ""


class Signing(Body):
    revision: int
    note: Note = ""


@router.get("")
def get_result(visit: Visiting, study_id: str, version: Number) -> ReviewJson:
    """Any version, as its review left it. Only the current version's signature stands."""
    with visit.store.reading() as database:
        return Version.load(database, study_id, version).as_json


@router.put("/findings/{finding}/verdict")
def decide(
    visit: Visiting,
    study_id: str,
    version: Number,
    finding: int,
    body: Deciding,
    revision: Seen = None,
) -> ReviewJson:
    """Accept or reject a finding; null takes that back. A site may be given with it."""
    with visit.desk(study_id, version, revision) as desk:
        desk.decide([finding], body.verdict, body.site)
    return desk.reviewed


@router.put("/verdicts")
def decide_several(
    visit: Visiting, study_id: str, version: Number, body: DecidingSeveral, revision: Seen = None
) -> ReviewJson:
    """One verdict on several findings, as one change. Without a site, each keeps its own."""
    with visit.desk(study_id, version, revision) as desk:
        desk.decide(body.findings, body.verdict, body.site)
    return desk.reviewed


@router.put("/findings/{finding}/site")
def label(
    visit: Visiting,
    study_id: str,
    version: Number,
    finding: int,
    body: Labelling,
    revision: Seen = None,
) -> ReviewJson:
    """Give a finding another site."""
    with visit.desk(study_id, version, revision) as desk:
        desk.label(finding, body.site)
    return desk.reviewed


@router.put("/findings/{finding}/location")
def locate(
    visit: Visiting,
    study_id: str,
    version: Number,
    finding: int,
    body: Locating,
    revision: Seen = None,
) -> ReviewJson:
    """Give a finding an IASLC station, or a location in words. Neither brings back the estimate.

    A station, a lobe or a location that the analysis uses sets the site and the side too.
    """
    with visit.desk(study_id, version, revision) as desk:
        desk.locate(finding, body.location, body.station)
    return desk.reviewed


@router.post("/findings/{finding}/parts", status_code=201)
def split(
    visit: Visiting, study_id: str, version: Number, finding: int, revision: Seen = None
) -> ReviewJson:
    """Split a finding at its saddle. The cooler part becomes the last of the findings."""
    with visit.desk(study_id, version, revision) as desk:
        desk.split(finding)
    return desk.reviewed


@router.post("/merges")
def merge(
    visit: Visiting, study_id: str, version: Number, body: Several, revision: Seen = None
) -> ReviewJson:
    """Merge findings into the first of them."""
    with visit.desk(study_id, version, revision) as desk:
        desk.merge(body.findings)
    return desk.reviewed


@router.put("/confirmations")
def confirm_several(
    visit: Visiting, study_id: str, version: Number, body: Several, revision: Seen = None
) -> ReviewJson:
    """Confirm several decisions that were carried over, as one change."""
    with visit.desk(study_id, version, revision) as desk:
        desk.confirm(body.findings)
    return desk.reviewed


@router.put("/findings/{finding}/confirmation")
def confirm(
    visit: Visiting, study_id: str, version: Number, finding: int, revision: Seen = None
) -> ReviewJson:
    """Confirm a decision that was carried over from the version before."""
    with visit.desk(study_id, version, revision) as desk:
        desk.confirm([finding])
    return desk.reviewed


@router.put("/findings/{finding}/threshold")
def rethreshold(
    visit: Visiting,
    study_id: str,
    version: Number,
    finding: int,
    body: Thresholding,
    revision: Seen = None,
) -> ReviewJson:
    """Outline a finding again, at an SUV or at a percentage of its SUVmax."""
    with visit.desk(study_id, version, revision) as desk:
        desk.rethreshold(finding, Threshold(**dict(body)))
    return desk.reviewed


@router.delete("/findings/{finding}/threshold")
def restore_outline(
    visit: Visiting, study_id: str, version: Number, finding: int, revision: Seen = None
) -> ReviewJson:
    """Bring back a finding's first outline."""
    with visit.desk(study_id, version, revision) as desk:
        desk.rethreshold(finding, None)
    return desk.reviewed


@router.post("/findings", status_code=201)
def add_finding(
    visit: Visiting, study_id: str, version: Number, body: Adding, revision: Seen = None
) -> ReviewJson:
    """Outline and accept the focus at a point. It becomes the last of the findings.

    At the peak of dismissed uptake, this promotes it.
    """
    with visit.desk(study_id, version, revision) as desk:
        desk.add(body.point_lps_mm, body.site)
    return desk.reviewed


@router.delete("/findings/{finding}")
def remove_finding(
    visit: Visiting, study_id: str, version: Number, finding: int, revision: Seen = None
) -> ReviewJson:
    """Take back a finding that a reader added."""
    with visit.desk(study_id, version, revision) as desk:
        desk.remove(finding)
    return desk.reviewed


@router.put("/alerts/{key}")
def acknowledge(
    visit: Visiting,
    study_id: str,
    version: Number,
    key: str,
    body: Acknowledging,
    revision: Seen = None,
) -> ReviewJson:
    """Acknowledge an identity alert or a caution. Every acknowledgement stays in the report."""
    with visit.desk(study_id, version, revision) as desk:
        desk.acknowledge(key, body.note)
    return desk.reviewed


@router.delete("/changes/{change}")
def undo(visit: Visiting, study_id: str, version: Number, change: Number) -> ReviewJson:
    """Undo one of your own `changes`, unless a later change or a sign-off rests on it."""
    with visit.desk(study_id, version, None) as desk:
        desk.undo(change)
    return desk.reviewed


@router.put("/signature")
def sign_off(visit: Visiting, study_id: str, version: Number, body: Signing) -> ReviewJson:
    """Sign off the `revision` that was read. Nothing may be `unresolved`."""
    with visit.desk(study_id, version, body.revision) as desk:
        desk.sign(body.note)
    return desk.reviewed


@router.delete("/signature")
def reopen(visit: Visiting, study_id: str, version: Number, revision: Seen = None) -> ReviewJson:
    """Withdraw the sign-off. What was sent is marked as superseded."""
    with visit.desk(study_id, version, revision) as desk:
        desk.reopen()
    return desk.reviewed
