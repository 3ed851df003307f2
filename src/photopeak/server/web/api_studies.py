"""Each study as a whole."""

from dataclasses import dataclass

from fastapi import APIRouter
from fastapi.responses import FileResponse, HTMLResponse
from pydantic import ConfigDict, with_config

from photopeak.imaging import ReadOptions
from photopeak.server.jobs import corrections
from photopeak.server.storage import audit, deletion, fetches
from photopeak.server.storage.desk import check_seen
from photopeak.server.storage.store import ConflictError, NotFoundError
from photopeak.server.storage.versions import study_row
from photopeak.server.web import studies
from photopeak.server.web.context import Number, Seen, Visiting
from photopeak.server.web.guard import SELF_CONTAINED

router = APIRouter(tags=["Studies"])


@with_config(ConfigDict(extra="forbid", str_max_length=200))
@dataclass(frozen=True, kw_only=True)
class Corrections(ReadOptions):
    """Values that supply or replace the headers', and the series to use, by number or UID."""


@router.get("/studies/{study_id}")
def get_study(visit: Visiting, study_id: str) -> studies.StudyDetail:
    """Its state, its current result after review, its exports, files and audit trail."""
    studies.wait_for_files(visit.store, study_id)
    return studies.study_detail(visit.store, study_id)


@router.delete("/studies/{study_id}", status_code=204)
def delete_study(
    visit: Visiting, study_id: str, version: Seen = None, revision: Seen = None
) -> None:
    """Delete its images, results and reviews. What was sent stays at the destination."""
    with visit.store.reading() as database:
        check_seen(database, study_id, version, revision)
    deletion.delete(visit.store, study_id, visit.user)


@router.post("/studies/{study_id}/analyses", status_code=202)
def run_again(
    visit: Visiting, study_id: str, body: Corrections, version: Seen = None, revision: Seen = None
) -> studies.StudyDetail:
    """Analyse it again, with these corrections in place of earlier ones.

    A result is replaced, and its sign-off voided, only once they have given a new one.
    """
    site = visit.settings.analysis
    corrections.run_again(visit.store, site, study_id, body, visit.user, version, revision)
    return studies.study_detail(visit.store, study_id)


@router.post("/studies/{study_id}/deliveries", status_code=202)
def send_again(visit: Visiting, study_id: str) -> studies.StudyDetail:
    """Send the results that stand to the destination now, writing them first if that failed."""
    studies.send_again(visit.store, study_id, visit.settings.destination, visit.user)
    return studies.study_detail(visit.store, study_id)


@router.post("/studies/{study_id}/fetches", status_code=202)
def fetch_prior(visit: Visiting, study_id: str) -> studies.StudyDetail:
    """Ask the archive now for the patient's last PET/CT before this one."""
    with visit.store.writing() as database:
        if visit.settings.archive is None:
            raise ConflictError("No archive is set.", "Add one to the server's settings.")
        if study_row(database, study_id)["version"] is None:
            raise ConflictError("The study has no result yet.", "Wait for it.")
        fetches.ask(database, study_id, again=True)
        audit.record(database, study_id, visit.user, "asked the archive for a prior")
    return studies.study_detail(visit.store, study_id)


@router.get("/studies/{study_id}/exports/{export}/report", response_class=HTMLResponse)
def get_exported_report(visit: Visiting, study_id: str, export: Number) -> HTMLResponse:
    """The report of one of the study's `exports`, even a superseded one."""
    report = studies.exported_report(visit.store, study_id, export)
    return HTMLResponse(report, headers=SELF_CONTAINED)


@router.get("/studies/{study_id}/files/{name:path}", response_class=FileResponse)
def get_file(visit: Visiting, study_id: str, name: str) -> FileResponse:
    """One of the study's `files`."""
    studies.wait_for_files(visit.store, study_id)
    with visit.store.reading() as database:
        path = studies.files_of(visit.store, database, study_id).get(name)
    if path is None:
        raise NotFoundError("The study has no such file.", "A newer result may have replaced it.")
    if path.suffix == ".html":
        return FileResponse(path, headers=SELF_CONTAINED)
    return FileResponse(path, filename=path.name)
