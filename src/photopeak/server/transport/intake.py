"""Taking in images, from the DICOM node or from a zip."""

import secrets
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from errno import EDQUOT, ENOSPC
from pathlib import Path

from pydicom import dcmread

from photopeak.errors import RefusalError
from photopeak.imaging import (
    File,
)
from photopeak.records import Record
from photopeak.server.settings import Settings
from photopeak.server.storage import audit, fetches, search
from photopeak.server.storage.images import is_same_image, remember_name
from photopeak.server.storage.store import (
    ConflictError,
    Database,
    DiskFullError,
    Store,
    insert,
    move_in,
    update,
)
from photopeak.server.storage.versions import study_row
from photopeak.server.transport.unpacking import Image, Unpacked, Unpacker


class Uploaded(Record):
    studies: list[str]
    unchanged: list[str]
    """Those of them that already held every image."""
    left_out: list[str]
    """Archives within the zip that are not zips, and so were not opened."""
    damaged: list[str]
    """Files that could not be read, and that no PET or CT in use lacks."""


@dataclass(frozen=True)
class Intake:
    store: Store
    settings: Settings

    def check_room(self, size_bytes: int) -> None:
        if self.store.free_mb - size_bytes / 1e6 < self.settings.storage.reserve_mb:
            raise DiskFullError

    def receive(self, file: File, caller: str, asked: Collection[str] | None = None) -> None:
        """Once this returns, the image and the need to analyse it will outlast a power cut.

        `asked` has the UIDs of the only studies that it may be of.
        """
        with refusing_full_disk(), self.store.workspace() as folder:
            image = Unpacker(self.check_room).set_down(file, folder / "image")
            if image is None:
                raise file.damaged("it has no StudyInstanceUID or SOPInstanceUID")
            with self.store.reading() as database:
                wanted = fetches.patient_wanted(database, image.study_uid)
            is_unasked = asked is not None and image.study_uid not in asked
            if is_unasked or wanted not in (None, image.labels["patient_id"]):
                raise ConflictError("The image is not of the study that was asked for.", "")
            settle_s = self.settings.analysis.settle_seconds
            self._file([image], caller, None, settle_s, is_fetched=bool(wanted or asked))

    def upload(self, archive: Path, name: str, user: str) -> Uploaded:
        """The studies in a zip, which its user calls `name`. No study is taken in part."""
        with refusing_full_disk(), self.store.workspace() as folder:
            unpacked = Unpacked()
            Unpacker(self.check_room).unpack(archive, name, folder, unpacked, 1)
            if not any(image.modality for image in unpacked.images):
                unopened = "".join(f" {one} is not a zip." for one in unpacked.left_out[:3])
                raise RefusalError(
                    f"{name} holds no DICOM PET or CT images.{unopened}",
                    "Zip the study's DICOM folder.",
                    "missing",
                )
            is_changed = self._file(unpacked.images, "an upload", user, 0)
        unchanged = [study_id for study_id in is_changed if not is_changed[study_id]]
        return Uploaded(
            studies=list(is_changed),
            unchanged=unchanged,
            left_out=unpacked.left_out,
            damaged=unpacked.damaged,
        )

    def index_accessions(self) -> bool:
        """Whether there was a study from before all its accession numbers were searched."""
        for (study_id,) in self.store.rows(
            "SELECT id FROM studies WHERE accessions IS NULL LIMIT 1"
        ):
            numbers = set()
            for path in self.store.folder(study_id).glob("images/*"):
                with suppress(Exception):  # A damaged image is the analysis's to report.
                    header = dcmread(path, None, True, True, ["AccessionNumber"])
                    numbers.add(str(header.AccessionNumber))
            with self.store.writing() as database:
                update(
                    database, "studies", study_id, accessions="".join(map(search.id_terms, numbers))
                )
            return True
        return False

    def _file(
        self,
        images: Sequence[Image],
        caller: str,
        user: str | None,
        settle_s: float,
        is_fetched: bool = False,
    ) -> dict[str, bool]:
        """For each of their studies, whether it gained anything."""
        with self.store.reading() as database:  # Comparing is slow, so others may write meanwhile.
            holders = [self._holder(database, image) for image in images]
        is_changed = {study_id: False for study_id in holders if study_id}
        fresh = [image for image, holder in zip(images, holders, strict=True) if not holder]
        with self.store.writing() as database:
            for image in () if is_fetched else images:
                _list_for_reading(database, image, caller, user)
            for study_id in is_changed:  # A sender who starts over has more to come.
                database.execute(
                    "UPDATE studies SET due_at = ? WHERE id = ? AND state = 'receiving'",
                    (time.time() + settle_s, study_id),
                )
            for image in sorted(fresh, key=lambda image: image.is_our_result):
                known = _study_of(database, image)
                if known is None and image.is_our_result:  # Its study was deleted.
                    continue
                study_id = known or secrets.token_hex(8)
                if not known:
                    values = image.labels | {"accessions": "", "is_fetched": is_fetched}
                    insert(database, "studies", id=study_id, received_at=time.time(), **values)
                if not known or (user and not is_changed.get(study_id)):
                    audit.record(database, study_id, user, "received", f"from {caller}")
                self._add(database, study_id, image)
                # Anything else, such as our own results coming back, disturbs nothing.
                if image.modality or not known:
                    mark_changed(database, study_id, "receiving", time.time() + settle_s)
                    update(database, "studies", study_id, received_at=time.time())
                is_changed[study_id] = True
        return is_changed

    def _holder(self, database: Database, image: Image) -> str | None:
        """The study that holds this very image already."""
        study_id = _study_of(database, image)
        if study_id and is_same_image(self.store.folder(study_id) / image.place, image.path):
            # A crash may have come between filing the image and recording it.
            filed_at = (self.store.folder(study_id) / image.place).stat().st_mtime
            if not image.modality or filed_at <= study_row(database, study_id)["received_at"]:
                return study_id
        return None

    def _add(self, database: Database, study_id: str, image: Image) -> None:
        database.execute(
            "INSERT OR IGNORE INTO parts VALUES (?, ?, ?, ?)",
            (image.study_uid, image.modality, image.frame_of_reference, study_id),
        )
        move_in(image.path, path := self.store.folder(study_id) / image.place)
        if not image.modality:
            return
        remember_name(path, image.shown_name)
        database.execute(
            "UPDATE studies SET accessions = accessions || ?1 "
            "WHERE id = ?2 AND NOT instr(accessions, ?1)",
            (search.id_terms(image.labels["accession"]), study_id),
        )
        # Once there is a result, the study bears the name that the result does.
        if image.modality == "PT" and study_row(database, study_id)["version"] is None:
            update(database, "studies", study_id, **image.labels)


