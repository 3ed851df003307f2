"""The stored values of frames."""

import io
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from pydicom.filereader import read_dataset
from pydicom.pixels.decoders.base import get_decoder

from photopeak.errors import RefusalError
from photopeak.imaging.dicom.decoder import decoded
from photopeak.imaging.dicom.frames import Frame
from photopeak.imaging.dicom.header import tag_name
from photopeak.imaging.geometry import Array
from photopeak.workers import WorkerDiedError, WorkerPool, map_ahead

_DECODING_LIMIT_S = (30, 5e-6)
"""For any file, and for each of its bytes."""
_DECODERS = WorkerPool()
_PIXEL_DATA = 0x7FE00010
_LAYOUT = {
    "rows": "Rows",
    "columns": "Columns",
    "bits_allocated": "BitsAllocated",
    "bits_stored": "BitsStored",
    "pixel_representation": "PixelRepresentation",
}


def stored_values(frames: list[Frame]) -> Iterator[tuple[int, Array]]:
    """Each frame's place in the list, and its pixels. Every file is decoded once."""
    by_file: dict[object, list[int]] = {}
    for place, frame in enumerate(frames):
        by_file.setdefault(frame.file, []).append(place)
    files = list(by_file.values())
    firsts = [frames[places[0]] for places in files]
    is_plain = all(frame.pixels_at is not None for frame in firsts)
    decoding = map(_pixels, firsts) if is_plain else map_ahead(_pixels, firsts)
    for places, pixels in zip(files, decoding, strict=True):
        for place in places:
            yield place, pixels[frames[place].index]


def _pixels(frame: Frame) -> Array:
    """All the frames of its file."""
    layout = {name: int(frame.numbers(key, 1)[0]) for name, key in _LAYOUT.items()}
    _check_bits(frame, layout)
    try:
        with frame.file.open() as stream:
            content = stream.read()
        if frame.pixels_at is not None:
            pixels = _plain_pixels(frame, content, layout)
        else:
            pixels = _compressed_pixels(content)
        return pixels.reshape(frame.count, layout["rows"], layout["columns"])
    except (RefusalError, MemoryError):
        raise
    except Exception as error:  # pydicom and zipfile raise many kinds on garbled bytes
        if isinstance(error, PermissionError):
            raise frame.file.damaged(error) from None
        raise frame.file.damaged(f"its pixels cannot be read ({error})") from None


def _check_bits(frame: Frame, layout: dict[str, int]) -> None:
    """Decoders keep the lowest BitsStored bits, whatever HighBit says."""
    high_bit, stored = frame.hint("HighBit") or 0, layout["bits_stored"]
    if stored <= high_bit < layout["bits_allocated"]:
        raise frame.conflict(
            f"{tag_name('BitsStored')} is {stored}, and {tag_name('HighBit')} is {high_bit:g}"
        )


def _plain_pixels(frame: Frame, content: bytes, layout: dict[str, int]) -> Array:
    stream = io.BytesIO(content)
    stream.seek(frame.pixels_at or 0)
    encoding = frame.syntax.is_implicit_VR, frame.syntax.is_little_endian
    rest = read_dataset(stream, *encoding, stop_when=lambda tag, *_: tag != _PIXEL_DATA)
    element = rest.get_item(_PIXEL_DATA)
    data = element.value if element else b""
    rows, columns, bits = layout["rows"], layout["columns"], layout["bits_allocated"]
    expected = frame.count * rows * columns * bits // 8
    # Less than a line too many is padding. More could be a larger image, which would be sheared.
    if not 0 <= len(data) - expected < max(min(rows, columns) * bits // 8, 2):
        raise frame.invalid("PixelData", f"has {len(data):,} bytes and should have {expected:,}")
    options: dict[str, Any] = {
        **layout,
        "samples_per_pixel": 1,
        "number_of_frames": frame.count,
        "photometric_interpretation": "MONOCHROME2",
        "pixel_keyword": "PixelData",
        "view_only": layout["bits_stored"] == bits,
    }
    decode: Any = partial(get_decoder(frame.syntax).as_array, data[:expected], **options)
    pixels, _ = decode()
    # A CT may keep an overlay in its spare bits. In a PET they can only be the hottest values.
    has_spare_bits = frame.scan_modality == "PT" and layout["bits_stored"] < bits
    if has_spare_bits and not np.array_equal(pixels, decode(correct_unused_bits=False)[0]):
        raise frame.conflict(f"its values need more bits than {tag_name('BitsStored')} gives")
    return np.asarray(pixels)


def _compressed_pixels(content: bytes) -> Array:
    fixed_s, per_byte_s = _DECODING_LIMIT_S
    try:
        return _DECODERS.run(partial(decoded, content), fixed_s + per_byte_s * len(content))
    except WorkerDiedError:
        raise ValueError("the decoder stopped") from None
