"""Tensors without elements."""

import numpy as np
import pytest
from one_node import cases, check, noise

IMAGES = (0, 4, 4, 3)
WINDOW = {"stride_h": 1, "stride_w": 1, "padding": "SAME"}
POOL = {"filter_height": 2, "filter_width": 2, **WINDOW}


@pytest.mark.parametrize("operator", ["MEAN", "REDUCE_MAX", "REDUCE_MIN"])
@pytest.mark.parametrize("dtype", ["float32", "uint8", "int16", "int64"])
@pytest.mark.parametrize("axes", [[0], [1], [0, 1]])
def test_reductions(operator, dtype, axes):
    check(operator, noise((0, 3), dtype), axes)


@pytest.mark.parametrize("dtype", ["float32", "int8", "int16"])
def test_a_product_without_depth(dtype):
    check("BATCH_MATMUL", noise((2, 2, 0), dtype), noise((1, 0, 3), dtype))


@cases(
    bilinear=("RESIZE_BILINEAR", [[8, 7]], {}),
    nearest=("RESIZE_NEAREST_NEIGHBOR", [[8, 7]], {}),
    max_pool=("MAX_POOL_2D", [], POOL),
    average_pool=("AVERAGE_POOL_2D", [], POOL),
    tanh=("TANH", [], {}),
    relu=("RELU", [], {}),
    pad=("PAD", [[[1, 0], [1, 1], [0, 0], [0, 0]]], {}),
    transpose=("TRANSPOSE", [[3, 0, 1, 2]], {}),
    mean=("MEAN", [[1, 2]], {}),
    gather=("GATHER", [[2, 0, 0]], {"axis": 1}),
    reshape=("RESHAPE", [[-1, 48]], {}),
    slice=("STRIDED_SLICE", [[0, 0], [0, 4], [1, 2]], {"end_mask": 1}),
    space_to_depth=("SPACE_TO_DEPTH", [], {"block_size": 2}),
    arg_max=("ARG_MAX", [3], {"dtype": "int32", "output_type": "INT32"}),
)
@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_an_empty_batch(case, dtype):
    operator, operands, options = case
    check(operator, noise(IMAGES, dtype, (1 / 128, 0) if dtype == "int8" else None), *operands, **options)


@cases(
    convolution=("CONV_2D", [np.ones((2, 3, 3, 3), "f"), np.ones(2, "f")], WINDOW),
    depthwise=("DEPTHWISE_CONV_2D", [np.ones((1, 3, 3, 3), "f"), np.ones(3, "f")], WINDOW),
    dense=("FULLY_CONNECTED", [np.ones((2, 3), "f"), np.ones(2, "f")], {}),
    softmax=("SOFTMAX", [], {"beta": 1.0}),
    log_softmax=("LOG_SOFTMAX", [], {}),
    normalization=("L2_NORMALIZATION", [], {}),
    depth_to_space=("DEPTH_TO_SPACE", [], {"block_size": 1}),
    product=("REDUCE_PROD", [[0]], {}),
)
def test_an_empty_batch_of_floats(case):
    operator, operands, options = case
    check(operator, noise(IMAGES), *operands, **options)
