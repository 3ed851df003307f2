"""The stored values of frames.

Compressed files are decoded in another process, because a native decoder can kill its own on a
damaged stream.
"""

import io
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from pydicom.filereader import read_dataset
from pydicom.pixels.decoders.base import get_decoder

from photopeak.errors import RefusalError
from photopeak.imaging.dicom import decoder_process
from photopeak.imaging.dicom.frames import Frame
from photopeak.imaging.geometry import Array

_DECODING_LIMIT_S = (30, 5e-6)
"""For any file, and for each of its bytes."""
_LAYOUT = {
    "rows": "Rows",
    "columns": "Columns",
    "samples_per_pixel": "SamplesPerPixel",
    "bits_allocated": "BitsAllocated",
    "bits_stored": "BitsStored",
    "pixel_representation": "PixelRepresentation",
}


def stored_values(frames: list[Frame]) -> Iterator[tuple[int, Array]]:
    """Each frame's place in the list, and its pixels. Every file is decoded once."""
    by_file: dict[object, list[int]] = {}
    for place, frame in enumerate(frames):
        by_file.setdefault(frame.file, []).append(place)
    with ExitStack() as cleanup:
        decoder = None
        for places in by_file.values():
            frame = frames[places[0]]
            layout = {name: int(frame.numbers(key, 1)[0]) for name, key in _LAYOUT.items()}
            count = int(frame.number("NumberOfFrames") or 1)
            try:
                with frame.file.open() as stream:
                    content = stream.read()
                if frame.pixels_at is not None:
                    pixels = _plain_pixels(frame, content, layout, count)
                else:
                    decoder = decoder or _Decoder(cleanup)
                    pixels = decoder.decode(content)
                pixels = pixels.reshape(count, layout["rows"], layout["columns"])
            except RefusalError:
                raise
            except Exception as error:  # pydicom and zipfile raise many kinds on garbled bytes
                raise frame.file.damaged(f"its pixels cannot be read ({error})") from None
            for place in places:
                yield place, pixels[frames[place].index]


def _plain_pixels(frame: Frame, content: bytes, layout: dict[str, int], count: int) -> Array:
    stream = io.BytesIO(content)
    stream.seek(frame.pixels_at or 0)
    rest = read_dataset(stream, frame.syntax.is_implicit_VR, frame.syntax.is_little_endian)
    element = rest.get_item("PixelData")
    data = element.value if element else b""
    expected = count * layout["rows"] * layout["columns"] * layout["bits_allocated"] // 8
    if len(data) != expected + expected % 2:
        raise frame.invalid("PixelData", f"has {len(data):,} bytes and should have {expected:,}")
    options: dict[str, Any] = {
        **layout,
        "number_of_frames": count,
        "photometric_interpretation": "MONOCHROME2",
        "pixel_keyword": "PixelData",
    }
    pixels, _ = get_decoder(frame.syntax).as_array(data, **options)
    return pixels


class _Decoder:
    def __init__(self, cleanup: ExitStack) -> None:
        folder = cleanup.enter_context(tempfile.TemporaryDirectory())
        self._log = Path(folder, "log")
        self._process = cleanup.enter_context(
            subprocess.Popen(
                # -P keeps this package's folder, with its own `frames` and `files`, off the path.
                [sys.executable, "-P", decoder_process.__file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=cleanup.enter_context(self._log.open("wb")),
            )
        )

    def decode(self, content: bytes) -> Array:
        assert self._process.stdin
        assert self._process.stdout
        fixed_s, per_byte_s = _DECODING_LIMIT_S
        watchdog = threading.Timer(fixed_s + per_byte_s * len(content), self._process.kill)
        watchdog.start()
        try:
            decoder_process.send(self._process.stdin, content)
            answer = decoder_process.receive(self._process.stdout)
        finally:
            watchdog.cancel()
        complaints = self._log.read_text(errors="replace").strip()
        # libjpeg only warns of a corrupt stream, and returns whatever it could decode.
        if not answer or "corrupt" in complaints.lower():
            raise ValueError(complaints[-300:] or "the decoder stopped")
        return np.asarray(np.load(io.BytesIO(answer)))
