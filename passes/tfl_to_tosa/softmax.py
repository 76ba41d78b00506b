"""Softmax, always over the last axis."""

import numpy as np

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor

from .fixed_point import exp_of_negative, high_mul, reciprocal_of_one_plus
from .node import Node
from .operands import Format, Operand
from .quantization import look_up, round_away, saturate
from .registry import BYTES, FLOAT, lowers


@lowers("SOFTMAX", types=(*FLOAT, *BYTES))
def softmax(node: Node, x: Operand) -> Tensor:
    beta = node.option("beta", 0.0)
    largest = tosa.reduce("max", x, [-1])
    if x.is_float:
        exps = tosa.exp(x - largest if beta == 1 else (x - largest) * beta)
        return exps / tosa.reduce("sum", exps, [-1])
    below = tosa.cast(largest, "i32") - tosa.cast(x, "i32")
    return _normalize(look_up(_exp_table(beta * x.scale), below), node.output)


def _exp_table(step: float) -> np.ndarray:
    """e^(-step * i) in Q0.31 for i up to 255, and 0 where the exponent leaves Q5.26."""
    require(step * 2**26 > 1, f"expected beta times the input scale to be above 2^-26, found {step:g}")
    fraction, shift = np.frexp(min(step * 2**26, 2**31 - 1))
    multiplier = int(round_away(fraction * 2**31))
    multiplier, shift = (multiplier, int(shift)) if multiplier < 2**31 else (2**30, int(shift) + 1)
    below = np.arange(min(256, 1 + (31 << 26 >> shift)))
    exps = exp_of_negative(high_mul(tosa.constant(-below << shift, "i32"), multiplier), 5)
    return np.pad(np.asarray(exps.data), (0, 256 - below.size))


def _normalize(exps: Tensor, output: Format) -> Tensor:
    """Each exponential over its row's sum. The sum, in Q12.19, is scaled to between 1 and 2 for the reciprocal."""
    require(output.dtype in (*BYTES, "int16"), f"expected an 8-bit or 16-bit result, found {output.dtype}")
    total = tosa.reduce("sum", tosa.shift_right(exps, 12, rounding=True), [-1])
    headroom = tosa.clz(total)
    shares = high_mul(exps, reciprocal_of_one_plus((total << headroom) & 2**31 - 1))
    # With a sum of 512 or more the shift passes 31, where the reference aborts. Shifting in two steps is exact.
    shift = (12 + 31 - int(output.element[1:])) - headroom
    return saturate(tosa.shift_right(shares >> 8, shift - 8, rounding=True) + output.bounds[0], output)
