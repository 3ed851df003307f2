"""DICOM dates and times, as the scanner's wall clock showed them."""

import re
from datetime import date, datetime, time, timedelta

from photopeak.imaging.dicom.header import Header, Key

# Old scanners write colons in times and dots in dates. An hour alone is valid, if rare.
_CLOCK = r"(\d\d)(?::?(\d\d)(?::?(\d\d(?:\.\d*)?))?)?"
_DAY = r"(\d{4})[.-]?(\d\d)[.-]?(\d\d)"
UNDATED = date(1900, 1, 2)
"""Stands for a date that is absent, or is an anonymiser's placeholder such as 00010101."""
_OFFSET = r"([+-]\d{4})?"


def parse_time(text: str) -> time:
    match = re.fullmatch(_CLOCK + _OFFSET, text)
    if not match:
        raise ValueError(text)
    seconds = float(match[3] or 0)
    if seconds >= 61:  # 60 is a leap second
        raise ValueError(text)
    whole, micro = divmod(min(round(seconds * 10**6), 59_999_999), 10**6)
    return time(int(match[1]), int(match[2] or 0), whole, micro)


def parse_date(text: str) -> date:
    match = re.fullmatch(_DAY, text)
    if not match:
        raise ValueError(text)
    return date(*map(int, match.groups())) if 1800 < int(match[1]) < 9000 else UNDATED


def parse_moment(text: str, local_offset: str = "") -> datetime | None:
    """None for a date with no time of day. An offset counts only against a known local one."""
    match = re.fullmatch(r"(\d{8})([\d.]*)" + _OFFSET, text)
    if not match:
        raise ValueError(text)
    if not match[2]:
        return None
    moment = datetime.combine(parse_date(match[1]), parse_time(match[2]))
    if match[3] and re.fullmatch(r"[+-]\d{4}", local_offset):
        moment += _offset(local_offset) - _offset(match[3])
    return moment


def read_time(header: Header, key: Key) -> time | None:
    text = header.text(key)
    try:
        return parse_time(text) if text else None
    except ValueError:
        raise header.invalid(key, f"is not a time: {text[:40]!r}") from None


def read_date(header: Header, key: Key) -> date | None:
    text = header.text(key)
    try:
        return parse_date(text) if text else None
    except ValueError:
        raise header.invalid(key, f"is not a date: {text[:40]!r}") from None


def read_moment(header: Header, key: Key, local_offset: str) -> datetime | None:
    text = header.text(key)
    try:
        return parse_moment(text, local_offset) if text else None
    except ValueError:
        raise header.invalid(key, f"is not a date and time: {text[:40]!r}") from None


def nearest_with_clock(clock: time, near: datetime) -> datetime:
    days = (near.date() + timedelta(days=shift) for shift in (-1, 0, 1))
    return min((datetime.combine(day, clock) for day in days), key=lambda one: abs(one - near))


def _offset(text: str) -> timedelta:
    return int(text[0] + "1") * timedelta(hours=int(text[1:3]), minutes=int(text[3:]))
