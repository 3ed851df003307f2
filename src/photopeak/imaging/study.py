"""A study in memory: PET in SUV, CT in HU, and where they came from."""

import hashlib
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from photopeak.imaging.geometry import Volume

if TYPE_CHECKING:
    from photopeak.imaging.dicom.frames import Frame

Point = tuple[float, ...]


def fingerprint_of(*identifiers: str) -> str:
    return hashlib.sha256(repr(identifiers).encode()).hexdigest()[:24]


def iso_date(dicom_date: str) -> str:
    return re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", dicom_date)


@dataclass(frozen=True)
class Slices:
    """The images that a volume was built from, as a viewer numbers them."""

    normal: Point
    depths_mm: tuple[float, ...]
    numbers: tuple[int | None, ...]
    gaps_mm: tuple[tuple[Point, Point], ...]
    """The centres of the slices on either side of each place where some are missing."""

    def number_at(self, point_mm: ArrayLike) -> int | None:
        return self.numbers[int(np.abs(self.depths_mm - np.dot(self.normal, point_mm)).argmin())]

    def has_gap_within(self, low_mm: ArrayLike, high_mm: ArrayLike) -> bool:
        """Whether slices are missing anywhere in this LPS box."""
        ends = np.multiply(self.normal, np.stack([low_mm, high_mm]))
        nearest, furthest = ends.min(axis=0).sum(), ends.max(axis=0).sum()
        return any(
            np.dot(self.normal, before) < furthest and np.dot(self.normal, after) > nearest
            for before, after in self.gaps_mm
        )


@dataclass(frozen=True)
class SuvInput:
    name: str
    value: float | str
    unit: str
    source: str
    """The tag or rule that gave it, in words."""
    supplied: bool = False
    """Whether a user gave it, in place of the header's."""

    @property
    def shown(self) -> str:
        return (
            self.value if isinstance(self.value, str) else f"{self.value:.6g} {self.unit}".strip()
        )


@dataclass(frozen=True, kw_only=True)
class SuvDerivation:
    rule: str
    inputs: tuple[SuvInput, ...] = ()
    factor: float | None = None
    """SUV per unit of the rescaled pixel value; absent if it differs from slice to slice."""
    sul_per_suv: float | None = None
    """Lean mass (Janmahasatian) over weight, where height and sex are known."""
    uptake_minutes: float | None = None


@dataclass(frozen=True, kw_only=True)
class StudyInfo:
    """Text is empty, and numbers are absent, where the files do not say."""

    fingerprint: str
    """Tells this study from any other, so that no results overwrite another's."""
    patient_name: str = ""
    patient_id: str = ""
    sex: str = ""
    age_years: int | None = None
    weight_kg: float | None = None
    study_uid: str = ""
    date: str = ""
    time: str = ""
    """As 09:30."""
    description: str = ""
    indication: str = ""
    """Why the scan was asked for."""
    accession_number: str = ""
    scanner: str = ""
    reconstruction: str = ""
    tracer: str = ""
    pet_series: str = ""
    ct_series: str = ""
    passed_over: tuple[str, ...] = ()
    key_id: str = ""
    """Tells which key pseudonymised it. Empty if none did."""


@dataclass(frozen=True, eq=False, kw_only=True)
class PetStudy:
    """A PET of any tracer, which is all that measuring a mask needs."""

    pet: Volume
    ct: Volume | None
    info: StudyInfo
    suv: SuvDerivation
    is_fdg: bool = True
    smooth_mm: float = 0.0
    """The FWHM of all that Photopeak has smoothed the PET by, in this run or an earlier one."""
    repairs: tuple[str, ...] = ()
    """Each header value that was mended or replaced, and each image left out or filled in."""
    notes: tuple[str, ...] = ()
    pet_slices: Slices | None = None
    ct_slices: Slices | None = None
    pet_frames: "tuple[Frame, ...]" = ()
    """The DICOM headers behind the volume. NIfTI has none."""
    ct_frames: "tuple[Frame, ...]" = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Study(PetStudy):
    """A PET with its CT."""

    ct: Volume
