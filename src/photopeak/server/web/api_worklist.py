"""The studies together: the worklist, uploads, deleting by age, and the audit trail."""

import asyncio
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from photopeak.errors import RefusalError
from photopeak.records import Record
from photopeak.server.storage import audit, deletion
from photopeak.server.storage.accounts import Role
from photopeak.server.storage.worklist import Show, Worklist, worklist
from photopeak.server.transport.intake import Intake, Uploaded, refusing_full_disk
from photopeak.server.transport.unpacking import zip_name
from photopeak.server.web.context import LARGEST_NUMBER, Visiting
from photopeak.version import VERSION

router = APIRouter(tags=["Studies"])
Offset = Annotated[int, Query(ge=0, lt=LARGEST_NUMBER)]
Limit = Annotated[int, Query(ge=1, le=1000)]
Days = Annotated[float, Query(gt=0, allow_inf_nan=False)]
_SILENCE_S = 300
_WHY_NOT = {
    "damaged": "It was cut short, or damaged.",
    "unavailable": "The disk is full.",
    "too_large": "It was too large.",
}
_ZIP_BODY = {"required": True, "content": {"application/zip": {"schema": {"type": "string"}}}}


class Status(Record):
    version: str
    user: str
    role: Role
    ae_title: str
    destination: str | None
    free_mb: int
    is_disk_full: bool


class Deleted(Record):
    count: int


@router.get("/status")
def get_status(request: Request, visit: Visiting) -> Status:
    """Who is calling, and whether there is room for images."""
    settings, free_mb = visit.settings, visit.store.free_mb
    return Status(
        version=VERSION,
        user=visit.user,
        role=request.state.role,
        ae_title=settings.dicom.ae_title,
        destination=settings.destination.ae_title if settings.destination else None,
        free_mb=int(free_mb),
        is_disk_full=free_mb < settings.storage.reserve_mb + 1,
    )


@router.get("/studies")
def list_studies(
    visit: Visiting, search: str = "", show: Show = "all", offset: Offset = 0, limit: Limit = 100
) -> Worklist:
    """The worklist. `search` is a whole ID, or words of a name, ID, accession, date or UID."""
    with visit.store.reading() as database:
        return worklist(database, search, show, offset, limit)


@router.post("/studies", status_code=201, openapi_extra={"requestBody": _ZIP_BODY})
async def upload_zip(request: Request, visit: Visiting, name: str = "") -> Uploaded:
    """Take in a zip of DICOM files, sent as the whole body. Messages call it by `name`."""
    intake, name = Intake(visit.store, visit.settings), zip_name(name)
    try:
        intake.check_room(int(request.headers.get("content-length", 0)))
        if request.headers.get("content-type", "").startswith("multipart/"):
            raise RefusalError("The zip is wrapped in a form.", "Send it as the body itself.")
        with refusing_full_disk(), visit.store.workspace() as folder:
            await _save_body(request, folder / name)
            return await run_in_threadpool(intake.upload, folder / name, name, visit.user)
    except RefusalError as refusal:
        # Its cause may name the file, and so the patient.
        reason = _WHY_NOT.get(refusal.code, "It was not a study's zip.")
        await run_in_threadpool(audit.incident, visit.store, visit.user, "lost an upload", reason)
        raise


async def _save_body(request: Request, path: Path) -> None:
    try:
        with path.open("wb") as file:
            async with asyncio.timeout(_SILENCE_S) as limit:
                async for chunk in request.stream():
                    await run_in_threadpool(file.write, chunk)
                    limit.reschedule(asyncio.get_running_loop().time() + _SILENCE_S)
    except (ClientDisconnect, TimeoutError):
        raise RefusalError("The upload was cut short.", "Send it again.", "damaged") from None


@router.get("/old-studies")
def count_old_studies(visit: Visiting, older_than_days: Days) -> deletion.OldStudies:
    """What deleting studies by age would take."""
    with visit.store.reading() as database:
        return deletion.old_studies(database, older_than_days)


@router.delete("/studies")
def delete_old_studies(
    visit: Visiting, older_than_days: Days, expected: int | None = None
) -> Deleted:
    """Delete studies by the age of their last image, except those with work or sending to do.

    With `expected`, none is deleted unless that is their count.
    """
    count = deletion.delete_older_than(visit.store, older_than_days, visit.user, expected)
    return Deleted(count=count)


@router.get("/audit")
def get_audit_trail(
    visit: Visiting, after: Offset = 0, limit: Limit = 100
) -> list[audit.AuditEntry]:
    """Who did what, oldest first, from the entry after this id."""
    with visit.store.reading() as database:
        return audit.after(database, after, limit)
