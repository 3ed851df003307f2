"""Setting images down on the disk, singly or from a zip, before they are filed."""

import re
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from photopeak.errors import RefusalError
from photopeak.imaging import (
    MAX_FILES,
    MAX_UNPACKED_BYTES,
    File,
    ReadOptions,
    Selection,
    Series,
    StudyInfo,
    files_under,
    fingerprint_of,
    group_studies,
    iso_date,
    read_frames,
    series_under,
)
from photopeak.server.storage.store import (
    flush,
)
from photopeak.server.storage.worklist import labels

_CHUNK_BYTES = 2**22
_DEEPEST_ZIP = 3
_OTHER_ARCHIVES = (".7z", ".rar", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".iso")
_KINDS = {"PT": "PET", "CT": "CT"}


@dataclass(frozen=True)
class Image:
    """Flushed to the disk, but not yet filed."""

    path: Path
    name: str
    """No UID ever names a path. A repeated image has the same name, and replaces the earlier."""
    shown_name: str
    study_uid: str
    modality: str
    """PT or CT; empty for anything that the analysis does not read."""
    frame_of_reference: str
    labels: dict[str, str]
    is_our_result: bool

    @property
    def place(self) -> Path:
        return Path("images" if self.modality else "other", self.name)


@dataclass
class Unpacked:
    images: list[Image] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    damaged: list[str] = field(default_factory=list)
    files: int = 0
    size_bytes: int = 0


@dataclass(frozen=True)
class Unpacker:
    check_room: Callable[[int], None]
    """Refuses this many more bytes, if the disk is too full."""

    def unpack(self, archive: Path, name: str, folder: Path, into: Unpacked, depth: int) -> None:
        damaged: list[tuple[str, RefusalError]] = []
        with files_under(archive) as files:
            for file in (replace(one, name=f"{name}/{one.entry}") for one in files):
                into.files += 1
                path, entry = folder / str(into.files), Path(file.entry.lower())
                if entry.name.startswith("._"):  # macOS's notes on a file.
                    continue
                try:
                    image = self.set_down(file, path)
                except RefusalError as refusal:
                    if refusal.code != "damaged":
                        raise
                    image, damaged = None, [*damaged, (file.name, refusal)]
                if image:
                    into.images.append(image)
                    into.size_bytes += path.stat().st_size
                elif entry.suffix == ".zip" and depth < _DEEPEST_ZIP:
                    path.mkdir()
                    self._copy(file, inner := path / zip_name(file.entry))
                    into.size_bytes += inner.stat().st_size
                    self.unpack(inner, file.name, folder, into, depth + 1)
                    inner.unlink()
                elif entry.suffix in (".zip", *_OTHER_ARCHIVES):
                    into.left_out.append(file.name)
                if into.files > MAX_FILES or into.size_bytes > MAX_UNPACKED_BYTES:
                    raise RefusalError(
                        f"{name} unpacks to too much.", "Zip one study alone.", "too_large"
                    )
        if damaged and not _are_strays(archive, len(damaged)):
            raise damaged[0][1]
        into.damaged += (shown for shown, _ in damaged)

    def _copy(self, file: File, path: Path) -> None:
        try:
            with file.open() as source, path.open("wb") as target:
                while chunk := source.read(_CHUNK_BYTES):
                    self.check_room(len(chunk))
                    target.write(chunk)
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise file.damaged(error) from None

    def set_down(self, file: File, path: Path) -> Image | None:
        frames = read_frames(file)
        if not frames:
            return None
        frame, text = frames[0], Series("", frames[:1]).text
        study_uid, instance_uid = frame.text("StudyInstanceUID"), frame.text("SOPInstanceUID")
        if not (study_uid and instance_uid):
            if frame.scan_modality:
                raise file.damaged("it has no StudyInstanceUID or SOPInstanceUID")
            return None
        self._copy(file, path)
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
        modality = frame.scan_modality
        series = f"{_KINDS.get(modality)} series {text('SeriesNumber')}"
        shown = file.name if file.entry else f"Image {text('InstanceNumber')} of {series}"
        is_ours = not modality and text("Manufacturer") == "Photopeak"
        return Image(path, name, shown, study_uid, modality, space, labels(info), is_ours)


def _are_strays(archive: Path, count: int) -> bool:
    """Whether the analysis would do without this many damaged files, as it does in a folder."""
    with suppress(RefusalError), series_under(archive) as series:
        # What it could not see as damaged, such as a zip's bad checksum, may be any slice.
        if len({reject.file for one in series for reject in one.damaged}) < count:
            return False
        for members in group_studies(series).values():
            try:
                selection = Selection(members, ReadOptions())
                selection.choose_ct(selection.choose_pet())
            except RefusalError as refusal:
                if refusal.code == "damaged":
                    return False
                for one in members:
                    if one.modality in _KINDS and one.stack:
                        one.check_is_whole()
        return True
    return False


def zip_name(given: str) -> str:
    """A name that any file system takes, and near to the user's, since messages show it."""
    stem = re.split(r"[/\\]", re.sub(r"(?i)\.zip$", "", given))[-1]
    return (re.sub(r'[\x00-\x1f<>:"|?*]', "_", stem).strip(". ")[:60] or "upload") + ".zip"
