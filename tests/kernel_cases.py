"""One small model for each kind of kernel, with a size that tests vary around the tiles'."""

from dataclasses import replace

import numpy as np
from layers import layer_input, quantization, weighted
from models import Model
from reference import random

from tosajit.host.cpus import host, resolve_target


def tiled_like(cpu):
    here = host()
    return replace(
        resolve_target(None, cpu), triple=here.triple, cpu=here.cpu, features=here.features, lacks=here.lacks
    )


def convolution(
    format, n, kernel, depth, stride=1, padding="SAME", dilation=1, residual=False, height=5, channels=None
):
    m, rng = Model(), np.random.default_rng(n)
    x = layer_input(m, (1, height, n % 13 + kernel * dilation, depth), format, rng)
    filter, bias, options = weighted(m, x, format, (channels or n, kernel, kernel, depth), 0, rng)
    y = m.add("CONV_2D", x, filter, bias, **_window(stride, padding, dilation), **options)
    return m.build(m.add("ADD", y, x, fused_activation_function="RELU") if residual else y)


def _depthwise(format, n, kernel, stride=1, padding="SAME", dilation=1):
    m, rng = Model(), np.random.default_rng(n)
    x = layer_input(m, (2, 4, n % 14 + 2, n), format, rng)
    filter, bias, options = weighted(m, x, format, (1, kernel, kernel, n), 3, rng)
    window = _window(stride, padding, dilation)
    return m.build(m.add("DEPTHWISE_CONV_2D", x, filter, bias, depth_multiplier=1, **window, **options))


def _window(stride, padding, dilation):
    strides = {"stride_h": stride, "stride_w": stride, "padding": padding}
    return strides | {"dilation_h_factor": dilation, "dilation_w_factor": dilation}


def _dense(format, n, rows):
    m, rng = Model(), np.random.default_rng(n)
    x = layer_input(m, (rows, n + 3), format, rng)
    weights, bias, options = weighted(m, x, format, (n, n + 3), 0, rng)
    return m.build(m.add("FULLY_CONNECTED", x, weights, bias, **options))


