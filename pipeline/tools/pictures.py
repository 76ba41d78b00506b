"""A picture as a model's input."""

import io
import struct
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin

from tosajit.dialects.errors import InputError
from tosajit.dialects.signature import TensorInfo

from .reals import to_stored

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}

# What sets a picture upright, for each of EXIF's orientations.
_TURNS: dict[object, Image.Transpose] = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@dataclass(frozen=True)
class Normalization:
    """real = (pixel - mean) / std, for pixels from 0 to 255, with one value or one for each channel."""

    mean: Sequence[float]
    std: Sequence[float]


def decode(content: bytes) -> Image.Image | None:
    """The picture upright and in RGBA, or None if this is no picture."""
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # Pillow's remarks on tags
            stored = Image.open(io.BytesIO(content), formats=_formats())
            stored.load()
            turn = _turn(stored)
        picture = _in_rgba(stored)
    except Image.UnidentifiedImageError:
        return None
    except InputError:
        raise
    except Exception as error:  # Pillow passes on whatever its parsers raise
        raise InputError(f"expected a whole picture, found one that Pillow refuses: {error}") from None
    return picture if turn is None else picture.transpose(turn)


def _turn(picture: Image.Image) -> Image.Transpose | None:
    """`ImageOps.exif_transpose` would write all the other tags back, and fail on one of the wrong type."""
    try:
        return _TURNS.get(picture.getexif().get(ExifTags.Base.Orientation))
    except (SyntaxError, ValueError, struct.error):  # a viewer too shows a picture with unreadable tags as it is stored
        return None


def _in_rgba(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith("I;16") or (picture.mode, picture.format) == ("I", "PPM"):
        return _deep_grey(picture)
    if picture.mode in ("I", "F"):
        raise InputError("expected a picture of up to 16 unsigned bits, found wider or signed values of unknown range")
    return (picture.convert("RGB") if picture.mode == "LAB" else picture).convert("RGBA")


def _deep_grey(picture: Image.Image) -> Image.Image:
    """Pillow leaves greys of over 8 bits as they are stored, and `convert` would clip them."""
    values = np.asarray(picture)
    tags = picture.tag_v2 if isinstance(picture, TiffImagePlugin.TiffImageFile) else dict[int, Any]()
    bits = tags.get(ExifTags.Base.BitsPerSample, [16])[0]
    grey = np.rint(values * (255 / (2**bits - 1)))
    if tags.get(ExifTags.Base.PhotometricInterpretation) == 0:  # zero is white
        grey = 255 - grey
    alpha = np.where(values == picture.info.get("transparency", -1), 0, 255)
    return Image.fromarray(np.dstack([grey, grey, grey, alpha]).astype(np.uint8))


def _on_white(picture: Image.Image) -> Image.Image:
    """As a page shows it. The colour under a transparent pixel is arbitrary, and often that of the ink."""
    shown = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture)
    if np.asarray(shown).min() == 255 and np.ptp(np.asarray(picture.getchannel("A"))):
        raise InputError("found only white on a transparent ground: save it on the ground that the model expects")
    return shown


def _formats() -> list[str]:
    """Those with a signature, so that raw bytes are not taken for a picture."""
    Image.init()
    return [name for name in ("JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF", "PPM", "AVIF") if name in Image.OPEN]


def to_input(picture: Image.Image, info: TensorInfo, normalization: Normalization | None) -> np.ndarray:
    """Resized bilinearly. Without a normalization, the input's 256 steps are the pixel's."""
    height, width, channels, channels_first = layout(info)
    if channels != 4:
        picture = _on_white(picture)
    pixels = np.asarray(picture.convert(_MODES[channels]).resize((width, height), Image.Resampling.BILINEAR))
    pixels = pixels.reshape(height, width, channels)
    if normalization is None:
        values = (pixels.astype(np.int16) + np.iinfo(info.dtype).min).astype(info.dtype)
    else:
        mean, std = np.array(normalization.mean, np.float32), np.array(normalization.std, np.float32)
        for what, given in (("mean", mean), ("std", std)):
            if len(given) not in (1, channels):
                raise InputError(f"{what}: expected one value or {channels}, one a channel, found {len(given)}")
        values = to_stored((pixels - mean) / std, info)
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
