"""Arrays as pictures that a page can embed."""

import base64
import io

import numpy as np
from PIL import Image

from photopeak.imaging import Array


def windowed(values: Array, low: float, high: float) -> Array:
    """From 0 at `low` to 1 at `high`."""
    return np.asarray(np.clip((values - low) / (high - low), 0, 1))


def as_bytes(picture: Array) -> Array:
    """From 0 to 255, of values from 0 to 1."""
    return np.asarray(picture * 255 + 0.5, np.uint8)


def as_image(picture: Array) -> Image.Image:
    """Of a grey or RGB picture with values from 0 to 1."""
    return Image.fromarray(as_bytes(picture))


def data_uri(picture: Array | Image.Image) -> str:
    image = picture if isinstance(picture, Image.Image) else as_image(picture)
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=88, subsampling=0)
    return embedded(buffer.getvalue(), "jpeg")


def embedded(image: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"
