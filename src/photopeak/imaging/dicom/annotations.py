"""The SEG and RTSTRUCT files of an archive."""

import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pydicom import Dataset, dcmread, uid

from photopeak.errors import RefusalError
from photopeak.imaging.dicom.files import File, Listed, files_under, walk
from photopeak.imaging.dicom.frames import is_dicom
from photopeak.imaging.dicom.segmentation import paint_segments, segment_names
from photopeak.imaging.dicom.structure_set import paint_rois, roi_names
from photopeak.imaging.geometry import Grid, Volume

_LABEL_MAP_SEGMENTATION = "1.2.840.10008.5.1.4.1.1.66.7"
_CLASSES = (uid.SegmentationStorage, _LABEL_MAP_SEGMENTATION, uid.RTStructureSetStorage)
_AUTHORS = ("ContentCreatorName", "OperatorsName", "SeriesDescription", "StructureSetLabel")


@dataclass(frozen=True)
class Annotation:
    source: Listed
    study_uid: str
    patient_id: str
    author: str
    spaces: frozenset[str]
    """The frames of reference that it is drawn in."""
    names: dict[int, str]

    @property
    def path(self) -> Path:
        return self.source.root / next(iter(self.source.entries))

    def painted(self, values: Mapping[int, int], scans: Sequence[Grid], space: str) -> Volume:
        """Each structure's value, given its number."""
        if space and self.spaces and space not in self.spaces:
            raise self._misaligned("is in another frame of reference than the scan")
        with files_under(self.source) as (file,), _reading(file), file.open() as stream:
            dataset = dcmread(stream, force=True)
            if dataset.SOPClassUID != uid.RTStructureSetStorage:
                return paint_segments(dataset, values)
            labels = paint_rois(dataset, values, scans)
        if labels is None:
            raise self._misaligned("has contours that are not on the scan's slices")
        return labels

    def _misaligned(self, how: str) -> RefusalError:
        return RefusalError(
            f"The mask is misaligned: {self.path.name} {how}.", "Export it with its own series."
        )


def find_annotations(archive: Path, scans: Collection[str]) -> list[Annotation]:
    """`scans` are the files, by their path from the archive, that are known to be images."""
    (root, paths), found = walk(archive), []
    for name in (str(path.relative_to(root)) for path in paths):
        if name in scans:
            continue
        with files_under(Listed(root, {name: ()})) as files:
            for file in files:
                with _reading(file):
                    if dataset := _header(file):
                        found.append(
                            _annotation(dataset, Listed(root, {name: {file.entry} - {""}}))
                        )
    return found


def _header(file: File) -> Dataset | None:
    with suppress(RefusalError), file.open() as stream:
        if is_dicom(file, stream):
            dataset = dcmread(stream, stop_before_pixels=True, force=True)
            return dataset if dataset.get("SOPClassUID") in _CLASSES else None
    return None


def _annotation(dataset: Dataset, source: Listed) -> Annotation:
    is_contours = dataset.SOPClassUID == uid.RTStructureSetStorage
    holders = dataset.StructureSetROISequence if is_contours else [dataset]
    key = "ReferencedFrameOfReferenceUID" if is_contours else "FrameOfReferenceUID"
    authors = (str(dataset.get(tag) or "").replace("^", " ").strip() for tag in _AUTHORS)
    return Annotation(
        source=source,
        study_uid=str(dataset.get("StudyInstanceUID") or ""),
        patient_id=str(dataset.get("PatientID") or "").strip(),
        author=next(filter(None, authors), "unnamed"),
        spaces=frozenset(str(holder.get(key)) for holder in holders if holder.get(key)),
        names=roi_names(dataset) if is_contours else segment_names(dataset),
    )


@contextmanager
def _reading(file: File) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # They quote patients' data.
            yield
    except RefusalError:
        raise
    except Exception as error:  # pydicom and highdicom raise many kinds on garbled files
        raise file.damaged(error) from None
