"""Stage `named` to `tosa`, and the support query, which is the same work with the result thrown away."""

from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np
from mlir import ir

from tosajit.dialects import boundary, tfl, tosa
from tosajit.dialects.attributes import from_attribute, to_attribute
from tosajit.dialects.errors import NodeSupport, UnsupportedError, require
from tosajit.dialects.locations import layer_of, named
from tosajit.dialects.modules import body, create, create_function, erase_unused, operations, set_stage, walk
from tosajit.dialects.names import node_of
from tosajit.dialects.options import Options
from tosajit.dialects.signature import TensorInfo
from tosajit.dialects.tosa import Tensor
from tosajit.dialects.tosa.abridging import abridged
from tosajit.dialects.tosa.tensor import tensor_type
from tosajit.dialects.tosa.validation import is_valid, violations
from tosajit.passes.base import Compilation, Pass

from . import halves
from .function import TosaFunction
from .operands import Format, KindError, Operand, from_unsigned, to_unsigned
from .registry import ARRAYS
from .report import Report
from .scope import lower_subgraph
from .state import Variables
from .variables import initialize_from_others, initializers


@dataclass(frozen=True)
class TflToTosa(Pass):
    """Lower each layer to TOSA 1.0."""

    takes = ("named",)
    required = True

    def run(self, compilation: Compilation) -> None:
        with abridged() if compilation.may_abridge else nullcontext():
            _lower_in_place(compilation.module, compilation.options)
        compilation.is_valid_tosa = True


def _lower_in_place(module: ir.Module, options: Options) -> None:
    """Lower every node to TOSA 1.0. If some cannot be lowered, the error lists them all and the module is unchanged."""
    lowered, nodes = try_lowering(module, options)
    if refused := [node for node in nodes if not node.supported]:
        lines = "".join(f"\n  node {node.index} {node.operator} ({node.name}): {node.reason}" for node in refused)
        raise UnsupportedError(f"{len(refused)} of {len(nodes)} nodes cannot be compiled:{lines}", refused)
    for op in operations(module.body):
        op.erase()
    for op in operations(lowered.body):
        module.body.append(op)
    with module.context:
        set_stage(module, "tosa")


def try_lowering(module: ir.Module, options: Options) -> tuple[ir.Module, list[NodeSupport]]:
    """A new module with what could be lowered, and the verdict on each node."""
    subgraphs, report = tfl.subgraphs(module), Report()
    with module.context, ir.Location.unknown():
        lowered = ir.Module.create()
        callers = initializers(subgraphs)
        with ir.InsertionPoint(lowered.body):
            for index, source in subgraphs.items():
                if "sym_visibility" not in source.attributes:  # the others are private: only nodes call them
                    _lower_function(index, subgraphs, callers, report, options)
    for layer, reason in [] if is_valid(lowered) else violations(lowered):
        if (key := node_of(layer or "")) not in report.nodes:
            raise UnsupportedError(f"the lowered model is not valid TOSA: {reason}")
        report.refuse(key, reason)
    for op in walk(lowered.operation):
        if op.name == "tosa.custom" and (key := node_of(layer_of(op) or "")) in report.nodes:
            names = {*report.nodes[key].custom_ops, from_attribute(op.attributes["operator_name"])}
            report.nodes[key] = replace(report.nodes[key], custom_ops=tuple(sorted(names)))
    return lowered, [report.nodes[key] for key in sorted(report.nodes)]


def _lower_function(
    index: int, subgraphs: dict[int, ir.Operation], callers: dict[int, int], report: Report, options: Options
) -> None:
    source = subgraphs[index]
    parameters, returned = list(body(source).arguments), list(operations(body(source))[-1].operands)
    input_names, output_names = boundary.names(source)
    op = create_function(tfl.function_name(index), ())
    entry = body(op)
    function = TosaFunction(subgraphs, Variables(entry), report, lower_subgraph, options)
    with ir.InsertionPoint(entry):
        initialize_from_others(function, index, callers)
        arguments = [_enter(entry, parameter) for parameter in parameters]
        results = function.inline(index, arguments)
        if not report.refusals:  # else a node has reported the type already
            for name, value in zip(input_names + output_names, parameters + returned, strict=True):
                dtype = tfl.TensorType.from_mlir(value.type).dtype
                require(dtype in ARRAYS, f"'{name}': an input or output of type {dtype} is not supported")
        values = [_leave(result, value) for result, value in zip(results, returned, strict=True)]
        values += [function.variables.read(state.name).use() for state in function.variables.declared]
        create("func.return", values)
    erase_unused(entry)
    signature = ir.FunctionType.get([a.type for a in entry.arguments], [value.type for value in values])
    op.attributes["function_type"] = to_attribute(signature)
    if not report.refusals:
        states = function.variables.declared
        inputs, outputs = map(_info, input_names, parameters), map(_info, output_names, returned)
        boundary.describe(op, [*inputs, *states], [*outputs, *states])
        boundary.set_signatures(op, boundary.signatures(source))


def _info(name: str, value: ir.Value) -> TensorInfo:
    stated = tfl.TensorType.from_mlir(value.type)
    return TensorInfo(name, stated.shape, np.dtype(stated.dtype), stated.quantization)


def _enter(entry: ir.Block, parameter: ir.Value) -> Tensor | UnsupportedError:
    """Add an argument. Its conversion belongs to the first layer that reads it."""
    stated = tfl.TensorType.from_mlir(parameter.type)
    if stated.dtype not in ARRAYS:
        return KindError(f"an input of type {stated.dtype} is not supported")
    require(min(stated.shape, default=0) >= 0, f"expected an input of static shape, found {stated}")
    format = Format.of(stated)
    held = tensor_type(format.held_shape(stated.shape), "i16" if stated.dtype == "float16" else format.element)
    x = tosa.wrap(entry.add_argument(held, ir.Location.unknown()))
    if not x.size:
        return tosa.constant(np.empty(x.shape), format.element)
    readers = [name for use in parameter.uses if (name := layer_of(use.owner))]
    with named(min(readers, key=lambda name: node_of(name) or (0, 0), default="Input:0")):
        if stated.dtype == "float16":
            return halves.from_bits(x, stated.dtype)
        return from_unsigned(x) if stated.dtype == "uint8" else x


def _leave(result: Operand, returned: ir.Value) -> ir.Value:
    """The value to return. An int64 that fits in 32 bits leaves as an i32, and the boundary says to widen it."""
    producer = None if isinstance(returned, ir.BlockArgument) else layer_of(returned.owner)
    with named(producer or "Input:0"):
        if result.dtype == "int64" and result.data is not None and (result.data == result.data.astype(np.int32)).all():
            return tosa.cast(result, "i32").use()
        if result.dtype == "float16":
            return halves.to_bits(result, result.dtype).use()
        return (to_unsigned(result) if result.dtype == "uint8" else result.narrow or result).use()
