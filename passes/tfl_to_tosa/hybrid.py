"""Dynamic-range quantization: a float input is quantized at run time, to be multiplied by integer weights."""

from dataclasses import dataclass
from functools import cached_property, partial

from tosajit.dialects import tosa
from tosajit.dialects.tosa import Tensor, Value
from tosajit.dialects.tosa.idioms import exact_quotient, round_away
from tosajit.dialects.tosa.repeats import repeated

from .operands import Operand

_LEAST_RANGE = 1e-30  # in place of an all-zero row's, so that the steps per unit stay finite


@dataclass(frozen=True)
class Rows:
    """real = scale * (code - zero point), with one pair for each row. The codes are whole numbers in f32."""

    codes: Tensor
    scale: Tensor
    zero_point: Tensor | None = None

    @property
    def centred(self) -> Tensor:
        return self.codes if self.zero_point is None else self.codes - self.zero_point

    @cached_property
    def offset(self) -> Tensor | None:
        """The zero point in i32."""
        return None if self.zero_point is None else tosa.cast(self.zero_point, "i32")

    def without_zero_point(self, total: Tensor, weights: Tensor, axis: int) -> Tensor:
        """From sums of codes times weights, along the weights' axis -2 or -1, those of the centred codes, in f32."""
        if self.offset is not None:
            sums = tosa.reduce("sum", tosa.cast(weights, "i32"), [axis])
            total -= self.offset * (tosa.reshape(sums, (-1,)) if axis == -1 else sums)
        return tosa.cast(total, "f32")


def is_hybrid(x: Tensor, weights: Tensor) -> bool:
    return x.is_float and not weights.is_float


def signed(weights: Operand) -> Tensor:
    """The weights as int8. Old files state uint8 for the same bits."""
    return weights ^ -128 if weights.dtype == "uint8" else weights


def quantize_rows(x: Tensor, axes: tuple[int, ...], asymmetric: bool) -> Rows:
    """A row is what lies along `axes`. Its largest magnitude becomes 127, or its range, with 0 in it, -128 to 127."""
    return Rows(*repeated((_quantized, axes, asymmetric), [x.value], partial(_quantized, x, axes, asymmetric)))


def _quantized(x: Tensor, axes: tuple[int, ...], asymmetric: bool) -> list[Tensor]:
    if not asymmetric:
        largest = tosa.reduce("max", tosa.abs_(x), axes)  # each division gets its own maximum, which then fuses with it
        steps_per_unit = _divide(127, tosa.maximum(largest, _LEAST_RANGE))
        return [round_away(x * steps_per_unit), _divide(tosa.maximum(largest, _LEAST_RANGE), 127)]
    low, high = tosa.minimum(tosa.reduce("min", x, axes), 0), tosa.maximum(tosa.reduce("max", x, axes), 0)
    extent = tosa.maximum(high - low, _LEAST_RANGE)
    scale, zero_point = _divide(extent, 255), round_away(127 - _divide(high, extent) * 255)
    return [tosa.clamp(round_away(x * tosa.reciprocal(scale)) + zero_point, -128, 127), scale, zero_point]


def _divide(a: Value, b: Value) -> Tensor:
    """A wrong last bit would move codes across ties. Constants are not folded, so that the idiom keeps its spelling."""
    operands = [x if isinstance(x, Tensor) else tosa.constant(x, "f32") for x in (a, b)]
    rank = max(x.rank for x in operands)
    return exact_quotient(*(tosa.wrap(tosa.with_rank(x, rank).use()) for x in operands))
