"""Each set of results that is written for others, and what the destination holds of it."""

import sqlite3
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, computed_field
from pydicom import Dataset

from photopeak.findings import Review
from photopeak.records import Record
from photopeak.reporting import Edition
from photopeak.server.storage import audit
from photopeak.server.storage.link import Link
from photopeak.server.storage.store import Database, Moment, Store, insert, update

State = Literal["preparing", "ready", "queued", "sent", "partly_sent", "failed", "cancelled"]
ObjectState = Literal["unsent", "unconfirmed", "stored", "refused", "not_taken"]
UNDELIVERED = "state IN ('queued', 'partly_sent', 'failed') AND error != '' AND NOT is_superseded"
# Nothing is written or sent while new images leave its study's result in doubt.
_IN_STATE = (
    "SELECT exports.*, changes FROM exports CROSS JOIN studies ON studies.id = study_id "
    "WHERE exports.state = ? AND studies.state = 'done'"
)
_GIVEN_OUT = "(held != 'none' OR state = 'ready')"
_OBJECT_TEXTS: dict[ObjectState, str] = {
    "stored": "stored",
    "unconfirmed": "sent, but not confirmed",
    "refused": "refused",
    "unsent": "not sent",
    "not_taken": "of a kind that is not taken",
}


class SentObject(Record):
    name: str
    """Of its file."""
    label: str
    uid: str
    state: ObjectState = "unsent"
    is_due: bool = True
    """Whether the next try includes it."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def text(self) -> str:
        return _OBJECT_TEXTS[self.state]


class Export(Record):
    id: int
    version: int
    edition: int
    """Its number in the descriptions of its series. The first shows none."""
    signed_by: str | None
    """Null for the automatic result."""
    state: State
    """`ready`: written, with no destination to send it to. `queued`: being tried."""
    is_superseded: bool
    sent_at: Moment | None
    error: str
    objects: list[SentObject]
    """Empty until sending has been tried."""
    account: str
    """What the destination holds of it."""


class Account(Record):
    """What the destination holds of a study's results, in words."""

    text: str
    tone: Literal["", "review", "problem"]
    loss: str
    """What deleting the study would cost beyond what the destination has. Empty if nothing."""


_OBJECTS = TypeAdapter(list[SentObject])


def add(
    database: Database, study_id: str, version: int, review: Review | None, link: Link | None
) -> None:
    supersede(database, study_id)
    query = f"SELECT coalesce(max(edition), 0) FROM exports WHERE study_id = ? AND {_GIVEN_OUT}"
    insert(
        database,
        "exports",
        study_id=study_id,
        version=version,
        review=review and review.model_dump_json(),
        link=(link or Link()).model_dump_json(),
        state="preparing",
        edition=database.execute(query, (study_id,)).fetchone()[0] + 1,
    )


def supersede(database: Database, study_id: str) -> None:
    standing = "study_id = ? AND NOT is_superseded"
    for (version,) in database.execute(
        f"SELECT version FROM exports WHERE {standing} AND held != 'none'", (study_id,)
    ).fetchall():
        audit.record(database, study_id, None, "superseded what was sent", f"of version {version}")
    database.execute(
        "UPDATE exports SET is_superseded = 1, "
        f"state = iif(state IN ('preparing', 'queued'), 'cancelled', state) WHERE {standing}",
        (study_id,),
    )


def next_due(store: Store, state: State, now: float) -> sqlite3.Row | None:
    query = f"{_IN_STATE} AND exports.due_at <= ? ORDER BY exports.due_at, exports.id LIMIT 1"
    return next(iter(store.rows(query, state, now)), None)


def is_still_due(database: Database, export: sqlite3.Row) -> bool:
    """Whether it is as `next_due` gave it: not withdrawn, and with no new images since."""
    query = f"{_IN_STATE} AND exports.id = ? AND changes = ?"
    values = (export["state"], export["id"], export["changes"])
    return database.execute(query, values).fetchone() is not None


def review_of(row: sqlite3.Row) -> Review:
    return Review.model_validate_json(row["review"] or "{}")


