"""A program that takes DICOM files on standard input and answers with their pixels."""

import io
import os
import sys
import warnings
from typing import IO

import numpy as np
from pydicom import dcmread

_LENGTH_BYTES = 8


def send(stream: IO[bytes], message: bytes) -> None:
    stream.write(len(message).to_bytes(_LENGTH_BYTES) + message)
    stream.flush()


def receive(stream: IO[bytes]) -> bytes:
    """Empty once the other side has gone."""
    return stream.read(int.from_bytes(stream.read(_LENGTH_BYTES)))


def _serve() -> None:
    warnings.simplefilter("ignore")
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Native decoders print, and must not do so among the answers.
    while content := receive(sys.stdin.buffer):
        try:
            pixels = dcmread(io.BytesIO(content)).pixel_array
        except Exception as error:
            sys.exit(" ".join(str(error).split()))
        answer = io.BytesIO()
        np.save(answer, pixels)
        send(answers, answer.getvalue())


if __name__ == "__main__":
    _serve()
