"""Who did what, and when. Entries are only ever added."""

import time
from datetime import datetime

from photopeak.records import Record
from photopeak.server.store import Database, insert


class Entry(Record):
    id: int
    study_id: str | None
    at: datetime
    user: str | None
    """Null for the server itself."""
    action: str
    detail: str


def record(
    database: Database, study_id: str | None, user: str | None, action: str, detail: str = ""
) -> None:
    insert(
        database,
        "audit",
        study_id=study_id,
        at=time.time(),
        user=user,
        action=action,
        detail=detail,
    )


def of_study(database: Database, study_id: str) -> list[Entry]:
    rows = database.execute("SELECT * FROM audit WHERE study_id = ? ORDER BY id", (study_id,))
    return [Entry(**row) for row in rows]


def after(database: Database, entry_id: int, limit: int) -> list[Entry]:
    rows = database.execute(
        "SELECT * FROM audit WHERE id > ? ORDER BY id LIMIT ?", (entry_id, limit)
    )
    return [Entry(**row) for row in rows]