def link_of(row: sqlite3.Row) -> Link:
    return Link.model_validate_json(row["link"] or "{}")


def objects_of(row: sqlite3.Row) -> list[SentObject]:
    return _OBJECTS.validate_json(row["objects"])


def save_objects(database: Database, row: sqlite3.Row, objects: Sequence[SentObject]) -> None:
    states, held = {one.state for one in objects}, "none"
    if "stored" in states:
        held = "all" if len(states) == 1 else "some"
    elif "unconfirmed" in states:
        held = "unknown"
    update(
        database, "exports", row["id"], objects=_OBJECTS.dump_json([*objects]).decode(), held=held
    )


def folder_of(store: Store, row: sqlite3.Row) -> Path:
    name = f"{'signed' if row['review'] else 'unsigned'}-{review_of(row).revision}"
    return store.version_folder(row["study_id"], row["version"]) / name


def edition_of(database: Database, export: sqlite3.Row) -> Edition:
    earlier = database.execute(
        f"SELECT * FROM exports WHERE study_id = ? AND edition < ? AND {_GIVEN_OUT} ORDER BY id",
        (export["study_id"], export["edition"]),
    ).fetchall()
    signatures = [review_of(row).signature for row in earlier if row["review"]]
    reports = tuple(Dataset.from_json(row["report"]) for row in earlier if row["report"])
    return Edition(export["edition"], signatures[-1] if signatures else None, reports)


def rows_of(database: Database, study_id: str) -> list[sqlite3.Row]:
    query = "SELECT * FROM exports WHERE study_id = ? ORDER BY id"
    return database.execute(query, (study_id,)).fetchall()


def described(row: sqlite3.Row) -> Export:
    signature = review_of(row).signature
    stored: dict[str, Any] = {"objects": objects_of(row)}
    return Export(
        **dict(row) | stored,
        signed_by=signature.reader if signature else None,
        account=_holding(row),
    )


def account(database: Database, study_id: str) -> Account:
    rows = rows_of(database, study_id)
    standing = next((row for row in rows if not row["is_superseded"]), None)
    outdated = [row for row in rows if row["is_superseded"] and row["held"] != "none"]
    sentences, losses = [], []
    tone: Literal["", "review", "problem"] = ""
    if standing:
        sentences += [_holding(standing), standing["error"]]
        if standing["review"] and standing["held"] != "all":
            losses.append(f"{_holding(standing)} What has not arrived will never be sent.")
    if outdated and not (standing and standing["sent_at"]):
        tone, stale = "review", " ".join(map(_holding, outdated))
        sentences += [stale, "Nothing has replaced that yet."]
        losses.append(f"{stale} Nothing will ever replace that.")
    if standing and standing["error"]:
        tone = "problem"
    return Account(text=" ".join(filter(None, sentences)), tone=tone, loss=" ".join(losses))


def _holding(row: sqlite3.Row) -> str:
    where = row["destination"] or "PACS"
    kind = "superseded" if row["is_superseded"] else "signed" if row["review"] else "unsigned"
    what = f"the {kind} result" + (f" #{row['edition']}" if row["edition"] > 1 else "")
    if row["held"] == "all":
        return f"{where} holds {what}."
    if row["held"] == "none":
        return {
            "preparing": f"{what.capitalize()} is being written.",
            "failed": f"{what.capitalize()} could not be written.",
            "ready": f"{what.capitalize()} is written, and has not been sent anywhere.",
        }.get(row["state"], f"{where} holds nothing of {what}.")
    parts = [
        f"{text}: {_listed(members)}"
        for state, text in _OBJECT_TEXTS.items()
        if (members := [one for one in objects_of(row) if one.state == state])
    ]
    holds = "holds only part" if row["held"] == "some" else "may hold part"
    return f"{where} {holds} of {what}" + (f" ({'; '.join(parts)})." if parts else ".")


def _listed(objects: list[SentObject]) -> str:
    counts = Counter(one.label for one in objects)
    return ", ".join(label if n == 1 else f"{n} {label}s" for label, n in counts.items())
