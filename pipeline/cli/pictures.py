"""A picture as a model's input."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageOps

from tosajit.dialects.errors import InputError
from tosajit.dialects.signature import TensorInfo

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


@dataclass(frozen=True)
class Normalization:
    """real = (pixel - mean) / std, for pixels from 0 to 255, with one value or one for each channel."""

    mean: Sequence[float]
    std: Sequence[float]


def decode(content: bytes) -> Image.Image | None:
    """The picture upright and in 8 bits, or None if this is no picture."""
    try:
        picture = ImageOps.exif_transpose(Image.open(io.BytesIO(content), formats=_formats()))
    except Image.UnidentifiedImageError:
        return None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"expected a whole picture, found one that Pillow refuses: {error}") from None
    if picture.mode.startswith("I;16"):  # `convert` would clip it
        return Image.fromarray(np.rint(np.asarray(picture) / 257).astype(np.uint8))
    if picture.mode in ("I", "F"):
        raise InputError("expected a picture of 8 or 16 bits, found one of 32 bits, whose range is unknown")
    return picture


def _formats() -> list[str]:
    """Those with a signature, so that raw bytes are not taken for a picture."""
    Image.init()
    return [name for name in ("JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF", "PPM", "AVIF") if name in Image.OPEN]


def to_input(picture: Image.Image, info: TensorInfo, normalization: Normalization | None) -> np.ndarray:
    """Resized bilinearly. Without a normalization, the input's 256 steps are the pixel's."""
    height, width, channels, channels_first = layout(info)
    pixels = np.asarray(picture.convert(_MODES[channels]).resize((width, height), Image.Resampling.BILINEAR))
    pixels = pixels.reshape(height, width, channels)
    if normalization is None:
        values = (pixels.astype(np.int16) + np.iinfo(info.dtype).min).astype(info.dtype)
    else:
        mean, std = np.array(normalization.mean, np.float32), np.array(normalization.std, np.float32)
        for what, given in (("mean", mean), ("std", std)):
            if len(given) not in (1, channels):
                raise InputError(f"{what}: expected one value or {channels}, one a channel, found {len(given)}")
        values = _stored((pixels - mean) / std, info)
    return (values.transpose(2, 0, 1) if channels_first else values).reshape(info.shape)


def layout(info: TensorInfo) -> tuple[int, int, int, bool]:
    """The height, the width, the channels and whether those come first."""
    if info.dtype.kind in "iuf" and 0 not in info.shape:
        match info.shape:
            case (1, height, width, channels) | (height, width, channels) if channels in _MODES:
                return height, width, channels, False
            case (1, channels, height, width) | (channels, height, width) if channels in _MODES:
                return height, width, channels, True
            case (height, width) if min(height, width) > 1:
                return height, width, 1, False
    raise InputError(f"found a picture, but input '{info.name}' is {info}, which is not the shape of one")


def _stored(real: np.ndarray, info: TensorInfo) -> np.ndarray:
    if info.dtype.kind == "f":
        return real.astype(info.dtype)
    q, bounds = info.quantization, np.iinfo(info.dtype)
    steps = real / np.float32(q.scale) if q and q.scale else real
    rounded = np.trunc(steps + np.copysign(0.5, steps, dtype=np.float64))  # ties away from zero, as in QUANTIZE
    return np.clip(rounded + (q.zero_point if q else 0), bounds.min, bounds.max).astype(info.dtype)
