"""TFLite's number formats on top of TOSA's element types."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from operator import attrgetter

import numpy as np

from tosajit.dialects import tosa
from tosajit.dialects.errors import UnsupportedError, require
from tosajit.dialects.signature import Quantization
from tosajit.dialects.tfl import TensorType
from tosajit.dialects.tosa import Shape, Tensor

from .halves import HALVES

# uint8 is held as int8, with 128 taken from values and zero points. The other unsigned types keep their bits.
# Types of 2 and 4 bits and floats of 16 are held widened.
# A complex number is a pair along an extra last axis, and a resource is its variable's number.
_ELEMENTS = {
    "bool": "i1", "int4": "i8", "int8": "i8", "uint8": "i8", "int16": "i16", "int32": "i32", "int64": "i64",
    "int2": "i8", "uint4": "i8", "uint16": "i16", "uint32": "i32",
    "float16": "f32", "bfloat16": "f32", "float32": "f32", "complex64": "f32", "resource": "i32",
}  # fmt: skip
_parts_of = attrgetter(*(part.name for part in fields(Tensor)))
NIBBLES = {"int4": (-8, 7), "uint4": (0, 15)}


class KindError(UnsupportedError):
    """A refusal of an operator, a type or an option, which holds whatever the operands' shapes and values are."""


def require_kind(condition: object, reason: str) -> None:
    if not condition:
        raise KindError(reason)


@dataclass(frozen=True)
class Format:
    """How a TFLite tensor's numbers are held in TOSA."""

    dtype: str
    """TFLite's type, such as `uint8`."""
    quantization: Quantization | None = None
    """With the zero points as they are held."""

    @staticmethod
    def of(stated: TensorType) -> "Format":
        q = stated.quantization
        if q is not None and stated.dtype == "uint8":
            q = replace(q, zero_points=tuple(zero_point - 128 for zero_point in q.zero_points))
        return Format(stated.dtype, q)

    @property
    def element(self) -> str:
        require_kind(self.dtype in _ELEMENTS, f"the type {self.dtype} is not supported")
        return _ELEMENTS[self.dtype]

    @property
    def is_complex(self) -> bool:
        return self.dtype == "complex64"

    @property
    def widened(self) -> "Format":
        return Format("float32") if self.dtype in HALVES else self

    def held_shape(self, shape: Sequence[int]) -> Shape:
        return (*shape, 2) if self.is_complex else tuple(shape)

    @property
    def is_quantized(self) -> bool:
        return self.quantization is not None

    @property
    def bounds(self) -> tuple[int, int]:
        """The least and the greatest integer that is held."""
        half = 1 << int(self.element[1:]) - 1
        return NIBBLES.get(self.dtype, (-half, half - 1))

    @property
    def scales(self) -> np.ndarray:
        """One scale, or one for each channel."""
        if self.quantization is None:
            raise KindError(f"expected a quantized {self.dtype} tensor, found one without a scale")
        return np.array(self.quantization.scales, np.float64)

    @property
    def scale(self) -> float:
        count = self.scales.size
        require_kind(count == 1, f"expected one scale for the {self.dtype} tensor, found {count}")
        require(self.scales[0] > 0, f"expected a positive scale, found {self.scales[0]}")
        return float(self.scales[0])

    @property
    def zero_point(self) -> int:
        """What a real 0 is held as."""
        if self.quantization is None:
            return -128 if self.dtype == "uint8" else 0
        require(len(set(self.quantization.zero_points)) == 1, "expected one zero point, found one for each channel")
        return self.quantization.zero_point


