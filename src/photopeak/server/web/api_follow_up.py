"""A study beside its prior: choosing that, correcting pairs, and the course over time."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from photopeak.findings import ReviewJson
from photopeak.server.storage import alignments, audit
from photopeak.server.storage.desk import current_version
from photopeak.server.storage.store import ConflictError, NotFoundError, update
from photopeak.server.storage.versions import study_row
from photopeak.server.storage.viewer import Point
from photopeak.server.web.api_images import Millimetres
from photopeak.server.web.context import Body, Number, Seen, Visiting

router = APIRouter(prefix="/studies/{study_id}", tags=["Follow-up"])


class Choosing(Body):
    study: str | None
    """Null compares it with none."""


class Pairing(Body):
    prior: Annotated[list[int], Field(max_length=100)]


class Seeing(Body):
    notice: str


@router.put("/versions/{version}/prior")
def choose_prior(
    visit: Visiting, study_id: str, version: Number, body: Choosing, revision: Seen = None
) -> ReviewJson:
    """Compare it with this one of the earlier studies in its `course`, or with null, none."""
    with visit.desk(study_id, version, revision) as desk:
        desk.choose_prior(body.study or "")
    return desk.reviewed


@router.delete("/versions/{version}/prior")
def use_latest_prior(
    visit: Visiting, study_id: str, version: Number, revision: Seen = None
) -> ReviewJson:
    """Compare it with whichever earlier study is the latest, as at first."""
    with visit.desk(study_id, version, revision) as desk:
        desk.choose_prior(None)
    return desk.reviewed


@router.put("/versions/{version}/findings/{finding}/pairing")
def pair(
    visit: Visiting,
    study_id: str,
    version: Number,
    finding: int,
    body: Pairing,
    revision: Seen = None,
) -> ReviewJson:
    """Say which of the prior's findings this one is. With none, it is new."""
    with visit.desk(study_id, version, revision) as desk:
        desk.pair(finding, body.prior)
    return desk.reviewed


@router.delete("/versions/{version}/findings/{finding}/pairing")
def restore_pairing(
    visit: Visiting, study_id: str, version: Number, finding: int, revision: Seen = None
) -> ReviewJson:
    """Leave a finding's pairing to the registration again."""
    with visit.desk(study_id, version, revision) as desk:
        desk.pair(finding, None)
    return desk.reviewed


@router.get("/versions/{version}/prior/place")
def get_place(
    visit: Visiting,
    study_id: str,
    version: Number,
    x: Millimetres,
    y: Millimetres,
    z: Millimetres,
    back: Annotated[bool, Query(description="The point is the prior's.")] = False,
) -> Point:
    """Where a point of this study lies in its prior, in LPS mm."""
    with visit.store.reading() as database:
        own = current_version(database, study_id, version)
        prior = own.link and own.link.prior
        found = alignments.find(database, own, prior.id, prior.version) if prior else None
    if not (found and found.registration):
        raise NotFoundError("It is not registered with a prior.", "See the study's `link`.")
    move = found.registration.to_current if back else found.registration.to_prior
    return tuple(move([x, y, z]).round(2).tolist())


@router.put("/notice", status_code=204)
def see_notice(visit: Visiting, study_id: str, body: Seeing) -> None:
    """Let a sign-off stand in spite of this `notice`, and take the study off the list to read."""
    with visit.store.writing() as database:
        if not body.notice or study_row(database, study_id)["notice"] != body.notice:
            raise ConflictError("That is not the study's notice.", "Look at it again first.")
        update(database, "studies", study_id, notice_seen=body.notice, outcome="signed")
        audit.record(database, study_id, visit.user, "let the sign-off stand", body.notice)
