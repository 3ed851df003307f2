"""The queue: analyse each study that has gone quiet, and write what was signed off.

Work is found in the database and crossed off in the transaction that records its outcome, so
whatever a crash interrupts is simply found again.
"""

import sqlite3
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from photopeak.findings import Result, carry_over
from photopeak.server.fields import explained
from photopeak.server.jobs import corrections, work
from photopeak.server.jobs.choice import SERIES
from photopeak.server.jobs.corrections import OPTIONS, Trial
from photopeak.server.jobs.worker import Analyser, JobError
from photopeak.server.logs import log
from photopeak.server.settings import DestinationSettings, Settings
from photopeak.server.storage import audit, exports, fetches, versions
from photopeak.server.storage.changes import History
from photopeak.server.storage.desk import summary
from photopeak.server.storage.store import Database, Store, move_in, update
from photopeak.server.storage.versions import Version
from photopeak.server.storage.viewer import open_viewer

_LEAST_ROOM_MB = 200
_FULL_DISK_PAUSE_S = 30
_DUE = (
    f"SELECT * FROM studies WHERE due_at <= ? AND NOT ({fetches.IS_ARRIVING}) "
    "ORDER BY is_fetched, due_at LIMIT 1"
)
_Answer = TypeVar("_Answer")


@dataclass(frozen=True)
class JobQueue:
    store: Store
    settings: Settings
    worker: Analyser

    def step(self) -> bool:
        """Whether there was work. A reader's sign-off goes before the queue of analyses."""
        if export := exports.next_due(self.store, "preparing", time.time()):
            self._export(export)
            return True
        due = self.store.rows(_DUE, time.time())
        if due:
            self._analyse(due[0])
        return bool(due)

    def _analyse(self, study: sqlite3.Row) -> None:
        study_id, number, trial = study["id"], study["version"], Trial.of(study)
        with self.store.writing() as database:
            if not _is_unchanged(database, study_id, study["changes"]):
                return
            update(database, "studies", study_id, state="analysing")
        try:
            with self.store.reading() as database:
                last = Version.load(database, study_id, number).input if number else None
            with self.store.workspace() as workspace:
                job = partial(
                    work.analyse,
                    self.store.folder(study_id) / "images",
                    options=trial.options if trial else OPTIONS.validate_json(study["options"]),
                    basis=trial.basis if trial else SERIES.validate_json(study["basis"]),
                    site=self.settings.analysis,
                    last=last,
                    forced=bool(study["is_forced"]),
                )
                outcome, out = self._run(job, workspace)
                is_replaced = number and outcome.made
                packed = (
                    versions.pack(self.store, study_id, number, workspace) if is_replaced else None
                )
                with self.store.writing() as database:
                    if _is_unchanged(database, study_id, study["changes"]):
                        if outcome.made:
                            self._install(database, study, outcome.made, out, packed)
                        self._record(database, study, outcome)
        except Exception as error:  # Whatever it is, the queue behind it must move on.
            self._record_failure(study, error)
        if number:
            open_viewer.cache_clear()
            self.store.purge()

    def _install(
        self,
        database: Database,
        study: sqlite3.Row,
        made: tuple[versions.Input, Result],
        out: Path,
        packed: Path | None,
    ) -> None:
        """The new version, in place of the one that is `packed`."""
        study_id, number = study["id"], study["version"]
        if packed:
            versions.retire(self.store, database, study_id, number, packed)
        version = versions.add_version(database, study_id, *made)
        move_in(out, self.store.version_folder(study_id, version.number))
        if packed:
            self._carry_over(database, study, version)
        destination = self._destination_of(database, study_id)
        if destination and destination.send == "all":
            exports.add(database, study_id, version.number, None)
        if self.settings.archive:
            fetches.ask(database, study_id)

    def _destination_of(self, database: Database, study_id: str) -> DestinationSettings | None:
        """A prior is the archive's own study, to which nobody has asked us to add."""
        is_fetched = versions.study_row(database, study_id)["is_fetched"]
        return None if is_fetched else self.settings.destination

    def _carry_over(self, database: Database, study: sqlite3.Row, version: Version) -> None:
        earlier = Version.load(database, study["id"], study["version"])
        canvas = open_viewer(self.store.version_folder(study["id"], version.number)).canvas
        review, lost = carry_over(earlier.result, earlier.review, version.result, canvas)
        versions.save_review(database, replace(version, review=review))
        history = History(database, study["id"], version.number)
        if trial := Trial.of(study):
            history.record(0, trial.reader, "ran it again with", trial.described, "analysis")
        for one in lost:
            what = f"version {earlier.number}'s {one.verdict or 'changed'} {summary(one)}"
            history.record(0, None, "could not carry over", what, "analysis")

    def _record(self, database: Database, study: sqlite3.Row, outcome: work.Outcome) -> None:
        study_id, due_at, trial = study["id"], None, Trial.of(study)
        state = {"new": "done", "unchanged": "done"}.get(outcome.kind, outcome.kind)
        series = SERIES.dump_json(outcome.series).decode()
        if trial and state != "done":
            corrections.abandon(database, study, trial, outcome.message, outcome.field)
            return
        if trial:
            corrections.adopt(database, study_id, trial)
        if trial or (state == "done" and not study["version"]):
            update(database, "studies", study_id, basis=series)
        if outcome.kind == "incomplete":
            deadline = study["received_at"] + 60 * self.settings.analysis.wait_minutes
            is_awaited = time.time() < deadline and not study["is_forced"]
            state, due_at = ("waiting", deadline) if is_awaited else ("refused", None)
        if state == "not_applicable" and study["version"]:
            state = "refused"  # A result that is now in doubt needs a reader.
        if state == "not_applicable":
            fetches.look_further(database, study_id)
        update(
            database,
            "studies",
            study_id,
            state=state,
            due_at=due_at,
            is_forced=False,
            message=outcome.message,
            field=outcome.field,
            series=series,
        )
        actions = {"new": "analysed", "unchanged": "found the input unchanged"}
        action = actions.get(outcome.kind, state.replace("_", " "))
        number = versions.study_row(database, study_id)["version"]
        detail = f"version {number}" if outcome.made else outcome.message
        audit.record(database, study_id, None, action, detail)
        log.info("Study %s: %s.", study_id, action)

    def _record_failure(self, study: sqlite3.Row, error: Exception) -> None:
        with self.store.writing() as database:
            if not _is_unchanged(database, study["id"], study["changes"]):
                return
            if due_at := self._when_there_may_be_room(study["id"]):
                message = "Waiting for room on the disk."
                update(
                    database, "studies", study["id"], state="queued", due_at=due_at, message=message
                )
                return
            message = f"The analysis failed. {explained(error)}"
            if trial := Trial.of(study):
                corrections.abandon(database, study, trial, message, None)
            else:
                update(
                    database, "studies", study["id"], state="failed", due_at=None, message=message
                )
                audit.record(database, study["id"], None, "failed", explained(error))
        log.exception("Study %s: failed.", study["id"])

    def _export(self, export: sqlite3.Row) -> None:
        study_id, number = export["study_id"], export["version"]
        try:
            with self.store.reading() as database:
                version = Version.load(database, study_id, number)
                edition = exports.edition_of(database, export)
            job = partial(
                work.export,
                self.store.folder(study_id) / "images",
                self.store.version_folder(study_id, number),
                source=version.input,
                result=version.result,
                review=exports.review_of(export),
                edition=edition,
            )
            with self.store.workspace() as workspace:
                _, out = self._run(job, workspace)
                with self.store.writing() as database:
                    if exports.is_still_due(database, export):
                        move_in(out, exports.folder_of(self.store, export))
                        state = "queued" if self._destination_of(database, study_id) else "ready"
                        update(database, "exports", export["id"], state=state, error="")
        except Exception as error:  # Whatever it is, the queue behind it must move on.
            with self.store.writing() as database:
                if not exports.is_still_due(database, export):
                    return
                if due_at := self._when_there_may_be_room(study_id):
                    update(database, "exports", export["id"], due_at=due_at)
                    return
                problem = explained(error)
                update(database, "exports", export["id"], state="failed", error=problem)
                audit.record(database, study_id, None, "could not export", problem)
            log.exception("Study %s: could not export.", study_id)

    def _run(self, job: Callable[[Path], _Answer], workspace: Path) -> tuple[_Answer, Path]:
        """With its output folder. A job gets a second try: the process may have died before it."""
        try:
            return self.worker.run(job, workspace / "first"), workspace / "first"
        except JobError:
            return self.worker.run(job, workspace / "second"), workspace / "second"

    def _when_there_may_be_room(self, study_id: str) -> float | None:
        """None if the disk is not what is wrong."""
        if self.store.free_mb >= _LEAST_ROOM_MB:
            return None
        log.warning("Study %s: the disk is full, so it waits for room.", study_id)
        return time.time() + _FULL_DISK_PAUSE_S


def _is_unchanged(database: Database, study_id: str, changes: int) -> bool:
    query = "SELECT 1 FROM studies WHERE id = ? AND changes = ?"
    return database.execute(query, (study_id, changes)).fetchone() is not None
