"""Whether a batch can run as a loop over the program for one sample, and whether that pays.

A tensor is *stacked* if its value for a batch is its values for each sample, joined along the first axis. The inputs
are. Each rule says that a node's result is stacked too, by giving its rank. No rule trusts a stated shape.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .records import Node, Subgraph

Shape = tuple[int, ...]
Operand = int | np.ndarray
"""The rank of a stacked tensor, or the values of a constant."""
Rule = Callable[..., int | None]
"""From a node's options and operands to the rank of its result, or None if that may not be stacked."""

_LEAST_MACS = 1 << 20  # in a sample. Below that, the kernels of a whole batch make better use of their tiles
_CACHED_BYTES = 8 << 20  # of weights that stay in a cache from one sample to the next
_MACS_TO_READ_A_WEIGHT = {True: 8, False: 40}  # by whether it is cached
_MOST_WAITING = 0.05  # for weights, as a share of the multiply-adds

_WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
_RULES: dict[str, Rule] = {}


def sample_shapes(graph: Subgraph, shapes: Mapping[str | int, Shape]) -> tuple[tuple[int, Shape], ...] | None:
    """Given one sample's shape for each input, those that are not as stated, by position. None if there is no loop."""
    given = {graph.position_of(key): shape for key, shape in shapes.items()}
    stated = [graph.tensors[index].shape for index in graph.inputs]
    if not len(given) == len(shapes) == len(stated) or any(shape[:1] != (1,) for shape in stated):
        return None
    ranks = {graph.inputs[position]: len(shape) for position, shape in given.items()}
    if not _pays(graph) or not keeps_samples_apart(graph, ranks):
        return None
    return tuple((position, shape) for position, shape in sorted(given.items()) if shape != stated[position])


def _pays(graph: Subgraph) -> bool:
    """A loop reads the weights again for each sample, so a layer that uses each only a few times waits for them."""
    layers = []
    for node in graph.nodes:
        if node.operator in _WEIGHTED and len(node.inputs) > 1 and node.outputs:
            weights = graph.tensors[node.inputs[1]]
            uses = math.prod(graph.tensors[node.outputs[0]].shape[:-1])
            layers.append((math.prod(weights.shape), uses, 4 if weights.dtype == "float32" else 1))
    macs = sum(count * uses for count, uses, _ in layers)
    reading = _MACS_TO_READ_A_WEIGHT[sum(count * width for count, _, width in layers) <= _CACHED_BYTES]
    waiting = sum(count * max(reading - uses, 0) for count, uses, _ in layers)
    return macs >= _LEAST_MACS and waiting <= _MOST_WAITING * macs


def keeps_samples_apart(graph: Subgraph, input_ranks: Mapping[int, int]) -> bool:
    """Whether every output is stacked."""
    known: dict[int, Operand] = {i: tensor.data for i, tensor in enumerate(graph.tensors) if tensor.data is not None}
    known |= input_ranks
    for node in graph.nodes:
        if (result := _result(graph, node, known)) is None:
            return False
        known[node.outputs[0]] = result
    has_state = any(tensor.is_variable for tensor in graph.tensors)
    return not has_state and all(isinstance(known.get(index), int) for index in graph.outputs)


def _result(graph: Subgraph, node: Node, known: Mapping[int, Operand]) -> Operand | None:
    inputs = [index for index in node.inputs if index != -1]
    if node.operator not in _RULES or len(node.outputs) != 1 or not inputs or not all(i in known for i in inputs):
        return None
    operands = [known[index] for index in inputs]
    if node.operator == "DEQUANTIZE" and isinstance(operands[0], np.ndarray):
        return np.broadcast_to(np.float32("nan"), operands[0].shape)  # no rule reads the values of floats
    if node.operator in _WEIGHTED and len({graph.tensors[index].dtype == "float32" for index in inputs[:2]}) > 1:
        return None  # a hybrid layer, which chooses a scale from its input
    return _RULES[node.operator](node.options, operands)


def _rule(operators: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(operators.split(), rule))
        return rule

    return register


def _only_first(operands: list[Operand]) -> int:
    """The rank of the first operand, if it is the only stacked one. Otherwise 0."""
    first, *others = operands
    return first if isinstance(first, int) and all(isinstance(other, np.ndarray) for other in others) else 0


def _integers(operands: list[Operand]) -> list[int]:
    """The second of two operands, if it is a constant of integers."""
    values = np.asarray(operands[-1])
    return values.ravel().tolist() if len(operands) == 2 and _only_first(operands) and values.dtype.kind == "i" else []


@_rule("ABS CAST DEQUANTIZE ELU GELU HARD_SWISH LEAKY_RELU LOGISTIC NEG QUANTIZE RELU RELU6 RELU_N1_TO_1 TANH")
@_rule("ADD DIV MAXIMUM MINIMUM MUL PRELU SQUARED_DIFFERENCE SUB")
def _elementwise(options: dict[str, Any], operands: list[Operand]) -> int | None:
    ranks = {operand for operand in operands if isinstance(operand, int)}
    if len(ranks) != 1:
        return None
    (rank,) = ranks
    constants = (operand for operand in operands if isinstance(operand, np.ndarray))
    return rank if all(each.ndim < rank or (each.ndim == rank and len(each) == 1) for each in constants) else None


@_rule("AVERAGE_POOL_2D CONV_2D DEPTHWISE_CONV_2D MAX_POOL_2D RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR")
def _on_pictures(options: dict[str, Any], operands: list[Operand]) -> int | None:
    return 4 if _only_first(operands) == 4 else None


@_rule("L2_NORMALIZATION LOG_SOFTMAX SOFTMAX")
def _along_the_last_axis(options: dict[str, Any], operands: list[Operand]) -> int | None:
    rank = _only_first(operands)
    return rank if rank > 1 else None


@_rule("FULLY_CONNECTED")
def _on_rows(options: dict[str, Any], operands: list[Operand]) -> int | None:
    rank = _along_the_last_axis(options, operands)
    return rank if rank is None or options.get("keep_num_dims") else 2


@_rule("RESHAPE")
def _reshape(options: dict[str, Any], operands: list[Operand]) -> int | None:
    """As in the lowering, only a vector of int32 wins over the options."""
    last = np.asarray(operands[-1])
    is_vector = len(operands) == 2 and last.ndim == 1 and last.dtype == np.int32
    sizes = last.tolist() if is_vector else list(options.get("new_shape", ()))
    return len(sizes) if _only_first(operands) and sizes[:1] == [-1] else None


@_rule("MEAN REDUCE_MAX SUM")
def _reduction(options: dict[str, Any], operands: list[Operand]) -> int | None:
    rank = _only_first(operands)
    axes = {axis % rank for axis in _integers(operands)}
    if not axes or 0 in axes:
        return None
    return rank if options.get("keep_dims") else rank - len(axes)


@_rule("PAD")
def _pad(options: dict[str, Any], operands: list[Operand]) -> int | None:
    return _only_first(operands) if _integers(operands)[:2] == [0, 0] else None


@_rule("TRANSPOSE")
def _transpose(options: dict[str, Any], operands: list[Operand]) -> int | None:
    return _only_first(operands) if _integers(operands)[:1] == [0] else None


@_rule("CONCATENATION")
def _concatenation(options: dict[str, Any], operands: list[Operand]) -> int | None:
    rank = _elementwise(options, operands)
    are_stacked = all(isinstance(operand, int) for operand in operands)
    return rank if rank and are_stacked and options.get("axis", 0) % rank else None
