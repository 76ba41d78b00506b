"""Two quantized operands on one scale, for sums and differences.

The reference shifts each left for headroom, and double-rounds it to twice the larger scale. An NPU runs the sum as
one operation only if each operand takes a single RESCALE, which rounds once. So that form is used where it is proved to
give the same result for every pair of operands.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tosajit.dialects import tosa
from tosajit.dialects.tosa import Tensor
from tosajit.dialects.tosa.arithmetic import apply_scale

from .operands import Format, Operand
from .quantization import Rounding, centre, fixed_point, rescale
from .tables import codes

Combine = Callable[[Any, Any], Any]
"""Addition or subtraction, of tensors and of arrays."""

_BYTE_HEADROOM = 20
_INT16_HEADROOM = 15

# Double rounding leans away from zero, so a slightly larger multiplier may agree with it where the nearest does not.
_NUDGES = (0, 1, 2, 4, 8, 16)  # in quarters of the largest product's last place


def on_common_scale(a: Operand, b: Operand, headroom: int) -> tuple[Tensor, Tensor, float]:
    """Both operands as the reference rounds them, and the real value of their step."""
    common = 2 * max(a.scale, b.scale)

    def scaled(x: Operand) -> Tensor:
        if x.scale == common / 2:  # nothing is rounded
            return _in_one_step(x, 1 << 30, 31 - headroom)
        return rescale(centre(x) << headroom, x.scale / common, Rounding.DOUBLE)

    return scaled(a), scaled(b), common / 2**headroom


def sum_on_common_scale(combine: Combine, a: Operand, b: Operand, output: Format) -> Tensor:
    headroom = _BYTE_HEADROOM if a.element == "i8" else _INT16_HEADROOM
    common = 2 * max(a.scale, b.scale)
    ratio = common / 2**headroom / output.scale
    if a.element == "i8" and ratio < 1 and (factors := _proved_factors(combine, a.format, b.format, ratio, output)):
        first, second = (_in_one_step(x, *factor) for x, factor in zip((a, b), factors, strict=True))
    else:
        first, second, _ = on_common_scale(a, b, headroom)
    return rescale(combine(first, second), ratio, Rounding.DOUBLE, output)


def _in_one_step(x: Operand, multiplier: int, shift: int) -> Tensor:
    if x.element != "i8" and x.zero_point:  # which RESCALE does not take
        return tosa.mul(centre(x), multiplier, shift)
    return tosa.rescale(x, multiplier, shift, "i32", double_round=False, input_zero_point=x.zero_point)


def _proved_factors(
    combine: Combine, a: Format, b: Format, ratio: float, output: Format
) -> list[tuple[int, int]] | None:
    """A multiplier and a shift for each byte, with which one rounding gives all 65,536 reference results."""
    multipliers, shifts = fixed_point(np.array([[a.scale], [b.scale]]) / (2 * max(a.scale, b.scale)))
    centred = np.stack([codes(x) - x.zero_point for x in (a, b)])

    def results(terms: np.ndarray) -> np.ndarray:
        steps = apply_scale(combine(terms[0, :, None], terms[1]), *fixed_point(ratio), double_round=True)
        return np.clip(steps + output.zero_point, *output.bounds)

    wanted = results(apply_scale(centred << _BYTE_HEADROOM, multipliers, shifts, double_round=True))
    quarter = np.where(shifts > 31, 1 << shifts - 30, 0)
    for nudge in _NUDGES:
        nudged = np.minimum(multipliers + nudge * quarter, 2**31 - 1)
        if np.array_equal(results(apply_scale(centred, nudged, shifts - _BYTE_HEADROOM, double_round=False)), wanted):
            return list(zip(nudged.ravel().tolist(), (shifts.ravel() - _BYTE_HEADROOM).tolist(), strict=True))
    return None
