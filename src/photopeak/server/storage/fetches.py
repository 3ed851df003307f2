"""Each study's search of the archive for its prior, and what the archive was asked to send."""

import sqlite3
import time
from collections.abc import Iterable
from typing import Literal

from photopeak.records import Record
from photopeak.server.storage.store import Database, Store

State = Literal["searching", "retrieving", "done", "retrying", "failed"]
IS_ARRIVING = (
    "is_fetched AND id IN "
    "(SELECT parts.study_id FROM wanted JOIN parts USING (study_uid) WHERE until IS NULL)"
)
"""SQL on the table `studies`: the archive has sent only part of it."""
_LATE_S = 3600


class Fetch(Record):
    state: State
    text: str


def ask(database: Database, study_id: str, *, again: bool = False) -> None:
    """Once for each patient ID that the study has borne, unless it is asked for `again`."""
    database.execute(
        "INSERT OR REPLACE INTO fetches (study_id, patient_id, state, due_at, text) "
        "SELECT id, patient_id, 'searching', ?, 'The archive is being asked for a prior.' "
        "FROM studies WHERE id = ? AND (? OR NOT is_fetched AND NOT EXISTS "
        "(SELECT 1 FROM fetches WHERE study_id = id AND patient_id = studies.patient_id))",
        (time.time(), study_id, again),
    )


def look_further(database: Database, fetched_id: str) -> None:
    """For whichever study asked for this one, which has turned out to be of no use."""
    for (study_id,) in database.execute(
        "SELECT DISTINCT wanted.study_id FROM wanted JOIN parts USING (study_uid) "
        "WHERE parts.study_id = ?",
        (fetched_id,),
    ).fetchall():
        ask(database, study_id, again=True)


def next_due(store: Store) -> sqlite3.Row | None:
    query = "SELECT * FROM fetches WHERE due_at <= ? ORDER BY due_at LIMIT 1"
    return next(iter(store.rows(query, time.time())), None)


def save(
    database: Database, fetch: sqlite3.Row, state: State, text: str, due_at: float | None
) -> None:
    """Unless it has been asked for anew meanwhile."""
    database.execute(
        "UPDATE fetches SET state = ?1, text = ?2, due_at = ?3, "
        "attempts = attempts + (?1 = 'retrying') WHERE study_id = ?4 AND due_at = ?5",
        (state, text, due_at, fetch["study_id"], fetch["due_at"]),
    )


def of_study(database: Database, study_id: str) -> Fetch | None:
    row = database.execute("SELECT * FROM fetches WHERE study_id = ?", (study_id,)).fetchone()
    return Fetch(**row) if row else None


def want(database: Database, fetch: sqlite3.Row, study_uids: Iterable[str]) -> None:
    database.executemany(
        "INSERT OR REPLACE INTO wanted SELECT ?, ?, id, NULL FROM studies WHERE id = ?",
        [(one, fetch["patient_id"], fetch["study_id"]) for one in study_uids],
    )


def complete(database: Database, study_uid: str) -> None:
    """The archive says that it has sent all. Some say so at once, and only then begin."""
    arrived = database.execute("SELECT study_id FROM parts WHERE study_uid = ?", (study_uid,))
    until = time.time() + (0 if arrived.fetchone() else _LATE_S)
    database.execute("UPDATE wanted SET until = ? WHERE study_uid = ?", (until, study_uid))


def patient_wanted(database: Database, study_uid: str) -> str | None:
    """Whose this study must be, if the archive may now be sending it at our request."""
    row = database.execute(
        "SELECT wanted.patient_id FROM wanted JOIN fetches USING (study_id) "
        "WHERE study_uid = ? AND (until > ? OR until IS NULL AND state = 'retrieving')",
        (study_uid, time.time()),
    ).fetchone()
    return str(row[0]) if row else None
