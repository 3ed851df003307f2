"""Why a series cannot serve as the PET or the CT, and the measures that rank those that can."""

import re

from photopeak.imaging.dicom.series import Series
from photopeak.imaging.dicom.stack import Stack
from photopeak.imaging.suv.units import units_problem

_FEWEST_SLICES = 3
_UNCORRECTED = re.compile(
    r"(?<![a-z])((nac|non?[ _-]?ac)(?![a-z])|un[ _-]?corr|no[nt]?[ _-]?(att|corr))", re.IGNORECASE
)
_SHARP_KERNEL = re.compile(r"lung|bone|sharp|edge|^[a-z]{1,2}[5-9]\d|^y[a-d]$|^fc[358]\d", re.I)
_TIME_TAGS = ("TemporalPositionIndex", "TriggerTime", "FrameReferenceTime", "AcquisitionTime")
OTHER_PATIENT = "of another patient than the PET, by PatientID (0010,0020)"


def volume_problem(series: Series) -> str:
    stack = series.stack
    if stack is None:
        return "a localizer, projection or screenshot, not a volume"
    if len(stack.places) < _FEWEST_SLICES:
        return "too few slices to be a volume"
    repeated = [[stack.frames[index] for index in place] for place in stack.places if place[1:]]
    over_time = [
        frames
        for frames in repeated
        if len({tuple(map(frame.text, _TIME_TAGS)) for frame in frames}) > 1
    ]
    return "dynamic or gated: several time frames" if 2 * len(over_time) > len(stack.places) else ""


def pet_problem(series: Series, was_named: bool) -> str:
    header = series.header
    if kinds := {"DYNAMIC", "GATED"} & {*header.terms("SeriesType"), *header.terms("ImageType")}:
        return f"{min(kinds).lower()}, not static"
    if not was_named and _UNCORRECTED.search(series.text("SeriesDescription")):
        return "its description says that it is not attenuation-corrected"
    corrections = header.terms("CorrectedImage")
    if (corrections and "ATTN" not in corrections) or header.text("AttenuationCorrected") == "NO":
        return "not attenuation-corrected, by CorrectedImage (0028,0051)"
    return units_problem(header)


def ct_problem(ct: Series, pet: Series | None) -> str:
    if pet is None:
        return ""
    if ct.text("PatientID") != pet.text("PatientID"):
        return OTHER_PATIENT
    if space_of(ct) != space_of(pet):
        return "not in the PET's frame of reference, by FrameOfReferenceUID (0020,0052)"
    return "" if coverage(ct, pet) > 0 else "does not overlap the PET"


def _stack(series: Series) -> Stack:
    assert series.stack is not None
    return series.stack


def space_of(series: Series) -> str:
    return series.text("FrameOfReferenceUID")


def is_original(series: Series) -> bool:
    return "DERIVED" not in series.header.terms("ImageType")


def length_mm(series: Series) -> float:
    low, high = _stack(series).z_range_mm
    return high - low


def width_mm(series: Series) -> float:
    stack = _stack(series)
    return float(stack.size[1] * (stack.steps_mm[1] ** 2).sum() ** 0.5)


def slice_gap_mm(series: Series) -> float:
    stack = _stack(series)
    depth = (stack.positions_mm[-1] - stack.positions_mm[0]) @ stack.normal
    return float(depth / (len(stack.places) - 1))


def coverage(series: Series, other: Series) -> float:
    """The share of the other's length that this series spans."""
    (low, high), (other_low, other_high) = _stack(series).z_range_mm, _stack(other).z_range_mm
    return (min(high, other_high) - max(low, other_low)) / length_mm(other)


def is_axial(series: Series) -> bool:
    return bool(abs(_stack(series).normal[2]) > 0.8)


def has_smooth_kernel(series: Series) -> bool:
    return not _SHARP_KERNEL.search(series.text("ConvolutionKernel"))