def mark_changed(database: Database, study_id: str, state: str, due_at: float) -> None:
    database.execute(
        "UPDATE studies SET changes = changes + 1, state = ?, due_at = ?, message = '' "
        "WHERE id = ?",
        (state, due_at, study_id),
    )


@contextmanager
def refusing_full_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (ENOSPC, EDQUOT):
            raise DiskFullError from None
        raise


def _list_for_reading(database: Database, image: Image, caller: str, user: str | None) -> None:
    """A prior that somebody sends is meant to be read, unless this is its own late image."""
    study_id = _study_of(database, image) if image.modality else None
    if database.execute(
        "UPDATE studies SET is_fetched = 0 WHERE id = ? AND is_fetched "
        f"AND (? OR state NOT IN ('receiving', 'waiting') OR {fetches.IS_ARRIVING})",
        (study_id, user is not None),
    ).rowcount:
        audit.record(database, study_id, user, "put it on the worklist", f"as sent from {caller}")


def _study_of(database: Database, image: Image) -> str | None:
    """By its UID; or else the same patient's lone PET or CT in the same frame of reference."""
    by_uid = database.execute("SELECT study_id FROM parts WHERE study_uid = ?", (image.study_uid,))
    row = by_uid.fetchone()
    if row is None and image.modality and image.frame_of_reference:
        row = database.execute(
            "SELECT id FROM parts JOIN studies ON id = study_id "
            "WHERE frame_of_reference = ? AND patient_id = ? "
            "AND NOT EXISTS (SELECT 1 FROM parts WHERE study_id = id AND modality = ?)",
            (image.frame_of_reference, image.labels["patient_id"], image.modality),
        ).fetchone()
    return None if row is None else str(row[0])
