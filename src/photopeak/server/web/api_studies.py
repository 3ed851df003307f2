"""The worklist, and each study as a whole."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import FileResponse
from pydantic import ConfigDict, with_config
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from photopeak.errors import RefusalError
from photopeak.imaging.options import ReadOptions
from photopeak.records import Record
from photopeak.server import audit, studies
from photopeak.server.intake import Intake, refusing_full_disk
from photopeak.server.store import NotFoundError
from photopeak.server.web.context import LARGEST_NUMBER, Visiting
from photopeak.server.web.guard import SELF_CONTAINED
from photopeak.server.worklist import Show, Worklist, worklist
from photopeak.version import VERSION

router = APIRouter(tags=["Studies"])
Offset = Annotated[int, Query(ge=0, lt=LARGEST_NUMBER)]
Limit = Annotated[int, Query(ge=1, le=1000)]
_ZIP_BODY = {"required": True, "content": {"application/zip": {"schema": {"type": "string"}}}}


class Status(Record):
    version: str
    user: str
    ae_title: str
    destination: str | None
    free_mb: int
    is_disk_full: bool


class Uploaded(Record):
    studies: list[str]


class Deleted(Record):
    count: int


@with_config(ConfigDict(extra="forbid", str_max_length=200))
@dataclass(frozen=True, kw_only=True)
class Corrections(ReadOptions):
    """Values that supply or replace the headers', and the series to use, by number or UID."""


@router.get("/status")
def get_status(visit: Visiting) -> Status:
    """Who is calling, and whether there is room for images."""
    settings, free_mb = visit.settings, visit.store.free_mb
    return Status(
        version=VERSION,
        user=visit.user,
        ae_title=settings.dicom.ae_title,
        destination=settings.destination.ae_title if settings.destination else None,
        free_mb=int(free_mb),
        is_disk_full=free_mb < settings.storage.reserve_mb + 1,
    )


@router.get("/studies")
def list_studies(
    visit: Visiting, search: str = "", show: Show = "all", offset: Offset = 0, limit: Limit = 100
) -> Worklist:
    """The worklist. Each word of `search` must be in a name, ID, accession, date or study UID."""
    with visit.store.reading() as database:
        return worklist(database, search, show, offset, limit)


@router.post("/studies", status_code=201, openapi_extra={"requestBody": _ZIP_BODY})
async def upload_zip(request: Request, visit: Visiting) -> Uploaded:
    """Take in a zip of DICOM files, sent as the whole body, and analyse its studies."""
    intake = Intake(visit.store, visit.settings)
    intake.check_room(int(request.headers.get("content-length", 0)))
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise RefusalError("The zip is wrapped in a form.", "Send it as the body itself.")
    with refusing_full_disk(), visit.store.workspace() as folder:
        path = folder / "upload.zip"
        try:
            with path.open("wb") as file:
                async for chunk in request.stream():
                    await run_in_threadpool(file.write, chunk)
        except ClientDisconnect:
            raise RefusalError("The upload was cut short.", "Send it again.") from None
        return Uploaded(studies=await run_in_threadpool(intake.upload, path, visit.user))


@router.delete("/studies")
def delete_old_studies(
    visit: Visiting, older_than_days: Annotated[float, Query(gt=0, allow_inf_nan=False)]
) -> Deleted:
    """Delete studies by the age of their last image, except those with work or sending to do."""
    return Deleted(count=studies.delete_older_than(visit.store, older_than_days, visit.user))


@router.get("/studies/{study_id}")
def get_study(visit: Visiting, study_id: str) -> studies.StudyDetail:
    """Its state, its current result after review, its exports, files and audit trail."""
    return studies.study_detail(visit.store, study_id)


@router.delete("/studies/{study_id}", status_code=204)
def delete_study(visit: Visiting, study_id: str) -> None:
    """Delete its images, results and reviews. What was sent stays at the destination."""
    studies.delete(visit.store, study_id, visit.user)


@router.post("/studies/{study_id}/analyses", status_code=202)
def run_again(visit: Visiting, study_id: str, corrections: Corrections) -> studies.StudyDetail:
    """Analyse it again, with these corrections in place of earlier ones. It voids a sign-off."""
    studies.run_again(visit.store, study_id, corrections, visit.user)
    return studies.study_detail(visit.store, study_id)


@router.post("/studies/{study_id}/deliveries", status_code=202)
def send_again(visit: Visiting, study_id: str) -> studies.StudyDetail:
    """Send the results that stand to the destination now, writing them first if that failed."""
    studies.send_again(visit.store, study_id, visit.settings.destination, visit.user)
    return studies.study_detail(visit.store, study_id)


@router.get("/studies/{study_id}/files/{name:path}", response_class=FileResponse)
def get_file(visit: Visiting, study_id: str, name: str) -> FileResponse:
    """One of the study's `files`."""
    with visit.store.reading() as database:
        path = studies.files_of(visit.store, database, study_id).get(name)
    if path is None:
        raise NotFoundError("The study has no such file.", "A newer result may have replaced it.")
    if path.suffix == ".html":
        return FileResponse(path, headers=SELF_CONTAINED)
    return FileResponse(path, filename=path.name)


@router.get("/audit")
def get_audit_trail(visit: Visiting, after: Offset = 0, limit: Limit = 100) -> list[audit.Entry]:
    """Who did what, oldest first, from the entry after this id."""
    with visit.store.reading() as database:
        return audit.after(database, after, limit)