def narrow_dense(bits, rows, units, depth, block=None, dtype="float32"):
    m = Model()
    values = (random((units, depth), "int8", 1) >> 8 - bits).clip(-127)
    scales = 0.1 + abs(random((units, depth // (block or depth)), seed=2))
    kind = f"int{bits}"
    weights = m.in_blocks(values, kind, scales) if block else m.constant(values, kind, (scales[:, 0] / 64, 0))
    x = layer_input(m, (rows, depth), dtype, np.random.default_rng(0))
    return m.build(m.add("FULLY_CONNECTED", x, weights, None, shape=(rows, units), quantized_bias_type="INT32"))


def _node(operator, format, n, shapes, *constants, **options):
    m, rng = Model(), np.random.default_rng(n)
    inputs = [layer_input(m, shape, format, rng) for shape in shapes]
    if operator in ("ADD", "MUL", "BATCH_MATMUL", "MEAN", "HARD_SWISH", "LEAKY_RELU"):
        options["q"] = quantization(format, 2, rng)
    return m.build(m.add(operator, *inputs, *constants, **options))


def _shares(format, steps=256, zero_point=-128):
    """The quantization that a result between 0 and 1, or -1 and 1, must have."""
    return {"q": (1 / steps, zero_point)} if format == "int8" else {}


def _top_k(format, n):
    m, rng = Model(), np.random.default_rng(n)
    x = layer_input(m, (2, 40 + n * n), format, rng)
    return m.build(*m.add("TOPK_V2", x, n + 12, outputs=[m.tensor((), x.dtype, x.q), m.tensor((), "int32")]))


def _widened(operator, format, shape, operands):
    """For operators that take no 8-bit integers, which are cast to int32."""
    m = Model()
    x = layer_input(m, shape, format, np.random.default_rng(0))
    dtype = "float32" if x.dtype == "float32" else "int32"
    return m.build(m.add(operator, *operands(m.add("CAST", x, dtype=dtype, q=None)), dtype=dtype, q=None))


_POOL = {"filter_height": 3, "filter_width": 3, "stride_h": 2, "stride_w": 2, "padding": "SAME"}

CASES = {
    "pointwise": lambda f, n: convolution(f, n, 1, n + 1),
    "first_layer": lambda f, n: convolution(f, n, 3, 3, stride=2),
    "valid": lambda f, n: convolution(f, n, 2, 4, padding="VALID"),
    "few_channels": lambda f, n: convolution(f, n % 4 + 13 * (n % 2) + 1, 7, 6, height=2, channels=n % 3 + 1),
    "dilated": lambda f, n: convolution(f, n, 3, 5, dilation=2),
    "winograd": lambda f, n: convolution(f, n + 16, 3, 32, height=9),
    "residual": lambda f, n: convolution(f, n, 1, n, residual=True),
    "depthwise": lambda f, n: _depthwise(f, n, 3),
    "depthwise_strided": lambda f, n: _depthwise(f, n, 5, stride=2),
    "depthwise_dilated": lambda f, n: _depthwise(f, n, 3, dilation=9),
    "one_row": lambda f, n: _dense(f, n, 1),
    "many_rows": lambda f, n: _dense(f, n, n % 9 + 5),
    "matmul": lambda f, n: _node("BATCH_MATMUL", f, n, [(2, 7, n), (2, n + 2, n)], adj_y=True),
    "broadcast": lambda f, n: _node("MUL", f, n, [(3, n, 1), (n, n % 5 + 2)]),
    "add": lambda f, n: _node("ADD", f, n, [(n,), (n,)]),
    "activation": lambda f, n: _node("HARD_SWISH", f, n, [(n,)]),
    "transpose": lambda f, n: _node("TRANSPOSE", f, n, [(2, n, 11)], [0, 2, 1]),
    "strided": lambda f, n: _node("STRIDED_SLICE", f, n, [(2, 3 * n)], [0, 1], [2, 3 * n], [1, n % 3 + 2]),
    "reverse": lambda f, n: _node("REVERSE_V2", f, n, [(2, n)], [1]),
    "pad": lambda f, n: _node("PAD", f, n, [(3, n)], [[1, 0], [2, n]]),
    "mean_rows": lambda f, n: _node("MEAN", f, n, [(3, n)], [1]),
    "mean_columns": lambda f, n: _node("MEAN", f, n, [(3, n)], [0]),
    "arg_max": lambda f, n: _node("ARG_MAX", f, n, [(3, n)], 1, dtype="int32", output_type="INT32"),
    "max_pool": lambda f, n: _node("MAX_POOL_2D", f, n, [(1, 5, 6, n)], **_POOL),
    "average_pool": lambda f, n: _node("AVERAGE_POOL_2D", f, n, [(1, 5, 6, n)], **_POOL),
    "resize": lambda f, n: _node("RESIZE_BILINEAR", f, n, [(1, 3, 4, n)], [6, 7], half_pixel_centers=True),
    "gather": lambda f, n: _node("GATHER", f, n, [(4, n)], [3, 0, 3]),
    "scatter_add": lambda f, n: _widened("SCATTER_ND", f, (3, n), lambda x: ([[3], [0], [3]], x, [4, n])),
    "cumsum_rows": lambda f, n: _widened("CUMSUM", f, (3, n), lambda x: (x, 1)),
    "cumsum_columns": lambda f, n: _widened("CUMSUM", f, (2, 3, n), lambda x: (x, 1)),
    "top_k": _top_k,
    "resize_picture": lambda f, n: _node("RESIZE_BILINEAR", f, n, [(2, 3, 700 + n, n % 9 + 1)], [2, 37]),
    "mean_short_rows": lambda f, n: _node("MEAN", f, n, [(n + 3, n % 25 + 2)], [1]),
    "mean_long_columns": lambda f, n: _node("MEAN", f, n, [(250 + n, 3 * n)], [0]),
    "arg_max_short_rows": lambda f, n: _node("ARG_MAX", f, n, [(19, n)], 1, dtype="int32", output_type="INT32"),
    "channels_first": lambda f, n: _node("TRANSPOSE", f, n, [(2, n, n % 3 + 2)], [0, 2, 1]),
    "softmax": lambda f, n: _node("SOFTMAX", f, n, [(3, 56 + n)], beta=1.0, **_shares(f)),
    "leaky_relu": lambda f, n: _node("LEAKY_RELU", f, n, [(n,)], alpha=0.2),
    "inverse_root": lambda f, n: _node("L2_NORMALIZATION", f, n, [(n, 40 + n)], **_shares(f, 128, 0)),
}
"""Functions from a number format and a size to the bytes of a model."""

WEIGHTED = list(CASES)[:13]
