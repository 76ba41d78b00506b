"""Making a node, with its options and its results."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tosajit.dialects.errors import InputError
from tosajit.dialects.names import layer_name, layer_type

from ..tflite.options import checked_options, fields_of
from ..tflite.records import Node, Subgraph, Tensor
from ..tflite.shapes import has_lowering
from .draft import Draft
from .handles import operands
from .operators import (
    UNACTIVATED,
    checked_operator,
    main_input,
    mismatch,
    required_quantization,
    result_types,
    usual_options,
)
from .structure import checked_name, fresh_name, with_node, with_tensor
from .values import checked_dtype, checked_quantization, checked_shape

_OF_RESULTS = ("dtype", "quantization", "shape", "name")
_ANY_FLOAT = Tensor("", (), (), "float32", None, None, is_variable=False)


def build(draft: Draft, operator: str, inputs: Sequence[Any], keywords: Mapping[str, Any], old: Node | None) -> int:
    """Add a node and give its index. In place of `old` it takes over the index, the results and the common options."""
    options = dict(keywords)
    stated = {key: options.pop(key) for key in _OF_RESULTS if key in options}
    node = Node(checked_operator(operator), (), (), (), {}, old.index if old else draft.next_index)
    if operator == "CUSTOM":
        if not isinstance(code := options.pop("code", None), str):
            raise InputError("expected a custom operator's name, as in code='Mine'")
        node = replace(node, options={"code": code})
    node = replace(node, inputs=old.inputs if old and not inputs else operands(draft, node, inputs))
    inherited = {name: old.options[name] for name in fields_of(node) if name in old.options} if old else {}
    if operator in UNACTIVATED:
        inherited.pop("fused_activation_function", None)
    usual = usual_options(operator, len(node.inputs))
    node = replace(node, options=usual | node.options | checked_options(node, inherited | options))

    graph = draft.graph
    x = main_input(node, graph.tensors) or _ANY_FLOAT
    if not (old or has_lowering(node) or "shape" in stated):
        raise InputError(f"{node}: expected shape=..., since tosajit does not know this operator's result")
    if operator in ("QUANTIZE", "CAST") and not (old or stated.keys() & {"dtype", "quantization"}):
        raise InputError(f"{node}: expected its result's dtype=..., and for QUANTIZE quantization=(scale, zero_point)")
    dtypes = result_types(operator, node.options, "int8" if operator == "QUANTIZE" and "float" in x.dtype else x.dtype)
    if old and (not has_lowering(node) or operator in ("QUANTIZE", "CAST", old.operator)):
        dtypes = [graph.tensors[i].dtype for i in old.outputs]
    if old and len(dtypes) != len(old.outputs):
        raise InputError(f"{old} has {len(old.outputs)} results, and {operator} would have {len(dtypes)}")

    outputs = old.outputs if old else tuple(range(len(graph.tensors), len(graph.tensors) + len(dtypes)))
    node = replace(node, outputs=outputs)
    if old and old.code == node.code:
        node = replace(node, intermediates=old.intermediates, version=old.version)
    for position, (index, dtype) in enumerate(zip(outputs, dtypes, strict=True)):
        name = fresh_name(graph, layer_name(layer_type(node.code), node.index, repeat=position))
        like = (
            graph.tensors[index] if old else Tensor(name, x.shape, (), x.dtype, x.quantization, None, is_variable=False)
        )
        graph = with_tensor(graph, index, _result(graph, node, like, dtype, stated))
    draft.graph = with_node(graph, node)
    draft.next_index = max(draft.next_index, node.index + 1)
    return node.index


def _result(graph: Subgraph, node: Node, like: Tensor, dtype: str, stated: Mapping[str, Any]) -> Tensor:
    dtype = checked_dtype(stated["dtype"]) if "dtype" in stated else dtype
    result = replace(like, dtype=dtype, quantization=like.quantization if dtype == like.dtype else None)
    required = required_quantization(node, result, graph.tensors)
    given = checked_quantization(stated.get("quantization"), str(node))
    if given and "int" not in dtype:
        raise InputError(f"{node}: only integers are quantized, and its result is {dtype}")
    if given and required and given != required:
        raise InputError(mismatch(node, required))
    result = replace(result, quantization=given or required or result.quantization)
    if "name" in stated and stated["name"] != like.name:
        result = replace(result, name=checked_name(graph, stated["name"]))
    return result.with_shape(checked_shape(stated["shape"], str(node))) if "shape" in stated else result
