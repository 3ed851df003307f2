"""The work that follows a result: laying it on its prior, and writing its files and exports."""

import sqlite3
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from photopeak.server.fields import explained
from photopeak.server.jobs import work
from photopeak.server.jobs.worker import Analyser, run_in, when_there_may_be_room
from photopeak.server.logs import log
from photopeak.server.settings import DestinationSettings, Settings
from photopeak.server.storage import alignments, audit, exports, following, priors
from photopeak.server.storage.alignments import Alignment
from photopeak.server.storage.link import Link
from photopeak.server.storage.store import Database, Store, move_in, update
from photopeak.server.storage.versions import Version, study_row

_FILES_DUE = (
    "SELECT study_id, number FROM versions WHERE files_due_at <= ? ORDER BY files_due_at LIMIT 1"
)


@dataclass(frozen=True)
class Sequels:
    store: Store
    settings: Settings
    worker: Analyser

    def step(self) -> bool:
        """Whether there was work. What may raise an identity alert goes first."""
        if alignment := alignments.next_due(self.store):
            self._align(alignment)
        elif unwritten := self.store.rows(_FILES_DUE, time.time()):
            self._write_files(*unwritten[0])
        elif export := exports.next_due(self.store, "preparing", time.time()):
            self._export(export)
        else:
            return False
        return True

    def destination_of(self, database: Database, study_id: str) -> DestinationSettings | None:
        """A fetched prior is the archive's own study, to which nobody has asked us to add."""
        return None if study_row(database, study_id)["is_fetched"] else self.settings.destination

    def _align(self, row: sqlite3.Row) -> None:
        job = partial(
            work.align,
            self.store.version_folder(row["prior_id"], row["prior_version"]),
            self.store.version_folder(row["study_id"], row["version"]),
            self.settings.analysis.models,
        )
        try:
            made, _ = run_in(self.worker, job, self.store.scratch)
        except Exception as error:  # Whatever it is, the queue behind it must move on.
            log.exception("Study %s: could not register it with its prior.", row["study_id"])
            made = Alignment(problem=f"The registration failed. {explained(error)}")
        with self.store.writing() as database:
            alignments.save(database, row, made)
            following.spread(self.store, database, [row["study_id"]])

    def _write_files(self, study_id: str, number: int) -> None:
        folder = self.store.version_folder(study_id, number)
        postpone = "UPDATE versions SET files_due_at = ? WHERE study_id = ? AND number = ?"
        try:
            with self.store.reading() as database:
                version = Version.load(database, study_id, number)
            job = partial(work.write_files, self.store.folder(study_id) / "images", folder, version)
            with self.store.workspace() as workspace:
                _, out = run_in(self.worker, job, workspace)
                with self.store.writing() as database:
                    if database.execute(postpone, (None, study_id, number)).rowcount:
                        for path in sorted(out.rglob("*.*")):
                            move_in(path, folder / path.relative_to(out))
        except Exception as error:  # The study can be read all the same.
            due_at = when_there_may_be_room(self.store, study_id)
            with self.store.writing() as database:
                if database.execute(postpone, (due_at, study_id, number)).rowcount and not due_at:
                    action = "could not write the automatic result's files"
                    audit.record(database, study_id, None, action, explained(error))
                    log.exception("Study %s: %s.", study_id, action)

    def _export(self, export: sqlite3.Row) -> None:
        study_id, number, link = export["study_id"], export["version"], exports.link_of(export)
        try:
            with self.store.reading() as database:
                version = Version.load(database, study_id, number)
                job = partial(
                    work.export,
                    self.store.folder(study_id) / "images",
                    self.store.version_folder(study_id, number),
                    replace(version, review=exports.review_of(export), link=link),
                    exports.edition_of(database, export),
                    self._prior_as_it_was(database, link),
                )
            with self.store.workspace() as workspace:
                _, out = run_in(self.worker, job, workspace)
                with self.store.writing() as database:
                    if exports.is_still_due(database, export):
                        move_in(out, exports.folder_of(self.store, export))
                        state = "queued" if self.destination_of(database, study_id) else "ready"
                        update(database, "exports", export["id"], state=state, error="")
        except Exception as error:  # Whatever it is, the queue behind it must move on.
            with self.store.writing() as database:
                if not exports.is_still_due(database, export):
                    return
                if due_at := when_there_may_be_room(self.store, study_id):
                    update(database, "exports", export["id"], due_at=due_at)
                    return
                problem = explained(error)
                update(database, "exports", export["id"], state="failed", error=problem)
                audit.record(database, study_id, None, "could not export", problem)
            log.exception("Study %s: could not export.", study_id)

    def _prior_as_it_was(self, database: Database, link: Link) -> tuple[Path, Version] | None:
        """With its folder. None if it has been changed or deleted since the sign-off."""
        prior, query = link.prior, "SELECT 1 FROM studies WHERE id = ? AND version = ?"
        if not (prior and database.execute(query, (prior.id, prior.version)).fetchone()):
            return None
        version = Version.load(database, prior.id, prior.version)
        is_same = priors.as_prior(version).digest == prior.digest
        return (self.store.version_folder(prior.id, prior.version), version) if is_same else None
