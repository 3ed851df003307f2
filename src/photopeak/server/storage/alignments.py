"""Each study laid on its priors: the slow part of a comparison, which the worker does once."""

import sqlite3
import time
from dataclasses import dataclass
from functools import lru_cache

from photopeak.findings import Alert
from photopeak.follow_up import Registration, SamePatient
from photopeak.server.storage.store import Database, Store
from photopeak.server.storage.versions import Version

_OF_PAIR = "study_id = ? AND version = ? AND prior_id = ? AND prior_version = ?"
_registration = lru_cache(8)(Registration.model_validate_json)


@dataclass(frozen=True)
class Alignment:
    same_patient: SamePatient | None = None
    registration: Registration | None = None
    problem: str = ""
    """Why there is no registration."""


def find(database: Database, version: Version, prior_id: str, number: int) -> Alignment | None:
    """None until it has been made."""
    row = database.execute(
        f"SELECT * FROM alignments WHERE {_OF_PAIR} AND due_at IS NULL",
        (version.study_id, version.number, prior_id, number),
    ).fetchone()
    if row is None:
        return None
    return Alignment(
        SamePatient.model_validate_json(row["same_patient"]) if row["same_patient"] else None,
        _registration(row["registration"]) if row["registration"] else None,
        row["problem"],
    )


def ask(database: Database, version: Version, prior: Version) -> None:
    database.execute(
        "INSERT OR IGNORE INTO alignments (study_id, version, prior_id, prior_version, due_at) "
        "VALUES (?, ?, ?, ?, ?)",
        (version.study_id, version.number, prior.study_id, prior.number, time.time()),
    )


def renew(database: Database, version: Version) -> None:
    """All that involve a study with a new version. A mismatch stands until it is checked again."""
    for number, study in (("version", "study_id"), ("prior_version", "prior_id")):
        database.execute(
            f"UPDATE alignments SET {number} = ?, due_at = ? WHERE {study} = ?",
            (version.number, time.time(), version.study_id),
        )


def retry(database: Database, study_id: str) -> None:
    """Those that gave no registration."""
    query = "UPDATE alignments SET due_at = ? WHERE study_id = ? AND registration IS NULL"
    database.execute(query, (time.time(), study_id))


def next_due(store: Store) -> sqlite3.Row | None:
    query = "SELECT * FROM alignments WHERE due_at IS NOT NULL ORDER BY due_at LIMIT 1"
    return next(iter(store.rows(query)), None)


def save(database: Database, row: sqlite3.Row, made: Alignment) -> None:
    database.execute(
        "UPDATE alignments SET due_at = NULL, same_patient = coalesce(?, same_patient), "
        f"registration = ?, problem = ? WHERE {_OF_PAIR}",
        (
            made.same_patient and made.same_patient.model_dump_json(),
            made.registration and made.registration.model_dump_json(),
            made.problem,
            *(row[name] for name in ("study_id", "version", "prior_id", "prior_version")),
        ),
    )


def alerts(database: Database, version: Version) -> tuple[Alert, ...]:
    """One for each study of its patient ID with another anatomy, be it still the prior or not."""
    rows = database.execute(
        "SELECT prior.id, prior.date, same_patient FROM alignments "
        "JOIN studies AS prior ON prior.id = alignments.prior_id "
        "JOIN studies AS own ON own.id = study_id AND own.patient_id = prior.patient_id "
        "WHERE study_id = ? AND alignments.version = ? AND same_patient IS NOT NULL "
        "ORDER BY prior.date, prior.id",
        (version.study_id, version.number),
    )
    checks = ((row, SamePatient.model_validate_json(row["same_patient"])) for row in rows)
    return tuple(
        Alert(
            kind="identity",
            code=f"prior-{row['id']}",
            text=f"This study and that of {row['date']} have one patient ID, but may be of two "
            f"people. {check.reason}",
        )
        for row, check in checks
        if check.verdict == "mismatch"
    )
