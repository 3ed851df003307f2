"""A study's results, one version for each analysis, each with its review."""

import sqlite3
import time
import zipfile
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from photopeak.findings import Result, Review, ReviewJson
from photopeak.imaging import ReadOptions
from photopeak.records import Record
from photopeak.reporting import wording
from photopeak.server.storage import audit, exports, viewer, worklist
from photopeak.server.storage.link import Link
from photopeak.server.storage.store import (
    Database,
    NotFoundError,
    Store,
    flush,
    insert,
    move_in,
    update,
)


class Input(Record):
    """What a version was made from."""

    options: ReadOptions
    """With both series named."""
    digest: str


def study_row(database: Database, study_id: str) -> sqlite3.Row:
    row: sqlite3.Row = database.execute("SELECT * FROM listed WHERE id = ?", (study_id,)).fetchone()
    if row is None:
        raise NotFoundError("There is no such study.", "It may have been deleted.")
    return row


@lru_cache(maxsize=128)
def _parsed(kind: type[Record], text: str) -> Any:
    """Each slice and each poll asks again. The same text gives the very same record."""
    return kind.model_validate_json(text)


@dataclass(frozen=True)
class Version:
    study_id: str
    number: int
    input: Input
    automatic: Result
    review: Review
    link: Link | None = None
    """None for one that version 1 of the database left, until it is changed."""

    @classmethod
    def load(cls, database: Database, study_id: str, number: int) -> Self:
        row = database.execute(
            "SELECT * FROM versions WHERE study_id = ? AND number = ?", (study_id, number)
        ).fetchone()
        if row is None:
            raise NotFoundError("There is no such result.", "The study's page lists its versions.")
        return cls(
            study_id,
            number,
            Input.model_validate_json(row["input"]),
            _parsed(Result, row["result"]),
            _parsed(Review, row["review"]),
            _parsed(Link, row["link"]) if row["link"] else None,
        )

    @property
    def result(self) -> Result:
        """The automatic result, with what its comparison adds."""
        return self.automatic.model_copy(update={"follow_up": self.link and self.link.follow_up})

    @property
    def reviewed(self) -> Result:
        return self.result.after(self.review)

    @property
    def as_json(self) -> ReviewJson:
        return ReviewJson.of(self.result, self.review)


def add_version(database: Database, study_id: str, source: Input, result: Result) -> Version:
    count = database.execute("SELECT count(*) FROM versions WHERE study_id = ?", (study_id,))
    version = Version(study_id, count.fetchone()[0] + 1, source, result, Review())
    insert(
        database,
        "versions",
        study_id=study_id,
        number=version.number,
        created_at=time.time(),
        input=source.model_dump_json(),
        result=result.model_dump_json(),
        review="{}",
        files_due_at=time.time(),
    )
    update(database, "studies", study_id, time=result.study.time, **worklist.labels(result.study))
    save_review(database, version)
    return version


def save_review(database: Database, version: Version) -> None:
    """Of the current version, whose place on the worklist follows."""
    database.execute(
        "UPDATE versions SET review = ?, link = ? WHERE study_id = ? AND number = ?",
        (
            version.review.model_dump_json(),
            version.link and version.link.model_dump_json(),
            version.study_id,
            version.number,
        ),
    )
    reviewed = version.reviewed
    alerts = [
        one.text for one in reviewed.alerts if one.kind == "identity" and not one.acknowledged
    ]
    update(
        database,
        "studies",
        version.study_id,
        version=version.number,
        outcome="signed" if reviewed.signature else "identity" if alerts else reviewed.priority,
        summary=" ".join([*alerts, wording.verdict(reviewed)]),
        response=reviewed.follow_up and reviewed.follow_up.response,
    )


def pack(store: Store, study_id: str, number: int, workspace: Path) -> Path:
    """A version that is about to be replaced, as a zip, so that no old file passes for current."""
    folder, packed = store.version_folder(study_id, number), workspace / "old.zip"
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for path in sorted(folder.rglob("*")):
            if path.is_file() and path.parent.name != viewer.FOLDER:
                archive.write(path, path.relative_to(folder))
    flush(packed)
    return packed


def retire(store: Store, database: Database, study_id: str, number: int, packed: Path) -> None:
    """Its review stays as it was, but a signature on it no longer stands."""
    folder = store.version_folder(study_id, number)
    move_in(packed, folder.with_suffix(".zip"))
    store.discard(database, folder)
    if signature := Version.load(database, study_id, number).review.signature:
        detail = f"of version {number} by {signature.reader}"
        audit.record(database, study_id, None, "voided the sign-off", detail)
    exports.supersede(database, study_id)
    update(database, "studies", study_id, version=None, outcome=None, summary="")
