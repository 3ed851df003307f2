"""Every study under a folder, however it is laid out, from the first tags of each file."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import IO, BinaryIO, NamedTuple, cast

from pydicom.filereader import read_partial
from pydicom.tag import Tag
from pydicom.uid import MediaStorageDirectoryStorage

from photopeak.errors import RefusalError
from photopeak.imaging.dicom.files import File, Listed, contents, is_zip_name, name_under, walk
from photopeak.imaging.dicom.frames import is_dicom, scan_modality_of
from photopeak.imaging.dicom.header import Header, without_pydicom_warnings
from photopeak.imaging.dicom.studies import filed_apart
from photopeak.imaging.study import fingerprint_of

_KEYS = ("StudyInstanceUID", "PatientID", "StudyDate", "StudyTime", "FrameOfReferenceUID")
_TAGS = [
    int(Tag(key)) for key in (*_KEYS, "SOPClassUID", "SeriesInstanceUID", "SpecificCharacterSet")
]
_LAST_TAG = max(_TAGS)
_FILES_A_TASK = 400
_START_BYTES = 16_384
_PIXEL_DATA = b"\xe0\x7f\x10\0"
"""Its tag. Pixels can look like an identifier."""
# PatientID, and the study's and the series' UIDs, with their values.
_IDENTIFIER = re.compile(rb"(?:\x10\0\x20|\x20\0[\x0d\x0e])\0.{4}[^\0]{0,64}", re.DOTALL)
_PLAIN_UID = re.compile(r"[0-9][0-9.]{0,62}[0-9]")


class _Labels(NamedTuple):
    study_uid: str
    patient_id: str
    date: str
    time: str
    space: str
    modality: str


class _Item(NamedTuple):
    """A file on disk."""

    name: str
    stamp: int
    """A hash of its name, size and time."""
    scans: dict[str, _Labels | None]
    """By zip entry, or "" for the file itself. None where the header is unreadable."""


@dataclass(frozen=True)
class ArchivedStudy:
    name: str
    """Unique, and safe as a folder's name: the UID, if that is both."""
    uid: str
    """Empty for damaged files that belong to no known study."""
    patient_id: str
    date: str
    files: Listed
    signature: str
    """Changes when a file is added, removed or rewritten."""
    time: str = ""
    """StudyTime as 14:05, or empty where the header has none."""


Mapper = Callable[
    [Callable[[list[Path]], list[_Item]], Iterator[list[Path]]], Iterable[list[_Item]]
]


@dataclass(eq=False)
class _Gathered:
    """Kept small, since an archive can have millions of files."""

    labels: set[_Labels] = field(default_factory=set)
    entries: dict[str, list[str] | tuple[()]] = field(default_factory=dict)
    stamps: int = 0

    def add(self, name: str, entry: str, stamp: int) -> None:
        in_zip = self.entries.setdefault(name, [] if entry else ())
        if isinstance(in_zip, list):
            in_zip.append(entry)
        self.stamps += stamp

    def absorb(self, other: "_Gathered") -> None:
        for name, entries in other.entries.items():
            for entry in entries or [""]:
                self.add(name, entry, 0)
        self.labels |= other.labels
        self.stamps += other.stamps

    @property
    def own_labels(self) -> _Labels:
        """The PET's, if there is one."""
        pets = [label for label in self.labels if label.modality == "PT"]
        return min(pets or self.labels, default=_Labels("", "", "", "", "", ""))


def find_studies(archive: Path, mapper: Mapper = map) -> list[ArchivedStudy]:
    """Those with a PET or a CT, oldest first, and what is unreadable. `mapper` shares out work."""
    root, paths = walk(archive)
    found: dict[tuple[str, str], _Gathered] = defaultdict(_Gathered)
    unreadable, studies_in = [], defaultdict(set)
    tasks = iter(lambda: list(islice(paths, _FILES_A_TASK)), [])
    for name, stamp, scans in chain.from_iterable(mapper(_Survey(root), tasks)):
        for entry, label in scans.items():
            if label is None:
                unreadable.append((name, entry, stamp))
            else:
                found[label[:2]].labels.add(label)
                found[label[:2]].add(name, entry, stamp)
                studies_in[Path(name, entry).parent].add(label[:2])
    for name, entry, stamp in unreadable:
        # A damaged image in one study's folder is that study's. A folder's others are listed
        # together, and a zip or a folder that cannot be opened, alone.
        folder = Path(name, entry).parent
        if is_zip_name(entry or name) or not os.path.isfile(root / name):
            owner = ("", f"{name}/{entry}")
        else:
            owner = min(studies_in[folder]) if len(studies_in[folder]) == 1 else ("", f"{folder}")
        found[owner].add(name, entry, stamp)
    gathered = _joined(found)
    uses = Counter(one.own_labels.study_uid for one in gathered)
    return sorted(
        (_study(one, root, uses) for one in gathered),
        key=lambda one: (one.date, one.time, one.uid, one.name),
    )


