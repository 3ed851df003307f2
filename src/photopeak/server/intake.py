"""Taking in images, from the DICOM node or from a zip."""

import secrets
import time
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from errno import EDQUOT, ENOSPC
from pathlib import Path

from photopeak.errors import RefusalError
from photopeak.imaging.dicom.files import File, files_under
from photopeak.imaging.dicom.frames import read_frames
from photopeak.imaging.dicom.series import Series
from photopeak.imaging.study import StudyInfo, fingerprint_of, iso_date
from photopeak.server import audit
from photopeak.server.settings import Settings
from photopeak.server.store import Database, DiskFullError, Store, flush, insert, move_in, update
from photopeak.server.versions import study_row
from photopeak.server.worklist import labels

_CHUNK_BYTES = 2**22


@dataclass(frozen=True)
class _Image:
    """Flushed to the disk, but not yet filed."""

    path: Path
    name: str
    """No UID ever names a path. A repeated image has the same name, and replaces the earlier."""
    study_uid: str
    modality: str
    """PT or CT; empty for anything that the analysis does not read."""
    frame_of_reference: str
    labels: dict[str, str]


@dataclass(frozen=True)
class Intake:
    store: Store
    settings: Settings

    def check_room(self, size_bytes: int) -> None:
        if self.store.free_mb - size_bytes / 1e6 < self.settings.storage.reserve_mb:
            raise DiskFullError

    def receive(self, file: File, caller: str) -> None:
        """Once this returns, the image and the need to analyse it will outlast a power cut."""
        with refusing_full_disk(), self.store.workspace() as folder:
            image = self._set_down(file, folder / "image")
            if image is None:
                raise file.damaged("it has no StudyInstanceUID or SOPInstanceUID")
            self._file([image], caller, None, self.settings.analysis.settle_seconds)

    def upload(self, archive: Path, user: str) -> list[str]:
        """All of a zip's images or none. Returns the ids of their studies."""
        with refusing_full_disk(), self.store.workspace() as folder, files_under(archive) as files:
            found = (self._set_down(file, folder / str(n)) for n, file in enumerate(files))
            images = [image for image in found if image]
            if not any(image.modality for image in images):
                raise RefusalError(
                    "The zip holds no DICOM PET or CT images.", "Zip the study's DICOM folder."
                )
            return self._file(images, "an upload", user, 0)

    def _set_down(self, file: File, path: Path) -> _Image | None:
        frames = read_frames(file)
        if not frames:
            return None
        frame, text = frames[0], Series("", frames[:1]).text
        if frame.is_cut_short:
            raise file.damaged("it ends before its pixels")
        study_uid, instance_uid = frame.text("StudyInstanceUID"), frame.text("SOPInstanceUID")
        if not (study_uid and instance_uid):
            if frame.scan_modality:
                raise file.damaged("it has no StudyInstanceUID or SOPInstanceUID")
            return None
        try:
            with file.open() as source, path.open("wb") as target:
                while chunk := source.read(_CHUNK_BYTES):
                    self.check_room(len(chunk))
                    target.write(chunk)
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise file.damaged(error) from None
        flush(path)
        info = StudyInfo(
            fingerprint="",
            patient_name=text("PatientName").strip("^").replace("^", ", ", 1).replace("^", " "),
            patient_id=text("PatientID"),
            accession_number=text("AccessionNumber"),
            date=iso_date(text("StudyDate")),
            description=text("StudyDescription"),
            study_uid=study_uid,
        )
        space = text("FrameOfReferenceUID")
        # Some anonymisers repeat instance UIDs from one series to the next.
        name = fingerprint_of(text("SeriesInstanceUID"), instance_uid)
        return _Image(path, name, study_uid, frame.scan_modality, space, labels(info))

    def _file(
        self, images: Sequence[_Image], caller: str, user: str | None, settle_s: float
    ) -> list[str]:
        study_ids: dict[str, None] = {}
        with self.store.writing() as database:
            for image in images:
                now, study_id = time.time(), _study_of(database, image)
                if is_new := study_id is None:
                    study_id = secrets.token_hex(8)
                    insert(database, "studies", id=study_id, received_at=now, **image.labels)
                assert study_id is not None
                if is_new or (user and study_id not in study_ids):
                    audit.record(database, study_id, user, "received", f"from {caller}")
                database.execute(
                    "INSERT OR IGNORE INTO parts VALUES (?, ?, ?, ?)",
                    (image.study_uid, image.modality, image.frame_of_reference, study_id),
                )
                folder = self.store.folder(study_id) / ("images" if image.modality else "other")
                move_in(image.path, folder / image.name)
                # Anything else, such as our own results coming back, disturbs nothing.
                if image.modality or is_new:
                    mark_changed(database, study_id, "receiving", now + settle_s)
                    update(database, "studies", study_id, received_at=now)
                # Once there is a result, the study bears the name that the result does.
                if image.modality == "PT" and study_row(database, study_id)["version"] is None:
                    update(database, "studies", study_id, **image.labels)
                study_ids[study_id] = None
        return list(study_ids)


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


def _study_of(database: Database, image: _Image) -> str | None:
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
