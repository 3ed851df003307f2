"""The queue: analyse each study that has gone quiet, and do what follows from each result.

Work is found in the database and crossed off in the transaction that records its outcome, so
whatever a crash interrupts is simply found again.
"""

import sqlite3
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from photopeak.findings import Result, carry_over
from photopeak.server.fields import explained
from photopeak.server.jobs import corrections, work
from photopeak.server.jobs.choice import SERIES
from photopeak.server.jobs.corrections import OPTIONS, Trial
from photopeak.server.jobs.sequels import Sequels
from photopeak.server.jobs.worker import Analyser, run_in, when_there_may_be_room
from photopeak.server.logs import log
from photopeak.server.settings import Settings
from photopeak.server.storage import alignments, audit, exports, fetches, following, versions
from photopeak.server.storage.changes import History
from photopeak.server.storage.desk import summary
from photopeak.server.storage.link import Link
from photopeak.server.storage.store import Database, Store, move_in, update
from photopeak.server.storage.versions import Version
from photopeak.server.storage.viewer import open_viewer

_FORESIGHT_S = 0.25
"""A study that settles before the queue is next looked at is waited for."""
_DUE = (
    f"SELECT * FROM studies WHERE due_at <= ? AND NOT ({fetches.IS_ARRIVING}) "
    "ORDER BY is_fetched, due_at LIMIT 1"
)


@dataclass(frozen=True)
class JobQueue:
    store: Store
    settings: Settings
    worker: Analyser

    def step(self) -> bool:
        """Whether there was work. A result's sequels and a sign-off go before the next analysis."""
        if self._sequels.step():
            return True
        if due := self.store.rows(_DUE, time.time() + _FORESIGHT_S):
            if (early_s := due[0]["due_at"] - time.time()) > 0:
                time.sleep(early_s)
                return True
            self._analyse(due[0])
            while self._sequels.step():
                pass
            return True
        for (study_id,) in self.store.rows("SELECT id FROM studies WHERE is_unlinked LIMIT 1"):
            with self.store.writing() as database:
                update(database, "studies", study_id, is_unlinked=False)
                following.spread(self.store, database, [study_id])
            return True
        return False

    @property
    def _sequels(self) -> Sequels:
        return Sequels(self.store, self.settings, self.worker)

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
                outcome, out = run_in(self.worker, job, workspace)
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
        affected = following.dependents(database, study_id)
        if packed:
            versions.retire(self.store, database, study_id, number, packed)
        version = versions.add_version(database, study_id, *made)
        move_in(out, self.store.version_folder(study_id, version.number))
        if packed:
            alignments.renew(database, version)
            version = self._carry_over(database, study, version)
        following.follow(self.store, database, version)
        affected += following.dependents(database, study_id)
        following.spread(self.store, database, list(dict.fromkeys(affected)))
        destination = self._sequels.destination_of(database, study_id)
        if destination and destination.send == "all":
            exports.add(database, study_id, version.number, None, None)
        if self.settings.archive:
            fetches.ask(database, study_id)

    def _carry_over(self, database: Database, study: sqlite3.Row, version: Version) -> Version:
        earlier = Version.load(database, study["id"], study["version"])
        canvas = open_viewer(self.store.version_folder(study["id"], version.number)).canvas
        review, lost = carry_over(earlier.automatic, earlier.review, version.automatic, canvas)
        history = History(database, study["id"], version.number)
        if trial := Trial.of(study):
            history.record(0, trial.reader, "ran it again with", trial.described, "analysis")
        whats = [f"{one.verdict or 'changed'} {summary(one)}" for one in lost]
        version = replace(version, review=review)
        choices, unpaired = (earlier.link or Link()).choices.carried(
            earlier.reviewed, version.reviewed
        )
        for what in (*whats, *(f"pairing of finding {number}" for number in unpaired)):
            detail = f"version {earlier.number}'s {what}"
            history.record(0, None, "could not carry over", detail, "analysis")
        return replace(version, link=Link(choices=choices))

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
            if due_at := when_there_may_be_room(self.store, study["id"]):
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


def _is_unchanged(database: Database, study_id: str, changes: int) -> bool:
    query = "SELECT 1 FROM studies WHERE id = ? AND changes = ?"
    return database.execute(query, (study_id, changes)).fetchone() is not None