def _joined(found: dict[tuple[str, str], _Gathered]) -> list[_Gathered]:
    """A UID is one study, unless an anonymiser has given it to several patients' PETs."""
    pets = Counter(uid for (uid, _), one in found.items() if one.own_labels.modality == "PT")
    studies: dict[str, _Gathered] = {}
    for (uid, patient), one in sorted(found.items()):
        key = uid if uid and pets[uid] < 2 else f"{uid}/{patient}"
        if studies.setdefault(key, one) is not one:
            studies[key].absorb(one)
    scans_of = {
        key: [(s.modality, s.patient_id, s.space) for s in one.labels]
        for key, one in studies.items()
    }
    for ct_key, pet_key in filed_apart(scans_of).items():
        studies[pet_key].absorb(studies.pop(ct_key))
    return list(studies.values())


def _study(gathered: _Gathered, root: Path, uses: Counter[str]) -> ArchivedStudy:
    uid, patient_id, date, time, *_ = gathered.own_labels
    entries = dict(sorted(gathered.entries.items()))
    is_plain = _PLAIN_UID.fullmatch(uid) and uses[uid] < 2
    name = uid if is_plain else fingerprint_of(uid, patient_id if uid else str(entries))
    clock = re.match(r"([01]\d|2[0-3]):?([0-5]\d)", time)
    files, signature = Listed(root, entries), f"{gathered.stamps:x}"
    shown_time = ":".join(clock.groups()) if clock else ""
    return ArchivedStudy(name, uid, patient_id, date, files, signature, shown_time)


@dataclass(frozen=True)
class _Survey:
    root: Path
    _known: dict[tuple[bytes, ...], _Labels] = field(default_factory=dict)

    def __call__(self, paths: list[Path]) -> list[_Item]:
        with without_pydicom_warnings():
            return [item for item in map(self._item, paths) if item.scans]

    def _item(self, path: Path) -> _Item:
        scans: dict[str, _Labels | None] = {}
        with ExitStack() as open_zips:
            try:
                files = contents(path, self.root, open_zips, is_zip_name(path.name))
                if not files:
                    scans[""] = None
            except RefusalError:
                files, scans[""] = [], None
            for file in files:
                try:
                    if label := self._labels(file):
                        scans[file.entry] = label
                except Exception:  # of many kinds; reading the study will name the cause
                    scans[file.entry] = None
        name, version = name_under(self.root, path), ""
        with suppress(OSError):
            status = path.stat()
            version = f"{status.st_size} {status.st_mtime_ns}"
        return _Item(name, int(fingerprint_of(name, version), 16), scans)

    def _labels(self, file: File) -> _Labels | None:
        """None for anything but a PET or CT image."""
        with file.open() as stream:
            # Parsing takes ten times as long as seeing that a file has the UIDs of an earlier one.
            start = stream.read(_START_BYTES).partition(_PIXEL_DATA)[0]
            if start.startswith(b"PK") and is_zip_name(file.name):
                raise file.damaged("it is inside another zip")
            uids = tuple(_IDENTIFIER.findall(start))
            if uids in self._known:
                return self._known[uids]
            stream.seek(0)
            labels = _parsed_labels(file, stream) if is_dicom(file, stream) else None
            if labels and len(uids) > 1 and stream.tell() < len(start):
                self._known[uids] = labels
            return labels


def _parsed_labels(file: File, stream: IO[bytes]) -> _Labels | None:
    dataset = read_partial(
        cast(BinaryIO, stream),
        lambda tag, *_: int(tag) > _LAST_TAG,
        force=True,
        specific_tags=_TAGS,
    )
    header = Header(file, (dataset, dataset.file_meta))
    modality = scan_modality_of(header)
    uid, patient_id, date, time, space = map(header.label, _KEYS)
    is_index = header.text("MediaStorageSOPClassUID") == MediaStorageDirectoryStorage
    if not (dataset or is_index) or (modality and not header.text("SeriesInstanceUID")):
        raise file.damaged("it ends inside its header")
    return _Labels(uid, patient_id, date, time, space, modality) if modality else None
