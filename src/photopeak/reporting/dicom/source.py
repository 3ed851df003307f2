"""The PET series that results refer to, and the patient and study that they are filed under."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydicom import DataElement, Dataset, config
from pydicom.datadict import dictionary_VR
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR, format_number_as_ds

from photopeak.errors import RefusalError
from photopeak.imaging import Array, Frame, Grid, PetStudy, tag_name
from photopeak.version import VERSION

MAKER = "Photopeak"
DISCLAIMER = "Research software, not a medical device."

_NEEDED = (
    *("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID"),
    *("SOPClassUID", "SOPInstanceUID"),
)
# Archives match on these, so they are copied even where they break the standard's rules.
_VERBATIM = ("PatientName", "PatientID", "AccessionNumber", "StudyID", "StudyInstanceUID")
_REQUIRED = ("PatientBirthDate", "PatientSex", "StudyDate", "StudyTime", "ReferringPhysicianName")
_OPTIONAL = (
    *("IssuerOfPatientID", "PatientAge", "StudyDescription"),
    *("PatientIdentityRemoved", "DeidentificationMethod"),
    "LongitudinalTemporalInformationModified",
)
_SAME_PLANE = 0.1
"""As a share of the slice gap."""


def dataset(**values: Any) -> Dataset:
    made = Dataset()
    for keyword, value in values.items():
        setattr(made, keyword, value)
    return made


def decimals(values: Array | list[float]) -> list[str]:
    """Within the 16 characters that a decimal string may have."""
    return [format_number_as_ds(round(float(value), 8) + 0.0) for value in values]


@dataclass(frozen=True, eq=False)
class SourcePlane:
    """One slice of the PET's grid, and the image that is nearest to it."""

    position_mm: Array
    frame: Frame
    is_original: bool
    """False where the slice was interpolated."""

    @property
    def uids(self) -> tuple[str, str]:
        return self.frame.text("SOPClassUID"), self.frame.text("SOPInstanceUID")

    @property
    def frame_numbers(self) -> list[int] | None:
        return [self.frame.index + 1] if (self.frame.number("NumberOfFrames") or 1) > 1 else None

    def reference(self) -> Dataset:
        item = instance_reference(*self.uids)
        if self.frame_numbers:
            item.ReferencedFrameNumber = self.frame_numbers
        return item


def instance_reference(class_uid: str, instance_uid: str) -> Dataset:
    return dataset(ReferencedSOPClassUID=class_uid, ReferencedSOPInstanceUID=instance_uid)


@dataclass(frozen=True, eq=False)
class Source:
    grid: Grid
    planes: list[SourcePlane]

    @classmethod
    def of(cls, study: PetStudy) -> Self:
        frames, grid = study.pet_frames, study.pet.grid
        for frame in frames:
            if missing := [keyword for keyword in _NEEDED if not frame.text(keyword)]:
                raise RefusalError(
                    f"{frame.file.name} has no {tag_name(missing[0])}, which DICOM results need.",
                    "Export the study again from its source.",
                    "missing",
                )
        positions = np.array([frame.numbers("ImagePositionPatient", 3) for frame in frames])
        depths, planes = grid.to_index(positions)[:, 0], []
        for index in range(grid.shape[0]):
            nearest = np.abs(depths - index).argmin()
            is_original = bool(abs(depths[nearest] - index) < _SAME_PLANE)
            position = positions[nearest] if is_original else grid.to_patient([index, 0, 0])
            planes.append(SourcePlane(position, frames[nearest], is_original))
        return cls(grid, planes)

    def text(self, keyword: str) -> str:
        """A garbled value is as good as none."""
        try:
            return self.planes[0].frame.text(keyword)
        except RefusalError:
            return ""

    @property
    def instances(self) -> list[tuple[str, str]]:
        """The class and instance UID of each file."""
        return list(dict.fromkeys(plane.uids for plane in self.planes))

    def stand_in(self, class_uid: str, instance_uid: str) -> Dataset:
        """A source image for highdicom, which would copy a real one's faults or fail on them."""
        return dataset(
            **dict.fromkeys((*_VERBATIM, *_REQUIRED))
            | {keyword: self.text(keyword) for keyword in _NEEDED}
            | {"SOPClassUID": class_uid, "SOPInstanceUID": instance_uid, "Modality": "PT"}
        )

    def file_under_study(self, result: Dataset) -> None:
        """Give an object the source's patient and study, and mark it as computed research."""
        for keyword in _VERBATIM:
            result.add(_element(keyword, self.text(keyword), config.IGNORE))
        for keyword in (*_REQUIRED, *_OPTIONAL):
            if (value := self._valid(keyword)) or keyword in _REQUIRED:
                setattr(result, keyword, value)
        result.Manufacturer = result.ManufacturerModelName = MAKER
        result.SoftwareVersions = VERSION
        result.ContentQualification = "RESEARCH"
        result.SeriesDate = result.InstanceCreationDate
        result.SeriesTime = result.InstanceCreationTime
        # Some planning systems refuse UTF-8, so it is declared only where it is needed.
        texts = (str(one.value) for one in result.iterall() if one.VR in CUSTOMIZABLE_CHARSET_VR)
        if not all(map(str.isascii, texts)):
            result.SpecificCharacterSet = "ISO_IR 192"

    def _valid(self, keyword: str) -> str:
        value = self.text(keyword)
        try:
            _element(keyword, value, config.RAISE)
        except ValueError:
            return ""
        return "" if keyword == "PatientSex" and value not in ("M", "F", "O") else value


def _element(keyword: str, value: str, validation_mode: int) -> DataElement:
    return DataElement(keyword, dictionary_VR(keyword), value, validation_mode=validation_mode)
