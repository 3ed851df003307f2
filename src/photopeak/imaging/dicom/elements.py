"""The elements of files' headers. Slices repeat nearly all of theirs, so each is parsed once."""

import io
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any

from pydicom import Dataset, dcmread, uid
from pydicom.charset import convert_encodings, default_encoding
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.filereader import data_element_generator
from pydicom.tag import BaseTag

from photopeak.imaging.dicom.header import tag_of

Elements = dict[BaseTag, Any]

_USUAL_START = b"DICM\2\0\0\0UL"
_PREAMBLE_BYTES, _META_START = 128, 132
_SYNTAX, _CHARACTER_SET = tag_of("TransferSyntaxUID"), tag_of("SpecificCharacterSet")
_PIXELS = frozenset((0x7FE00008, 0x7FE00009, 0x7FE00010))
_UNUSUAL_SYNTAXES = (uid.DeflatedExplicitVRLittleEndian, uid.ExplicitVRBigEndian)


@dataclass(frozen=True)
class Parsed:
    elements: Elements
    meta: Elements
    is_implicit: bool
    is_little_endian: bool

    def dataset(self, elements: Elements) -> Dataset:
        """Some of the elements, to be decoded as the file says."""
        dataset = Dataset(elements)
        stated = self.elements.get(_CHARACTER_SET)
        if isinstance(stated, RawDataElement):
            stated = convert_raw_data_element(stated)
        names = convert_encodings(stated.value) if stated else default_encoding
        dataset.set_original_encoding(self.is_implicit, self.is_little_endian, names)
        return dataset


class HeaderParser:
    """It gives what `dcmread` would, and remembers the latest bytes of each element."""

    def __init__(self) -> None:
        self._known: dict[object, dict[bytes, tuple[bytes, BaseTag, Any]]] = defaultdict(dict)
        """By encoding, then by an element's first bytes: all its bytes, its tag and itself."""

    def parse(self, stream: IO[bytes]) -> Parsed:
        """The header. The stream is left at the pixels."""
        if isinstance(stream, io.BytesIO):
            with suppress(Exception):  # pydicom's own verdict on a garbled file is the one to give.
                if parsed := self._usual(stream):
                    return parsed
        stream.seek(0)
        dataset = dcmread(stream, stop_before_pixels=True, force=True)
        is_implicit, is_little_endian = map(bool, dataset.original_encoding)
        meta = dict(dataset.file_meta.items())
        return Parsed(dict(dataset.items()), meta, is_implicit, is_little_endian)

    def _usual(self, stream: io.BytesIO) -> Parsed | None:
        content = stream.getvalue()
        if not content.startswith(_USUAL_START, _PREAMBLE_BYTES):
            return None
        stream.seek(_META_START)
        meta = self._until(stream, False, lambda tag, *_: tag >> 16 != 2)
        syntax = meta[_SYNTAX].value.rstrip(b"\0 ").decode()
        is_implicit = syntax == uid.ImplicitVRLittleEndian
        first = content[stream.tell() : stream.tell() + 6]
        has_vr = first[4:].isalpha() and first[4:].isupper()
        if syntax in _UNUSUAL_SYNTAXES or first[:2] != b"\x08\0" or has_vr == is_implicit:
            return None
        elements = self._until(stream, is_implicit, lambda tag, *_: int(tag) in _PIXELS)
        return Parsed(elements, meta, is_implicit, True)

    def _until(self, stream: io.BytesIO, is_implicit: bool, stop: Callable[..., bool]) -> Elements:
        content, at, elements = stream.getvalue(), stream.tell(), {}
        # The meta group has a memory of its own, since it stops elsewhere.
        known = self._known[None if at == _META_START else is_implicit]
        fresh = data_element_generator(stream, is_implicit, True, stop)
        while True:
            start = content[at : at + 8]
            if (seen := known.get(start)) and content.startswith(seen[0], at):
                elements[seen[1]] = seen[2]
                at += len(seen[0])
                continue
            stream.seek(at)
            if (element := next(fresh, None)) is None:
                return elements
            tag, end = tag_of(int(element.tag)), stream.tell()
            elements[tag] = element
            # Never remembered, since the generator must meet it to pass it on to sequences.
            if tag == _CHARACTER_SET:
                known = self._known[is_implicit, element.value]
            elif end < len(content):
                known[start] = content[at:end], tag, element
            at = end
