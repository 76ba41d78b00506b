"""One step of an LSTM, in floats and in integers:

    gate = activation(norm(W x + R h + peephole * c) + bias)
    c = clip(forget * c + input * cell)
    h = clip(projection(output * activation(c)))

The output gate's peephole sees the new c.
"""

import functools
from collections.abc import Callable

import numpy as np
from mlir import ir
from numpy.typing import ArrayLike

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.tfl import TensorType
from tosajit.dialects.tosa import Tensor

from . import fixed_point, hybrid, quantization
from .fixed_point import divide_by_power_of_two, inverse_square_root, scale_by
from .lstm_layer import GATES, Gate, Layer
from .node import Node
from .operands import Format, Operand
from .quantization import Rounding, look_up, rescale
from .recurrent import activate, is_batch_major
from .tables import logistic_int16, power_of_two, tanh_int16
from .weighted import dot, float_dot, pointwise, wide_bias

_VECTOR = 16  # cells that the reference's peephole takes at once


class FloatCell:
    """With float or with hybrid weights."""

    def __init__(self, node: Node, layer: Layer) -> None:
        self.node, self.layer, self.recurrent = node, layer, layer.recurrent

    def prepare(self, rows: Tensor) -> Tensor:
        return float_dot(self.node, rows, self.layer.weights, self.layer.bias)

    def step(self, prepared: Tensor, states: list[Tensor]) -> list[Tensor]:
        node, layer, (h, c) = self.node, self.layer, states
        sums = layer.split(prepared + float_dot(node, h, self.recurrent))

        def gate(name: str, c: Tensor) -> Tensor:
            return self._gate(layer.gates[name], sums[name], c)

        forget = tosa.sigmoid(gate("forget", c))
        admit = tosa.sigmoid(gate("input", c)) if "input" in sums else 1 - forget
        c = _clip(forget * c + admit * activate(node, gate("cell", c)), node.option("cell_clip", 0.0))
        h = tosa.sigmoid(gate("output", c)) * activate(node, c)
        if layer.projection:
            h = _clip(float_dot(node, h, layer.projection, layer.projection_bias), node.option("proj_clip", 0.0))
        return [h, c]

    @staticmethod
    def _gate(gate: Gate, x: Tensor, c: Tensor) -> Tensor:
        if peephole := gate.peephole:
            x += c * (peephole if peephole.is_float else tosa.cast(hybrid.signed(peephole), "f32") * peephole.scale)
        if not gate.norm:
            return x
        centred = x - tosa.reduce("sum", x, [1]) / x.shape[1]
        variance = tosa.reduce("sum", centred * centred, [1]) / x.shape[1]
        return centred * tosa.rsqrt(variance + 1e-8) * gate.norm + gate.bias


