"""Deleting studies: one, or all that are old."""

import time

from photopeak.records import Record
from photopeak.server.storage import audit, exports, fetches, following
from photopeak.server.storage.store import ConflictError, Database, Store
from photopeak.server.storage.versions import study_row
from photopeak.server.storage.viewer import open_viewer

_ASKED_FOR = (
    "SELECT parts.study_id FROM wanted JOIN parts USING (study_uid) WHERE wanted.study_id = ?"
)
_UNREAD_PRIORS = (
    "SELECT id FROM studies WHERE patient_id = ?1 AND is_fetched "
    "AND NOT EXISTS (SELECT 1 FROM changes WHERE study_id = studies.id AND reader IS NOT NULL) "
    "AND NOT EXISTS (SELECT 1 FROM studies WHERE patient_id = ?1 AND NOT is_fetched)"
)


class OldStudies(Record):
    """What deleting by age would take."""

    count: int
    unsigned: int
    """Of those, how many are still to be read."""
    undelivered: int
    """How many have a signed result that PACS lacks, or leave it with a superseded one."""
    kept: int
    """Further old studies, which stay since they have work or sending to do."""


def delete(store: Store, study_id: str, user: str) -> None:
    with store.writing() as database:
        patient_id = study_row(database, study_id)["patient_id"]
        _delete(store, database, study_id, user)
        # Nobody would see them, or think of deleting them.
        for (prior_id,) in database.execute(_UNREAD_PRIORS, (patient_id,)).fetchall():
            _delete(store, database, prior_id, user)
    _erase(store)


def delete_unfinished(store: Store, study_id: str) -> None:
    """What the archive sent of a study's prior before it gave up, which must not pass for all."""
    with store.writing() as database:
        for (part,) in database.execute(
            f"SELECT id FROM studies WHERE id IN ({_ASKED_FOR}) AND {fetches.IS_ARRIVING}",
            (study_id,),
        ).fetchall():
            _delete(store, database, part, None)
        database.execute("DELETE FROM wanted WHERE study_id = ? AND until IS NULL", (study_id,))
    _erase(store)


def old_studies(database: Database, days: float) -> OldStudies:
    idle, kept = _older_than(database, days)
    return OldStudies(
        count=len(idle),
        unsigned=sum(category not in ("signed", "not_applicable") for category in idle.values()),
        undelivered=sum(bool(exports.account(database, study_id).loss) for study_id in idle),
        kept=kept,
    )


def delete_older_than(
    store: Store, days: float, user: str | None, expected: int | None = None
) -> int:
    """How many were deleted. None is, unless there are as many as `expected`."""
    with store.writing() as database:
        idle, _ = _older_than(database, days)
        if expected not in (None, len(idle)):
            raise ConflictError(
                f"That would now delete {len(idle)}, not {expected}.", "Look at the count again."
            )
        for study_id in idle:
            _delete(store, database, study_id, user, is_routine=True)
    if idle:
        _erase(store)
    return len(idle)


def _older_than(database: Database, days: float) -> tuple[dict[str, str], int]:
    """By their last image: the category of each that may go, and how many must stay."""
    old = database.execute(
        "SELECT id, iif(is_fetched, 'not_applicable', category), "
        "due_at IS NOT NULL OR delivery IN ('preparing', 'queued', 'failed') "
        "FROM listed WHERE received_at < ?",
        (time.time() - days * 86_400,),
    ).fetchall()
    idle = {study_id: category for study_id, category, is_busy in old if not is_busy}
    return idle, len(old) - len(idle)


def _delete(
    store: Store, database: Database, study_id: str, user: str | None, is_routine: bool = False
) -> None:
    """Who did what stays in the audit trail. The details, which may describe the patient, go."""
    dependents = following.dependents(database, study_id)
    database.execute("DELETE FROM studies WHERE id = ?", (study_id,))
    following.spread(store, database, dependents, is_routine)
    database.execute("UPDATE audit SET detail = '' WHERE study_id = ?", (study_id,))
    audit.record(database, study_id, user, "deleted")
    store.discard(database, store.folder(study_id))


def _erase(store: Store) -> None:
    open_viewer.cache_clear()
    store.purge()
    store.erase_journal()
