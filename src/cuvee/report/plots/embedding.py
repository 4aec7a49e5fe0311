"""Base64 encoding of images and arrays, so that a report is a single file."""

import base64
import gzip
import io
from typing import Any

from PIL import Image


def encode_image(image: Image.Image, image_format: str, **save_options: Any) -> str:
    """Return `image` as a data URL."""
    buffer = io.BytesIO()
    image.save(buffer, image_format, **save_options)
    return f"data:image/{image_format};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def encode_bytes(data: bytes) -> str:
    """Return `data` as base64 of gzip, which browsers decompress natively."""
    return base64.b64encode(gzip.compress(data, 5, mtime=0)).decode()
