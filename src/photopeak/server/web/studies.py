"""One study as a whole: all that is known of it, and sending it again."""

import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from photopeak.findings import Review, ReviewJson, Stamp
from photopeak.imaging import ReadOptions
from photopeak.records import Record
from photopeak.reporting import wording
from photopeak.server.jobs.choice import SERIES, SeriesEntry
from photopeak.server.jobs.corrections import OPTIONS, Trial
from photopeak.server.settings import DestinationSettings
from photopeak.server.storage import audit, exports, fetches
from photopeak.server.storage.changes import Change, History
from photopeak.server.storage.link import Link
from photopeak.server.storage.store import (
    ConflictError,
    Database,
    Moment,
    NotFoundError,
    Store,
    update,
)
from photopeak.server.storage.versions import Version, study_row
from photopeak.server.storage.worklist import WorklistRow
from photopeak.server.web.course import CourseEntry, Fates, course_of

_REPORT = "reviewed.html"
_FILES_WAIT_S = 50
_SUPERSEDED = '<h1 role="alert"><mark>Superseded: this report no longer stands.</mark></h1>'


class VersionEntry(Record):
    number: int
    created_at: Moment
    signature: Stamp | None
    """Void unless this is the study's current version."""


class StudyDetail(WorklistRow):
    field: str | None
    """The correction that would settle `message`."""
    options: ReadOptions
    correcting: str | None
    """The reader whose correction is being tried. Until it gives a result, nothing changes."""
    series: list[SeriesEntry]
    result: ReviewJson | None
    link: Link | None
    """Its prior, its `comparison`, and a reader's choices. Once it is signed, as they were then."""
    fates: Fates | None
    course: list[CourseEntry]
    """The patient's studies, this one among them, oldest first."""
    is_notice_seen: bool
    fetch: fetches.Fetch | None
    """How the search of the archive for its prior stands."""
    text: str
    """For pasting into a report."""
    changes: list[Change]
    """Of the current version, oldest first."""
    versions: list[VersionEntry]
    exports: list[exports.Export]
    files: list[str]
    audit: list[audit.AuditEntry]


def study_detail(store: Store, study_id: str) -> StudyDetail:
    with store.reading() as database:
        row = study_row(database, study_id)
        version = Version.load(database, study_id, row["version"]) if row["version"] else None
        versions = database.execute(
            "SELECT number, created_at, review FROM versions WHERE study_id = ? ORDER BY number",
            (study_id,),
        )
        stored: dict[str, Any] = {
            "options": OPTIONS.validate_json(row["options"]),
            "series": SERIES.validate_json(row["series"]),
            "field": row["field"] if row["message"] else None,
            "changes": History(database, study_id, row["version"]).changes,
        }
        trial, comparison = Trial.of(row), version and version.link and version.link.comparison
        return StudyDetail(
            **dict(row) | stored,
            account=exports.account(database, study_id),
            result=version.as_json if version else None,
            link=version.link if version else None,
            fates=Fates.of(comparison) if comparison else None,
            course=course_of(database, row),
            is_notice_seen=row["notice"] == row["notice_seen"],
            fetch=fetches.of_study(database, study_id),
            correcting=trial.reader if trial else None,
            text="\n".join(wording.report_lines(version.reviewed)) if version else "",
            versions=[
                VersionEntry(**one, signature=Review.model_validate_json(one["review"]).signature)
                for one in versions
            ],
            exports=list(map(exports.described, exports.rows_of(database, study_id))),
            files=list(files_of(store, database, study_id)),
            audit=audit.of_study(database, study_id),
        )


def wait_for_files(store: Store, study_id: str) -> None:
    """A result is listed before its report is written. Whoever asks for that waits a moment."""
    query = "SELECT 1 FROM versions WHERE study_id = ? AND files_due_at BETWEEN ?2 - ?3 AND ?2"
    while store.rows(query, study_id, time.time(), _FILES_WAIT_S):
        time.sleep(0.05)


def files_of(store: Store, database: Database, study_id: str) -> dict[str, Path]:
    """What may be downloaded, by name. A request only ever picks from these."""
    root, number = store.folder(study_id), study_row(database, study_id)["version"]
    folders = [store.version_folder(study_id, number)] if number else []
    rows = exports.rows_of(database, study_id)
    folders += [exports.folder_of(store, row) for row in rows if not row["is_superseded"]]
    paths = [path for folder in folders for path in sorted(folder.glob("*.*"))]
    paths += sorted(root.glob("version-*.zip"))
    return {path.relative_to(root).as_posix(): path for path in paths}


def exported_report(store: Store, study_id: str, export_id: int) -> str:
    """The page that went with an export, wherever it now lies. A superseded one says so."""
    with store.reading() as database:
        rows = [row for row in exports.rows_of(database, study_id) if row["id"] == export_id]
    for row in rows:
        path = exports.folder_of(store, row) / _REPORT
        with suppress(FileNotFoundError, KeyError):
            if path.exists():
                content = path.read_bytes()
            else:
                with ZipFile(path.parents[1].with_suffix(".zip")) as archive:
                    content = archive.read(f"{path.parent.name}/{_REPORT}")
            notice = _SUPERSEDED if row["is_superseded"] else ""
            return re.sub("<body[^>]*>", rf"\g<0>{notice}", content.decode(), count=1)
    raise NotFoundError("There is no such report.", "It may not have been written.")


def send_again(
    store: Store, study_id: str, destination: DestinationSettings | None, user: str
) -> None:
    with store.writing() as database:
        if study_row(database, study_id)["is_fetched"]:
            raise ConflictError(
                "This study was fetched as a prior, so its results are not sent.",
                "Send or upload it to put it on the worklist.",
            )
        standing = [row for row in exports.rows_of(database, study_id) if not row["is_superseded"]]
        if not standing:
            raise ConflictError("There is nothing to send.", "Sign the result off first.")
        (row,) = standing
        state = "preparing" if row["state"] in ("preparing", "failed") else "queued"
        if state == "queued" and destination is None:
            raise ConflictError("No destination is set.", "Add one to the server's settings.")
        update(database, "exports", row["id"], state=state, attempts=0, due_at=0, error="")
        audit.record(database, study_id, user, "asked to send again", f"version {row['version']}")
