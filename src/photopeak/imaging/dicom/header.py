"""Typed access to one image's tags. A garbled value is a refusal that names the file and tag."""

import math
import re
import warnings
from collections.abc import Iterator, MutableSequence, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from pydicom import Dataset
from pydicom.datadict import keyword_for_tag
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.tag import BaseTag, Tag

from photopeak.errors import RefusalError
from photopeak.imaging.dicom.files import File

Key = str | int
"""A DICOM keyword, or the number of a private tag."""
_THOUSANDS = re.compile(r"\s*[+-]?[1-9]\d{0,2},\d{3}\s*")
_LENGTHS = ("PixelSpacing", "ImagePositionPatient")


@contextmanager
def without_pydicom_warnings() -> Iterator[None]:
    """It warns of harmless departures from the standard, and quotes patients' data."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pydicom")
        yield


@lru_cache(maxsize=8192)
def tag_of(key: Key) -> BaseTag:
    """Always the same object, which a dictionary finds without pydicom's slow comparison."""
    return tag_of(int(Tag(key))) if isinstance(key, str) else Tag(key)


def tag_name(key: Key) -> str:
    return f"{keyword_for_tag(tag_of(key)) or 'private tag'} {tag_of(key)}"


@lru_cache(maxsize=4096)
def _decoded(
    tag: int, content: tuple[Any, ...], flags: tuple[Any, ...], encodings: tuple[str, ...]
) -> Any:
    """Slices repeat most of their tags, and decoding them costs more than reading the file."""
    element = RawDataElement._make((Tag(tag), *content, 0, *flags))
    return convert_raw_data_element(element, encoding=list(encodings)).value


@dataclass(frozen=True, eq=False)
class Header:
    file: File
    scopes: tuple[Dataset, ...]
    """Searched in order. A frame of an Enhanced file has its functional groups first."""

    def values(self, key: Key) -> list[Any]:
        """Empty when the tag is absent or has no value."""
        tag = tag_of(key)
        for scope in self.scopes:
            try:
                element = scope.get_item(tag)
                if element is None:
                    continue
                if isinstance(element, RawDataElement):
                    names = scope.original_character_set or "iso8859"
                    encodings = (names,) if isinstance(names, str) else tuple(names)
                    # Without its place in the file, which differs from slice to slice.
                    value = _decoded(int(tag), element[1:4], element[5:], encodings)
                else:
                    value = element.value
            except Exception as error:  # pydicom raises many kinds on garbled bytes
                raise self.invalid(key, "cannot be decoded") from error
            if isinstance(value, bytes):
                # A private tag without its creator has no known type, and arrives as bytes.
                value = value.decode("latin-1").strip("\0 ")
            if isinstance(value, MutableSequence):
                return list(value)
            return [] if value is None or value == "" else [value]
        return []

    def text(self, key: Key) -> str:
        return "\\".join(map(str, self.values(key))).strip()

    def number(self, key: Key) -> float | None:
        values = self.values(key)
        return self._as_numbers(key, values, 1)[0] if values else None

    def numbers(self, key: Key, count: int) -> list[float]:
        return self._as_numbers(key, self.values(key), count)

    def _as_numbers(self, key: Key, values: list[Any], count: int) -> list[float]:
        if not values:
            raise self.invalid(key, "is missing")
        try:
            numbers = [self._as_number(value) for value in values if value != ""]
        except (TypeError, ValueError):
            numbers = []
        if len(numbers) != count or not all(abs(number) < math.inf for number in numbers):
            wanted = "a number" if count == 1 else f"{count} numbers"
            raise self.invalid(key, f"should be {wanted} but is {self.text(key)[:80]!r}")
        return numbers

    def hint(self, key: Key) -> float | None:
        """The number in a tag that no result rests on, where a garbled value is as good as none."""
        with suppress(RefusalError):
            return self.number(key)
        return None

    def label(self, key: Key) -> str:
        """The text of a tag that no result rests on; empty if it is garbled."""
        with suppress(RefusalError):
            return self.text(key)
        return ""

    def _as_number(self, value: Any) -> float:
        """Some software writes its country's decimal comma. Its lengths then show that it does."""
        if isinstance(value, str) and (
            not _THOUSANDS.fullmatch(value) or any("," in self.label(key) for key in _LENGTHS)
        ):
            value = value.replace(",", ".")
        return float(value)

    def items(self, key: Key) -> list["Header"]:
        return [Header(self.file, (i,)) for i in self.values(key) if isinstance(i, Dataset)]

    def first_item(self, key: Key) -> "Header":
        """With no tags at all, if the sequence is absent or empty."""
        return next(iter(self.items(key)), Header(self.file, ()))

    def invalid(self, key: Key, how: str) -> RefusalError:
        return self.file.damaged(f"{tag_name(key)} {how}")

    def conflict(self, how: str) -> RefusalError:
        return RefusalError(
            f"{self.file.name} contradicts itself: {how}.",
            "Export the series again from the scanner, without other software in between.",
            "conflict",
        )


def agreed_text(headers: Sequence[Header], key: Key) -> str:
    """What the images of a series say, refusing if they contradict each other."""
    stated = {text: header.file.name for header in headers if (text := header.text(key))}
    if len(stated) > 1:
        first, second, *_ = stated.values()
        raise RefusalError(
            f"{first} and {second} are of one series but disagree on {tag_name(key)}.",
            "Export the series again.",
            "conflict",
        )
    return next(iter(stated), "")
