"""The custom operators that turn sound into features."""

import math

import numpy as np

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor, Window

from .custom_options import custom_option
from .indexing import take
from .node import Node
from .operands import Operand
from .registry import FLOAT, lowers
from .weighted import dot, require_rank

_LEAST_ENERGY = 1e-12


@lowers("CUSTOM:AudioSpectrogram", types=FLOAT)
def audio_spectrogram(node: Node, x: Operand) -> Tensor:
    """From [samples, channels] to [channels, frames, bins]. A frame is under a Hann window, and padded to 2^n."""
    require_rank(x, 2, "an input")
    size = custom_option(node, "window_size", 0)
    stride = custom_option(node, "stride", 0)
    require(size >= 2, f"expected a window_size of 2 or more, found {size}")
    count = Window(size, stride).outputs(x.shape[0])
    length = 1 << (size - 1).bit_length()
    shape = (x.shape[1], count, length // 2 + 1)
    if not math.prod(shape):
        return tosa.broadcast_to(tosa.constant(0, "f32"), shape)
    places = tosa.reshape(tosa.arange(count) * stride, (count, 1)) + tosa.arange(size)
    hann = 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(size) / size)
    frames = tosa.reshape(tosa.transpose(take(x, 0, places), (2, 0, 1)) * hann, (-1, 1, size))
    real, imaginary = tosa.rfft2d(tosa.pad(frames, [(0, 0), (0, 0), (0, length - size)]))
    power = tosa.reshape(real * real + imaginary * imaginary, shape)
    return power if custom_option(node, "magnitude_squared", False) else tosa.reciprocal(tosa.rsqrt(power))


@lowers("CUSTOM:Mfcc", types=FLOAT)
def mfcc(node: Node, power: Operand, rate: Operand) -> Tensor:
    """The cosine transform of the logarithms of the magnitudes in each mel band."""
    require_rank(power, 3, "a spectrogram")
    require(rate.dtype == "int32" and rate.size == 1, f"expected one int32 rate, found {rate.dtype}{list(rate.shape)}")
    low, high = (custom_option(node, f"{side}_frequency_limit", 0) for side in ("lower", "upper"))
    bands = custom_option(node, "filterbank_channel_count", 0)
    count = custom_option(node, "dct_coefficient_count", 0)
    bins = power.shape[2]
    require(0 <= low < high, f"expected a range of frequencies, found {low} to {high}")
    require(0 < count <= bands and bins >= 2, f"cannot take {count} coefficients from {bands} bands of {bins} bins")
    bin_width = tosa.cast(tosa.reshape(rate, ()), "f32") / (2 * (bins - 1))
    magnitudes = tosa.reciprocal(tosa.rsqrt(tosa.reshape(power, (-1, bins))))
    energies = tosa.log(tosa.maximum(dot(magnitudes, _mel_bands(bands, low, high, bins, bin_width)), _LEAST_ENERGY))
    angles = tosa.reshape(_counting(count), (count, 1)) * (_counting(bands) + 0.5) * (math.pi / bands)
    y = dot(energies, tosa.cos(angles) * math.sqrt(2 / bands))
    has_bins = bin_width * bins > high  # LiteRT gives zeros for a range beyond the spectrum
    return tosa.reshape(tosa.select(has_bins, y, 0), (*power.shape[:2], count))


def _mel_bands(bands: int, low: int, high: int, bins: int, bin_width: Tensor) -> Tensor:
    """[bands, bins]: triangles that are evenly spaced in log(700 + frequency), and overlap by half."""
    frequency = _counting(bins) * bin_width
    place = tosa.log((frequency + 700) / (low + 700)) * ((bands + 1) / math.log((high + 700) / (low + 700)))
    triangles = tosa.maximum(1 - tosa.abs_(place - tosa.reshape(_counting(bands) + 1, (bands, 1))), 0)
    return tosa.select((frequency - bin_width * 0.5 > low) & (frequency < high), triangles, 0)


def _counting(count: int) -> Tensor:
    return tosa.cast(tosa.arange(count), "f32")
