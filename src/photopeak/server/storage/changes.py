"""Who changed what in a version's review: to tell colleagues, to find conflicts, and to undo."""

import json
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

from photopeak.findings import Decision
from photopeak.records import Record
from photopeak.server.storage import audit
from photopeak.server.storage.link import Choices
from photopeak.server.storage.store import (
    ConflictError,
    Database,
    Moment,
    NotFoundError,
    insert,
    update,
)

LOOK_AGAIN = "Look at it again first."
Kind = Literal["finding", "alert", "signature", "analysis", "comparison", "prior"]
"""`comparison` is a reader's choice of a prior or a pairing, and `prior` is news of the prior."""
Replaced = Mapping[int, Decision | None]
"""Each changed finding's decision until then, if it had one."""

# A change to several findings has a row for each. SQLite takes the other columns from the first.
_CHANGES = (
    "SELECT *, min(id), '[' || ifnull(group_concat(finding), '') || ']' AS ids FROM changes "
    "WHERE study_id = ? AND version = ? "
    "GROUP BY CASE kind WHEN 'finding' THEN -revision ELSE id END ORDER BY id"
)
_OF_REVISION = "study_id = ? AND version = ? AND revision = ?"


class Change(Record):
    id: int
    revision: int
    """Of the review that it gave."""
    at: Moment
    reader: str | None
    """Null for the server itself."""
    action: str
    detail: str
    kind: Kind
    findings: tuple[int, ...]
    alert: str | None
    is_spent: bool
    """It was undone, or is itself an undoing."""

    @property
    def sentence(self) -> str:
        return " ".join(filter(None, (self.reader, self.action, self.detail))).rstrip(".") + "."


@dataclass(frozen=True)
class History:
    """Of one version."""

    database: Database
    study_id: str
    version: int

    @property
    def changes(self) -> list[Change]:
        """Oldest first."""
        rows = self.database.execute(_CHANGES, (self.study_id, self.version))
        return [Change(**row, findings=(*sorted(json.loads(row["ids"])),)) for row in rows]

    def record(
        self,
        revision: int,
        reader: str | None,
        action: str,
        detail: str,
        kind: Kind,
        *,
        alert: str | None = None,
        replaced: Replaced | None = None,
        choices: Choices | None = None,
        undoes: Change | None = None,
    ) -> None:
        """In the audit trail too. `replaced` or `choices` is what stood until then."""
        rows: list[tuple[int | None, Record | None]] = [*(replaced or {}).items()]
        rows = rows or [(None, choices)]
        for position, (finding, decision) in enumerate(rows):
            insert(
                self.database,
                "changes",
                study_id=self.study_id,
                version=self.version,
                revision=revision,
                at=time.time(),
                reader=reader,
                action=action,
                detail="" if position else detail,
                kind=kind,
                finding=finding,
                alert=alert,
                replaced=decision and decision.model_dump_json(),
                is_spent=undoes is not None,
            )
        if undoes:
            where = (self.study_id, self.version, undoes.revision)
            self.database.execute(f"UPDATE changes SET is_spent = 1 WHERE {_OF_REVISION}", where)
        detail = f"{detail} (version {self.version})".strip()
        audit.record(self.database, self.study_id, reader, action, detail)

    def announce(self, revision: int, action: str, detail: str) -> None:
        """News of the prior. While a colleague works on that, the same news is told once."""
        last = self.changes[-1:]
        if [(one.kind, one.action, one.detail) for one in last] == [("prior", action, detail)]:
            update(self.database, "changes", last[0].id, revision=revision, at=time.time())
        else:
            self.record(revision, None, action, detail, "prior")

    def check_seen(
        self, revision: int | None, findings: Collection[int] = (), kinds: Collection[Kind] = ()
    ) -> None:
        """Refuses if it has changed since `revision`: these findings and kinds, or else at all."""
        if revision is None:
            return
        is_whole = not (findings or kinds)
        missed = [
            one
            for one in self.changes
            if one.revision > revision
            and one.kind != "analysis"
            and (is_whole or set(findings) & set(one.findings) or one.kind in ("signature", *kinds))
        ]
        if missed:
            sentences = " ".join(one.sentence for one in missed[-3:])
            raise ConflictError(f"The review has changed meanwhile: {sentences}", LOOK_AGAIN)

    def to_undo(self, change_id: int, reader: str) -> tuple[Change, Replaced | Choices]:
        """A reader's own change that nothing rests on yet, and what it replaced."""
        standing = [one for one in self.changes if one.id >= change_id and not one.is_spent]
        if not standing or standing[0].id != change_id:
            raise NotFoundError("There is no such change.", "It may have been undone already.")
        change, *later = standing
        if change.reader != reader or change.kind not in ("finding", "alert", "comparison"):
            raise ConflictError(
                "Only your own decisions and acknowledgements can be undone.",
                "Make a change of your own instead.",
            )
        for one in later:
            is_own_alert = change.alert and (one.alert, one.reader) == (change.alert, reader)
            is_built_on = one.kind == "signature" or one.kind == change.kind == "comparison"
            if is_built_on or is_own_alert or set(one.findings) & set(change.findings):
                raise ConflictError(f"That can no longer be undone: {one.sentence}", LOOK_AGAIN)
        if change.kind == "comparison":
            stored = self.database.execute(
                "SELECT replaced FROM changes WHERE id = ?", (change.id,)
            )
            return change, Choices.model_validate_json(stored.fetchone()[0])
        rows = self.database.execute(
            f"SELECT finding, replaced FROM changes WHERE {_OF_REVISION} AND finding IS NOT NULL",
            (self.study_id, self.version, change.revision),
        )
        return change, {n: Decision.model_validate_json(one) if one else None for n, one in rows}
