"""Every study under a folder, however it is laid out, from the first tags of each file."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import IO, BinaryIO, NamedTuple, cast

from pydicom.filereader import read_partial
from pydicom.tag import Tag
from pydicom.uid import MediaStorageDirectoryStorage

from photopeak.errors import RefusalError
from photopeak.imaging.dicom.files import File, Listed, contents, walk
from photopeak.imaging.dicom.frames import is_dicom, scan_modality_of
from photopeak.imaging.dicom.header import Header, without_pydicom_warnings
from photopeak.imaging.study import fingerprint_of

_KEYS = ("StudyInstanceUID", "PatientID", "StudyDate", "FrameOfReferenceUID")
_TAGS = [
    int(Tag(key)) for key in (*_KEYS, "SOPClassUID", "SeriesInstanceUID", "SpecificCharacterSet")
]
_LAST_TAG = max(_TAGS)
_FILES_A_TASK = 400
_START_BYTES = 16_384
_STUDY_OR_SERIES_UID = re.compile(rb"\x20\x00[\x0d\x0e]\x00.{4}[!-~]{1,64}", re.DOTALL)


class _Labels(NamedTuple):
    study_uid: str
    patient_id: str
    date: str
    space: str
    modality: str


class _Item(NamedTuple):
    """A file on disk."""

    name: str
    stamp: tuple[int, int]
    scans: dict[str, _Labels | None]
    """By zip entry, or "" for the file itself. None where the header is unreadable."""


@dataclass(frozen=True)
class ArchivedStudy:
    uid: str
    """Empty for damaged files that belong to no known study."""
    patient_id: str
    date: str
    files: Listed
    signature: str
    """Changes when a file is added, removed or rewritten."""


Mapper = Callable[
    [Callable[[list[Path]], list[_Item]], Iterator[list[Path]]], Iterable[list[_Item]]
]


def find_studies(archive: Path, mapper: Mapper = map) -> list[ArchivedStudy]:
    """Those with a PET or a CT, oldest first. `mapper` may share out the reading."""
    root, paths = walk(archive)
    labels: dict[str, set[_Labels]] = defaultdict(set)
    files: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    stamps, unreadable, uids_in = {}, [], defaultdict(set)
    tasks = iter(lambda: list(islice(paths, _FILES_A_TASK)), [])
    for items in mapper(_Survey(root), tasks):
        for name, stamp, scans in items:
            stamps[name] = stamp
            for entry, label in scans.items():
                folder = Path(name, entry).parent
                if label is None:
                    unreadable.append((folder, name, entry))
                else:
                    labels[label.study_uid].add(label)
                    files[label.study_uid][name].add(entry)
                    uids_in[folder].add(label.study_uid)
    # A damaged file goes with its neighbours, whose study would otherwise silently lack a slice.
    for folder, name, entry in unreadable:
        for uid in uids_in.get(folder) or [f"/{folder}"]:
            files[uid][name].add(entry)
    scans_of = {uid: [(s.modality, s.patient_id, s.space) for s in labels[uid]] for uid in labels}
    for ct_uid, pet_uid in filed_apart(scans_of).items():
        for name, entries in files.pop(ct_uid).items():
            files[pet_uid][name] |= entries

    def study(uid: str) -> ArchivedStudy:
        first = min(labels[uid], default=_Labels("", "", "", "", ""))
        listed = Listed(
            root, {name: entries - {""} for name, entries in sorted(files[uid].items())}
        )
        signature = fingerprint_of(*(f"{name} {stamps[name]}" for name in listed.entries))
        return ArchivedStudy(*first[:3], listed, signature)

    return sorted(map(study, files), key=lambda one: (one.date, one.uid, one.signature))


def filed_apart(scans_of: dict[str, list[tuple[str, str, str]]]) -> dict[str, str]:
    """Some sites file a scan's PET and CT as two studies. Their frame of reference joins them.

    From each study's (modality, patient, frame of reference) to each such CT study's PET study.
    """

    def alone(modality: str) -> Iterator[tuple[tuple[str, str], str]]:
        for uid, scans in scans_of.items():
            if all(scan[0] == modality for scan in scans if scan[2]):
                yield from (((patient, space), uid) for _, patient, space in scans if space)

    pet_in = dict(reversed(list(alone("PT"))))
    return {uid: pet_in[place] for place, uid in alone("CT") if place in pet_in}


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
                files = contents(path, self.root, False, open_zips)
            except RefusalError:
                files, scans[""] = [], None
            for file in files:
                try:
                    if label := self._labels(file):
                        scans[file.entry] = label
                except Exception:  # of many kinds; reading the study will name the cause
                    scans[file.entry] = None
        status = path.stat()
        return _Item(str(path.relative_to(self.root)), (status.st_size, status.st_mtime_ns), scans)

    def _labels(self, file: File) -> _Labels | None:
        """None for anything but a PET or CT image."""
        with file.open() as stream:
            # Parsing takes ten times as long as seeing that a file has the UIDs of an earlier one.
            uids = tuple(_STUDY_OR_SERIES_UID.findall(stream.read(_START_BYTES)))
            if uids in self._known:
                return self._known[uids]
            stream.seek(0)
            labels = _parsed_labels(file, stream) if is_dicom(file, stream) else None
            if labels and len(uids) > 1 and stream.tell() < _START_BYTES:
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
    uid, patient_id, date, space = map(header.text, _KEYS)
    is_index = header.text("MediaStorageSOPClassUID") == MediaStorageDirectoryStorage
    if not (dataset or is_index) or (modality and not header.text("SeriesInstanceUID")):
        raise file.damaged("it ends inside its header")
    return _Labels(uid, patient_id, date, space, modality) if modality else None
