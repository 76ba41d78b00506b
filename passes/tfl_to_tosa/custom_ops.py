"""The nodes that a user's functions compute: a lowering builds their TOSA, and a NumPy function is called back."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tosajit.dialects import tfl, tosa
from tosajit.dialects.custom_ops import CALLBACK, CustomNode, CustomOp, as_results
from tosajit.dialects.errors import require
from tosajit.dialects.limits import spend_briefly
from tosajit.dialects.locations import layer_of
from tosajit.dialects.signature import TensorInfo
from tosajit.dialects.tosa import Shape, Tensor
from tosajit.dialects.tosa.lending import lending, lent, taken_back

from .node import Node
from .operands import Operand, from_unsigned, require_kind, to_unsigned
from .registry import MOVABLE

_WIDENED = {"float16": "float32", "int2": "int8", "int4": "int8"}


def lower_custom(custom: CustomOp, node: Node, operands: Sequence[Operand | None]) -> list[Tensor]:
    described = _described(node, operands)
    if custom.is_lowering:
        return _build(custom, node, described, operands)
    if not _states_shapes(node, operands):
        described = _with_tried_shapes(custom, described, operands)
    return _call_back(node, described, operands)


def _described(node: Node, operands: Sequence[Operand | None]) -> CustomNode:
    def input_(x: Operand, stated: tfl.TensorType) -> TensorInfo:
        shape = x.shape[:-1] if x.format.is_complex else x.shape
        return _info(replace(stated, shape=shape, dtype=_WIDENED.get(stated.dtype, stated.dtype)))

    pairs = zip(operands, node.op.operands, strict=True)
    inputs = tuple(input_(x, tfl.TensorType.from_mlir(value.type)) if x else None for x, value in pairs)
    described = CustomNode(node.operator, str(layer_of(node.op)), inputs, tuple(map(_info, node.stated)))
    if node.op.name == "tfl.custom":
        return replace(described, _custom_options=node.option("custom_options", np.empty(0, np.uint8)).tobytes().hex())
    options = {
        name: x for name, x in node.options.items() if isinstance(x, int | float | str | tuple) and name != "node"
    }
    return replace(described, _builtin_options=json.dumps(options))


def _info(stated: tfl.TensorType) -> TensorInfo:
    require_kind(stated.dtype in MOVABLE, f"custom_ops cannot take or give the type {stated.dtype}")
    return TensorInfo("", stated.shape, np.dtype(stated.dtype), stated.quantization)


def _states_shapes(node: Node, operands: Sequence[Operand | None]) -> bool:
    """Whether the file's shapes for the results hold. It cannot tell a scalar from a tensor of unknown shape."""
    for x, value in zip(operands, node.op.operands, strict=True):
        if x and (shape := tfl.TensorType.from_mlir(value.type).shape) and x.format.held_shape(shape) != x.shape:
            return False
    return all(stated.shape and min(stated.shape) >= 0 for stated in node.stated)


def _build(custom: CustomOp, node: Node, described: CustomNode, operands: Sequence[Operand | None]) -> list[Tensor]:
    custom.shaped_code = True
    with lending():
        returned = custom.for_node(described)(*(None if x is None else lent(x) for x in operands))
        results = taken_back(returned, len(node.outputs))
    for result, stated, format in zip(results, node.stated, node.outputs, strict=True):
        shape = format.held_shape(stated.shape) if _states_shapes(node, operands) else result.shape
        expected = f"{format.element}{list(shape)}"
        found = f"{result.element}{list(result.shape)}"
        require(found == expected, f"expected its lowering to give {expected}, found {found}")
        require(not format.is_complex or shape[-1:] == (2,), f"expected complex numbers as pairs, found {found}")
    # One that is an operand leaves a trace, as it does in our own lowerings.
    given = [x.value for x in operands if x and x.value is not None]
    return [tosa.identity(x) if x.value is not None and x.value in given else x for x in results]


def _with_tried_shapes(custom: CustomOp, node: CustomNode, operands: Sequence[Operand | None]) -> CustomNode:
    """Only the function knows the shapes of its results, so it is called once now."""
    custom.shaped_code = True
    samples = [_sample(x, info) if x and info else None for x, info in zip(operands, node.inputs, strict=True)]
    with np.errstate(all="ignore"):
        results = as_results(custom.for_node(node)(*samples))
    require(len(results) == len(node.outputs), f"expected {len(node.outputs)} results, found {len(results)}")
    outputs = (replace(info, shape=np.shape(x)) for info, x in zip(node.outputs, results, strict=True))
    return replace(node, outputs=tuple(outputs))


def _sample(x: Operand, info: TensorInfo) -> np.ndarray:
    """A constant's own values. Other floats are positive and distinct, and integers are 0, which is a valid index."""
    if x.data is not None:
        held = np.array(x.data, order="C").reshape(-1).view(info.dtype).reshape(info.shape)
        return np.asarray(held ^ 128) if x.dtype == "uint8" else held
    spend_briefly(x.size, "an input on which to try a custom operator")
    values: Any = np.random.default_rng(0).uniform(0.5, 1, info.shape) if x.is_float else np.zeros(info.shape)
    return np.asarray(values, info.dtype)


def _call_back(node: Node, described: CustomNode, operands: Sequence[Operand | None]) -> list[Tensor]:
    """TOSA has no empty tensors, so the op leaves those out."""
    inputs = [to_unsigned(x) if x.dtype == "uint8" else x for x in operands if x and x.size]
    pairs = zip(node.outputs, described.outputs, strict=True)
    types: list[tuple[Shape, str]] = [(format.held_shape(info.shape), format.element) for format, info in pairs]
    filled = [(shape, element) for shape, element in types if all(shape)]
    computed = iter(tosa.custom(CALLBACK, inputs, filled, node=described._to_json()) if filled else ())
    results = [next(computed) if all(shape) else tosa.constant(np.empty(shape), element) for shape, element in types]
    return [from_unsigned(x) if held.dtype == "uint8" else x for x, held in zip(results, node.outputs, strict=True)]