@dataclass(frozen=True, eq=False)
class Operand(Tensor):
    """A node's input: a TOSA tensor that knows its TFLite format."""

    format: Format = field(kw_only=True)
    variable: str | None = field(default=None, kw_only=True)
    """For a variable tensor, the name of the state that it was read from."""

    @staticmethod
    def of(tensor: Tensor, format: Format, variable: str | None = None) -> "Operand":
        return Operand(*_parts_of(tensor), format=format, variable=variable)

    @property
    def dtype(self) -> str:
        return self.format.dtype

    @property
    def scale(self) -> float:
        return self.format.scale

    @property
    def zero_point(self) -> int:
        return self.format.zero_point

    def integers(self, what: str) -> list[int]:
        """The values of an operand that decides a shape, such as axes or paddings, in order."""
        require(self.dtype in ("int32", "int64"), f"expected int32 or int64 for {what}, found {self.dtype}")
        if self.data is None:
            raise UnsupportedError(f"a size that depends on data: {what} is only known at run time")
        return list(self.data.ravel().tolist())

    def integer(self, what: str) -> int:
        require(self.size == 1, f"expected one value for {what}, found {self.size}")
        return self.integers(what)[0]

    def pairs(self, what: str, count: int) -> list[tuple[int, int]]:
        """An amount before and an amount after, for each of `count` axes."""
        require(self.shape == (count, 2), f"expected the shape [{count}, 2] for {what}, found {list(self.shape)}")
        amounts = self.integers(what)
        require(min(amounts, default=0) >= 0, f"expected no negative amount in {what}, found {amounts}")
        return list(zip(amounts[::2], amounts[1::2], strict=True))


def hold(values: np.ndarray, format: Format, layer: str | None = None) -> Tensor:
    """A constant from values as TFLite stores them."""
    if format.dtype == "uint8":
        values = (values.astype(np.uint8, copy=False) ^ np.uint8(128)).view(np.int8)
    if format.dtype == "bfloat16":
        values = np.asarray(values.astype(np.uint32) << 16).view(np.float32)
    return tosa.constant(values, format.element, layer)


def stored(x: Operand) -> Tensor:
    """The numbers that TFLite stores, whatever the quantization, in a type that TOSA can compute with."""
    if x.dtype == "uint32":
        return tosa.cast(x, "i64") & 0xFFFFFFFF
    if x.dtype == "uint16":
        return tosa.cast(x, "i32") & 0xFFFF
    if x.element not in ("i8", "i16"):
        return x
    return tosa.cast(x, "i32") + 128 if x.dtype == "uint8" else tosa.cast(x, "i32")


def store(x: Tensor, output: Format) -> Tensor:
    """The inverse of `stored`. An integer that does not fit wraps around."""
    return tosa.cast(tosa.cast(x, "i32") ^ 128 if output.dtype == "uint8" else x, output.element)


def part_of(x: Operand, index: int) -> Operand:
    """The real (0) or imaginary (1) part of complex numbers, which keeps their format."""
    return Operand.of(tosa.reshape(tosa.slice_axis(x, -1, index, 1), x.shape[:-1]), x.format)


def paired(real: Tensor, imaginary: Tensor) -> Tensor:
    return tosa.concat([tosa.reshape(part, (*part.shape, 1)) for part in (real, imaginary)], -1)


def narrowed(*tensors: Tensor) -> list[Tensor]:
    """The tensors as i32 if all are i64 known to fit, which keeps them in standard TOSA. Otherwise as they are."""

    def fits(x: Tensor) -> bool:
        return x.narrow is not None if x.data is None else bool((x.data == x.data.astype(np.int32)).all())

    return (
        [tosa.cast(x, "i32") for x in tensors] if all(x.element == "i64" and fits(x) for x in tensors) else [*tensors]
    )


def from_unsigned(x: Tensor) -> Tensor:
    """The bits of a uint8 as it is held."""
    return tosa.rescale(x, 1 << 30, 30, "i8", double_round=False, input_zero_point=128, input_unsigned=True)


def to_unsigned(x: Tensor) -> Tensor:
    return tosa.rescale(x, 1 << 30, 30, "i8", double_round=False, output_zero_point=128, output_unsigned=True)
