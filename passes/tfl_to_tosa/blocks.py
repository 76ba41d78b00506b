"""Dense layers that are quantized in blocks along their sums: the weights by the file, or the input by `quant_spec`."""

import math

import numpy as np

from tosajit.dialects import tfl, tosa
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor, idioms

from . import hybrid
from .custom_options import custom_option
from .node import Node
from .operands import Operand, require_kind
from .weighted import dot

_SPEC = "cint2_fp32_int4_e8m0_drq"
_SPEC_BLOCK = 32


def block_scales(node: Node, weights: Operand) -> np.ndarray | None:
    """[row, block], if the weights have them."""
    if tfl.BLOCK_SCALES not in node.options:
        return None
    scales = node.option(tfl.BLOCK_SCALES, np.empty(0)).astype(np.float32)
    is_known = weights.dtype in ("int2", "int4", "int8") and weights.data is not None
    require_kind(is_known, f"expected block-wise constants of type int2, int4 or int8, found {weights.dtype}")
    fits = scales.size and scales.ndim == weights.rank == 2 and len(scales) == weights.shape[0]
    found = f"{list(scales.shape)} for {list(weights.shape)}"
    require(fits and not weights.shape[1] % scales.shape[1], f"expected a scale for each block, found {found}")
    return scales


def blockwise_dot(x: Operand, weights: Operand, scales: np.ndarray) -> Tensor:
    """LiteRT quantizes each row asymmetrically, whatever the node's option says."""
    require_kind(x.is_float, f"expected a float input for block-wise weights, found {x.dtype}")
    rows = hybrid.quantize_rows(x, (1,), asymmetric=True)
    assert weights.data is not None and rows.zero_point is not None
    blocks = weights.data.reshape(*scales.shape, -1)
    weight_sums = (np.einsum("ubk->ub", blocks, dtype=np.int32) * scales).sum(1)
    total = idioms.block_product(
        tosa.cast(rows.codes, "i8"),
        tosa.constant(blocks, "i8", weights.layer),
        tosa.constant(scales[..., None], "f32", weights.layer),
    )
    return (total - rows.zero_point * weight_sums) * rows.scale


def specified_dot(node: Node, x: Operand, weights: Operand) -> Tensor:
    """The one `quant_spec` that LiteRT has. Each block of 32 inputs becomes int4, with a power of two as its scale, and
    an int2 weight w stands for w + 1/2."""
    spec = custom_option(node, "spec", "", "quant_spec")
    require_kind(spec == _SPEC, f"expected the quant_spec {_SPEC}, found {spec[:80]!r}")
    found = f"{x.dtype} and {weights.dtype}"
    require_kind(x.is_float and weights.dtype == "int2", f"expected float32 and int2 for {_SPEC}, found {found}")
    require(not x.shape[1] % _SPEC_BLOCK, f"expected whole blocks of {_SPEC_BLOCK} inputs, found {x.shape[1]}")
    reach = 7 + custom_option(node, "act_dilation", 0.0, "quant_spec")
    require(0 < reach < math.inf, f"expected a finite act_dilation above -7, found {reach - 7}")

    blocks = tosa.reshape(x, (x.shape[0], x.shape[1] // _SPEC_BLOCK, _SPEC_BLOCK))
    scale = _least_power_of_two(tosa.reduce("max", tosa.abs_(blocks), [2]), reach)
    codes = tosa.cast(tosa.clamp(blocks * tosa.reciprocal(scale), -8, 7), "i8")
    rounded = tosa.reshape(tosa.cast(codes, "f32") * scale, x.shape)
    total = dot(rounded, tosa.cast(weights, "f32")) + tosa.reduce("sum", rounded, [1]) * 0.5
    return total * weights.format.scales


def _least_power_of_two(largest: Tensor, reach: float) -> Tensor:
    """Of those from 2^-127 to 2^127 for which `largest` <= power * `reach`, by bisection."""
    power = tosa.select(largest > reach, tosa.constant(2.0**127, "f32"), 1.0)
    for step in (64, 32, 16, 8, 4, 2, 1):
        smaller = power * 2.0**-step
        power = tosa.select(largest > smaller * reach, power, smaller)
    return power