class IntegerCell:
    """int8 inputs, weights and outputs, with an int16 cell. A gate is Q3.12 before its activation and Q0.15 after."""

    def __init__(self, node: Node, layer: Layer, x: Operand) -> None:
        self.node, self.layer, self.x, self.recurrent = node, layer, x, layer.recurrent
        stated: list[ir.Type] = node.option("intermediates", [])
        fits = len(stated) == 5 and all(isinstance(tensor, ir.Type) for tensor in stated)
        require(fits, f"expected 5 intermediate tensors, as for an int16 cell, found {len(stated)}")
        *formats, self.hidden = (Format.of(TensorType.from_mlir(tensor)) for tensor in stated)
        self.scales = {
            name: formats[GATES.index(name)].scale if gate.norm else 2**-12 for name, gate in layer.gates.items()
        }
        self.cell_bits = _cell_bits(layer)

    def prepare(self, rows: Tensor) -> Tensor:
        return _saturate(self._product(rows, self.x, self.layer.weights, self.layer.bias))

    def step(self, prepared: Tensor, states: list[Tensor]) -> list[Tensor]:
        layer, h, c = self.layer, states[0], tosa.cast(states[1], "i32")
        sums = layer.split(_saturate(prepared + self._product(h, layer.output_state, self.recurrent, None)))

        def gate(name: str, c: Tensor) -> Tensor:
            function = fixed_point.tanh if name == "cell" else fixed_point.logistic
            return self._apply(function, self._gate(name, sums[name], c), 3)

        forget = gate("forget", c)
        admit = gate("input", c) if "input" in sums else 32767 - forget
        kept = divide_by_power_of_two(forget * c, 15)
        admitted = divide_by_power_of_two(admit * gate("cell", c), 15 + self.cell_bits)
        c = _clip(_saturate(kept + admitted), self._bound("cell_clip", layer.cell_state.format))
        return [self._output(gate("output", c) * self._apply(fixed_point.tanh, c, self.cell_bits)), tosa.cast(c, "i16")]

    def _apply(self, function: Callable[[Tensor, int, int], Tensor], x: Tensor, integer_bits: int) -> Tensor:
        """A fixed-point function of int16 values: by a table of all its results, if there is room for 128 KiB."""
        if self.node.function.options.target.small_memory:
            return function(x, integer_bits, 15)
        return tosa.cast(look_up(_table(function, integer_bits), x + 32768), "i32")

    def _product(self, rows: Tensor, source: Operand, weights: Operand, bias: Tensor | None) -> Tensor:
        scales = zip(weights.format.scales[:: self.layer.cells], self.scales.values(), strict=True)
        ratios = np.repeat([_ratio32(scale, source.scale, target) for scale, target in scales], self.layer.cells)
        return rescale(dot(rows, weights, bias, (source.zero_point, 0)), ratios, Rounding.DOUBLE)

    def _gate(self, name: str, x: Tensor, c: Tensor) -> Tensor:
        gate = self.layer.gates[name]
        if gate.peephole:
            ratio = _ratio32(2.0 ** (self.cell_bits - 15), gate.peephole.scale, self.scales[name])
            x = _saturate(x + self._peep(c, tosa.cast(gate.peephole, "i32"), ratio))
        return _layer_norm(x, gate.norm, gate.bias) if gate.norm else x

    def _peep(self, c: Tensor, weights: Tensor, ratio: float) -> Tensor:
        """The reference reads the cell as rows of the output's length, which a projection makes shorter. It takes the
        batch all at once, except for a batch-major sequence."""
        batch, cells = c.shape
        runs = batch if is_batch_major(self.node) else 1
        length = min(cells, self.recurrent.shape[1])
        rows = tosa.slice_axis(tosa.reshape(c, (runs, -1)), 1, 0, batch // runs * length)
        products = tosa.reshape(rows, (batch, length)) * tosa.slice_axis(weights, 0, 0, length)
        scaled = tosa.reshape(_rescale_in_vectors(products, ratio), (runs, -1))
        return tosa.reshape(tosa.pad(scaled, [(0, 0), (0, batch // runs * (cells - length))]), c.shape)

    def _output(self, product: Tensor) -> Tensor:
        """From the Q0.30 product of the output gate and the cell."""
        layer, state, zero_point = self.layer, self.layer.output_state, self.hidden.zero_point
        scaled = rescale(product, _ratio32(2**-15, 2**-15, self.hidden.scale), Rounding.DOUBLE)
        hidden = tosa.cast(tosa.clamp(scaled + (-zero_point if layer.projection else zero_point), -128, 127), "i8")
        if not layer.projection:
            return hidden
        # The reversed zero point may be 128, which no i8 holds, so it is multiplied out.
        correction = tosa.reshape(tosa.reduce("sum", tosa.cast(layer.projection, "i32"), [1]), (-1,)) * zero_point
        total = dot(hidden, layer.projection, layer.projection_bias, (0, 0)) + correction
        ratio = _ratio32(layer.projection.scale, self.hidden.scale, state.scale)
        return _clip(rescale(total, ratio, Rounding.DOUBLE, state.format), self._bound("proj_clip", self.node.output))

    def _bound(self, option: str, format: Format) -> int:
        real = self.node.option(option, 0.0)
        return int(min(_ratio32(real, 1, format.scale), format.bounds[1])) if real > 0 else 0


class MicroCell:
    """tflite-micro's, for int8 and int16. It is made of that runtime's FULLY_CONNECTED, LOGISTIC, TANH and MUL."""

    def __init__(self, node: Node, layer: Layer, x: Operand) -> None:
        self.layer, self.x, self.recurrent = layer, x, layer.recurrent
        self.cell_step = 2.0 ** (_cell_bits(layer) - 15)
        self.clip = node.option("cell_clip", 0.0)

    def prepare(self, rows: Tensor) -> Tensor:
        return _dense_q12(rows, self.x.format, self.layer.weights, self.layer.bias)

    def step(self, prepared: Tensor, states: list[Tensor]) -> list[Tensor]:
        layer, (h, c) = self.layer, states
        hidden, cell_scale = layer.output_state.format, layer.cell_state.scale
        sums = layer.split(_saturate(prepared + _dense_q12(h, hidden, self.recurrent, None)))
        admit, forget, output = (logistic_int16(sums[name], 2**-12) for name in ("input", "forget", "output"))
        kept = _rescale_to_16_bits(forget * c, 2**-15)
        admitted = _rescale_to_16_bits(admit * tanh_int16(sums["cell"], 2**-12), 2**-30 / cell_scale)
        c = _saturate(kept + admitted)
        if self.clip > 0:
            bound = int(min(self.clip / cell_scale, 32767))
            c = tosa.clamp(c, -bound, bound)
        h = rescale(output * tanh_int16(c, self.cell_step), 2**-30 / hidden.scale, Rounding.DOUBLE, hidden)
        return [h, tosa.cast(c, "i16")]


def _dense_q12(rows: Tensor, source: Format, weights: Operand, bias: Tensor | None) -> Tensor:
    if bias is not None and source.dtype == "int16":
        bias = wide_bias(bias)
    total = pointwise(rows, weights, bias, (source.zero_point, 0))
    y = _rescale_to_16_bits(total, source.scale * weights.format.scales / 2**-12)
    return tosa.reshape(y, (rows.shape[0], -1))


def _rescale_to_16_bits(x: Tensor, ratio: ArrayLike) -> Tensor:
    return tosa.cast(rescale(x, ratio, Rounding.DOUBLE, Format("int16")), "i32")


def _rescale_in_vectors(rows: Tensor, ratio: float) -> Tensor:
    """Double rounding, but in each whole vector of a row the reference sends the second tie up, not away from zero."""
    multiplier, shift = map(int, quantization.fixed_point(ratio))
    length = rows.shape[1]
    if shift <= 31 or length < _VECTOR:
        return rescale(rows, ratio, Rounding.DOUBLE)
    high = fixed_point.high_mul(rows, multiplier)
    is_rest = np.arange(length) >= length - length % _VECTOR
    return tosa.shift_right(high + (high >> 31) * is_rest.astype(np.int32), shift - 31, rounding=True)


def _cell_bits(layer: Layer) -> int:
    """How many the cell has before the point."""
    scale = layer.cell_state.scale
    bits = 15 + (power_of_two(scale) or 0)
    require(0 <= bits <= 6, f"expected a power of two from 2^-15 to 2^-9 as cell scale, found {scale:g}")
    return bits


def _ratio32(a: float, b: float, c: float) -> float:
    """a * b / c in float32, in which the reference's cell combines its scales."""
    with np.errstate(all="ignore"):
        return float(np.float32(a) * np.float32(b) / np.float32(c))


def _layer_norm(x: Tensor, coefficients: Operand, bias: Tensor) -> Tensor:
    """The mean has 10 fraction bits. The variance needs 64-bit sums, and divides by the count with a 20-bit factor."""
    count, wide = x.shape[1], tosa.cast(x, "i64")
    mean = tosa.reduce("sum", wide, [1]) * 1024 / count
    variance = tosa.cast((tosa.reduce("sum", wide * wide, [1]) * (2**20 // count) - mean * mean) / 2**20, "i32")
    guard = max(1, int(min(_ratio32(10000, coefficients.scale, 1), 2**30)))
    factor = inverse_square_root(tosa.select(variance < 1, guard, variance))
    y = scale_by((x << 10) - tosa.cast(mean, "i32"), *factor) * tosa.cast(coefficients, "i32") + bias
    return _saturate(rescale(divide_by_power_of_two(y, 10), coefficients.scale * 2**12, Rounding.DOUBLE))


def _clip(x: Tensor, bound: float) -> Tensor:
    return tosa.clamp(x, -bound, bound) if bound > 0 else x


def _saturate(x: Tensor) -> Tensor:
    return tosa.clamp(x, -32768, 32767)


@functools.cache
def _table(function: Callable[[Tensor, int, int], Tensor], integer_bits: int) -> np.ndarray:
    return np.asarray(function(tosa.constant(np.arange(-32768, 32768), "i32"), integer_bits, 15).data, np.int16)
