"""The moment at which a PET image's activity holds."""

import math
from contextlib import suppress
from datetime import datetime, timedelta

from photopeak.errors import RefusalError
from photopeak.imaging.dicom.header import Header, agreed_text, tag_name
from photopeak.imaging.suv.clock import (
    UNDATED,
    nearest_with_clock,
    read_date,
    read_moment,
    read_time,
)
from photopeak.imaging.suv.inputs import Inputs

_PRIVATE_START = {"SIEMENS": 0x00711022, "GE": 0x0009100D}
_SERIES_TIME_TOLERANCE = timedelta(seconds=5)
_LONGEST_SCAN = timedelta(hours=6)
_PRIVATE_TIME_TOLERANCE = timedelta(minutes=90)
_EXPORT_AGAIN = "Export the series again with its timing tags."


def decay_mode(inputs: Inputs) -> str:
    """START, ADMIN or NONE."""
    enhanced = {"YES": "START", "NO": "NONE"}.get(agreed_text(inputs.frames, "DecayCorrected"))
    mode = agreed_text(inputs.frames, "DecayCorrection").upper() or enhanced
    if mode not in ("START", "ADMIN", "NONE"):
        raise RefusalError(
            f"{tag_name('DecayCorrection')} is {mode or 'missing'}, not START, ADMIN or NONE.",
            _EXPORT_AGAIN,
        )
    return mode


def local_offset(inputs: Inputs) -> str:
    return inputs.frames[0].text("TimezoneOffsetFromUTC")


def mean_count_time_s(duration_s: float, half_life_s: float) -> float:
    """When, within a frame, the decaying activity equals its mean over the frame."""
    rate = math.log(2) / half_life_s
    return math.log(rate * duration_s / -math.expm1(-rate * duration_s)) / rate


def acquisition_times(inputs: Inputs) -> list[datetime]:
    """Empty if no image has one."""
    offset = local_offset(inputs)
    times = [_acquired_at(frame, offset) for frame in inputs.frames]
    known = [moment for moment in times if moment is not None]
    if known and None in times:
        raise inputs.frames[times.index(None)].invalid("AcquisitionTime", "is missing")
    # A scan that runs past midnight may keep its first date on every slice.
    middle = sorted(known)[len(known) // 2] if known else None
    known = [nearest_with_clock(moment.time(), middle or moment) for moment in known]
    if known and max(known) - min(known) > _LONGEST_SCAN:
        outlier = max(known, key=lambda moment: abs(moment - (middle or moment)))
        raise inputs.frames[known.index(outlier)].invalid("AcquisitionTime", "is hours off")
    return known


def times_of_each_slice(inputs: Inputs, half_life_s: float) -> list[datetime]:
    """For images that are not decay-corrected."""
    times = acquisition_times(inputs)
    if not times:
        raise RefusalError(f"{tag_name('AcquisitionTime')} is missing.", _EXPORT_AGAIN)
    pairs = zip(inputs.frames, times, strict=True)
    return [moment + _mean_count_time(frame, half_life_s) for frame, moment in pairs]


def start_time(inputs: Inputs, half_life_s: float) -> tuple[datetime, str]:
    """The one time that a whole series was decay-corrected to, and the rule that gave it."""
    first, offset = inputs.frames[0], local_offset(inputs)
    if agreed_text(inputs.frames, "DecayCorrectionDateTime"):
        stated = _first_moment(inputs, "DecayCorrectionDateTime", offset)
        if stated:
            return stated, tag_name("DecayCorrectionDateTime")
    times = acquisition_times(inputs)
    agreed_text(inputs.frames, "SeriesTime")
    series_time = _dated(first, "SeriesDate", "SeriesTime")
    maker = agreed_text(inputs.frames, "Manufacturer").upper()
    for vendor, tag in _PRIVATE_START.items():
        is_theirs = maker.startswith(vendor) or (vendor == "SIEMENS" and vendor in maker)
        near = min(times, default=series_time)
        if is_theirs and near and (private := _private_start(inputs, tag, near)):
            return private, f"the scanner's {tag_name(tag)}"
    if not times:
        raise RefusalError(
            f"{tag_name('AcquisitionTime')} is missing, so the scan's start cannot be checked.",
            _EXPORT_AGAIN,
        )
    earliest = min(times)
    if series_time:
        series_time = nearest_with_clock(series_time.time(), earliest)
        if abs(series_time - earliest) <= _SERIES_TIME_TOLERANCE:
            return series_time, f"{tag_name('SeriesTime')}, which matches the first acquisition"
    inputs.repairs.append("The series time is not the scan's start; worked back from a frame's.")
    firsts = [frame for frame, at in zip(inputs.frames, times, strict=True) if at == earliest]
    frame = min(firsts, key=lambda one: _milliseconds(one, "FrameReferenceTime"))
    since_start = timedelta(milliseconds=_milliseconds(frame, "FrameReferenceTime"))
    if maker.startswith("GE") or not since_start:
        return earliest - since_start, "acquisition time - frame reference time"
    moment = earliest + _mean_count_time(frame, half_life_s) - since_start
    return moment, "acquisition time + mean count time - frame reference time"


def _private_start(inputs: Inputs, tag: int, near: datetime) -> datetime | None:
    if not agreed_text(inputs.frames, tag):
        return None
    stated = moment = None
    with suppress(RefusalError):
        stated = _first_moment(inputs, tag, local_offset(inputs))
        moment = stated and nearest_with_clock(stated.time(), near)
    if moment is None or abs(moment - near) > _PRIVATE_TIME_TOLERANCE:
        inputs.repairs.append(f"The time in {tag_name(tag)} does not fit the scan; ignored it.")
        return None
    if moment != stated:
        inputs.repairs.append(
            f"The date in {tag_name(tag)} is not the scan's; kept its clock time."
        )
    return moment


def _first_moment(inputs: Inputs, key: str | int, offset: str) -> datetime | None:
    return read_moment(next(frame for frame in inputs.frames if frame.text(key)), key, offset)


def _acquired_at(frame: Header, offset: str) -> datetime | None:
    return (
        read_moment(frame, "FrameAcquisitionDateTime", offset)
        or _dated(frame, "AcquisitionDate", "AcquisitionTime")
        or read_moment(frame, "AcquisitionDateTime", offset)
    )


def _dated(frame: Header, date_key: str, time_key: str) -> datetime | None:
    """Anonymisers may empty the dates and keep the clock times, which are all that decay needs."""
    clock = read_time(frame, time_key)
    days = (read_date(frame, key) for key in (date_key, "SeriesDate", "StudyDate"))
    return None if clock is None else datetime.combine(next(filter(None, days), UNDATED), clock)


def _milliseconds(frame: Header, key: str) -> float:
    (value,) = frame.numbers(key, 1)
    if abs(value) > _LONGEST_SCAN / timedelta(milliseconds=1):
        raise frame.invalid(key, f"is {value:g} ms, longer than any scan")
    return value


def _mean_count_time(frame: Header, half_life_s: float) -> timedelta:
    key = "FrameAcquisitionDuration"
    key = key if frame.values(key) else "ActualFrameDuration"
    duration_ms = _milliseconds(frame, key)
    if duration_ms <= 0:
        raise frame.invalid(key, "is not positive")
    return timedelta(seconds=mean_count_time_s(duration_ms / 1000, half_life_s))
