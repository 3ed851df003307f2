"""Finding the SEG and RTSTRUCT files of an archive, and painting them as masks."""

import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from pathlib import Path

from pydicom import Dataset, dcmread, uid

from photopeak.errors import RefusalError
from photopeak.imaging.dicom.files import File, Listed, files_under, name_under, walk
from photopeak.imaging.dicom.frames import is_dicom
from photopeak.imaging.dicom.painting import (
    Scans,
    SegFrames,
    closed_contours,
    drawn_contours,
    paint_rois,
)
from photopeak.imaging.geometry import Grid, Volume
from photopeak.imaging.rois import Drawn, Roi
from photopeak.imaging.study import Slices

_LABEL_MAP_SEGMENTATION = "1.2.840.10008.5.1.4.1.1.66.7"
_CLASSES = (uid.SegmentationStorage, _LABEL_MAP_SEGMENTATION, uid.RTStructureSetStorage)
_AUTHORS = ("ContentCreatorName", "OperatorsName", "SeriesDescription", "StructureSetLabel")
_ELSEWHERE = "another frame of reference than the scan"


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

    def painted(
        self,
        values: Mapping[int, int],
        scans: Sequence[Grid],
        space: str = "",
        slices: Sequence[Slices | None] = (),
    ) -> Volume:
        """Each structure's value, given its number.

        With each scan's `slices`, a contour also fills the interpolated slices nearest to it.
        """
        self._check_space(space or scans[0].frame_of_reference)
        file, dataset = self._opened()
        with _reading(file):
            if dataset.SOPClassUID != uid.RTStructureSetStorage:
                return SegFrames(dataset, list(zip_longest(scans, slices))).painted(values)
            labels = paint_rois(dataset, values, scans, slices)
        if labels is None:
            raise self._misaligned("has contours that are not on the scan's slices")
        return labels

    def rois(self, scans: Scans) -> list[Roi]:
        """Its structures, each apart from the others, on whatever slices they were drawn."""
        space = scans[0][0].frame_of_reference
        self._check_space(space)
        file, dataset = self._opened()
        frames = SegFrames(dataset, scans)

        def draw(number: int) -> Drawn | None:
            with _reading(file):
                if dataset.SOPClassUID != uid.RTStructureSetStorage:
                    return Drawn.of(frames.mask(number))
                for roi in dataset.StructureSetROISequence:
                    own = roi.get("ReferencedFrameOfReferenceUID") or space
                    if int(roi.ROINumber) == number and space not in ("", own):
                        raise self._misaligned(f"has ROI {number} in {_ELSEWHERE}")
                return drawn_contours(closed_contours(dataset, number), scans)

        with _reading(file):
            roles = _roles(dataset)
        return [
            Roi(n, "" if name == str(n) else name, partial(draw, n), roles.get(n, ""))
            for n, name in self.names.items()
        ]

    def _opened(self) -> tuple[File, Dataset]:
        with files_under(self.source) as (file,), _reading(file), file.open() as stream:
            return file, dcmread(stream, force=True)

    def _check_space(self, space: str) -> None:
        if space and self.spaces and space not in self.spaces:
            raise self._misaligned(f"is in {_ELSEWHERE}")

    def _misaligned(self, how: str) -> RefusalError:
        return RefusalError(
            f"The mask is misaligned: {self.path.name} {how}.",
            "Give the study that it was drawn on, or register it to this one first.",
            "conflict",
        )


def find_annotations(archive: Path, scans: Collection[str]) -> list[Annotation]:
    """`scans` are the files, by their path from the archive, that are known to be images."""
    (root, paths), found = walk(archive), []
    for name in (name_under(root, path) for path in paths):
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


def is_annotation(path: Path) -> bool:
    """Whether this file is a SEG or an RTSTRUCT."""
    return path.is_file() and bool(find_annotations(path, ()))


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
        names=_roi_names(dataset) if is_contours else _segment_names(dataset),
    )


@contextmanager
def _reading(file: File) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # They quote patients' data.
            yield
    except RefusalError:
        raise
    except Exception as error:  # pydicom raises many kinds on garbled files
        raise file.damaged(error) from None


def _segment_names(dataset: Dataset) -> dict[int, str]:
    return {
        int(segment.SegmentNumber): str(segment.get("SegmentLabel") or segment.SegmentNumber)
        for segment in dataset.SegmentSequence
        if segment.SegmentNumber
    }


def _roles(dataset: Dataset) -> dict[int, str]:
    return {
        int(one.ReferencedROINumber): str(one.get("RTROIInterpretedType") or "")
        for one in dataset.get("RTROIObservationsSequence", [])
        if one.get("ReferencedROINumber") is not None
    }


def _roi_names(dataset: Dataset) -> dict[int, str]:
    return {
        int(roi.ROINumber): str(roi.get("ROIName") or roi.ROINumber)
        for roi in dataset.StructureSetROISequence
    }
