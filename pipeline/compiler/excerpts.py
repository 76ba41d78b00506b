"""What each node became: the ops that bear its layers' names, or the functions that do."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, partial

from mlir import ir

from tosajit.dialects import tfl
from tosajit.dialects.errors import InputError
from tosajit.dialects.locations import layers_of
from tosajit.dialects.modules import body, functions, operations, stage_of, verify, walk
from tosajit.dialects.names import node_of

from ..formats.printing import abridged

NodeKey = tuple[int, int]
"""A subgraph and an index in it."""

# LLVM's stages are text. Each pattern matches one function and captures its name.
_FUNCTIONS = {
    "llvm": r'^define [^@\n]*@"?([^"(]+)"?\(.*\n(?:(?!\}).*\n)*\}\n',
    "asm": r'^"?([A-Za-z_][^"\s]*)"?:\n(?:(?!\.Lfunc_end|\t\.cfi_endproc).*\n)*',
}
_UNWINDING = re.compile(r"\t\.cfi_.*\n")


def key_of(node: object, subgraph: int) -> NodeKey:
    """From a node's index in that subgraph, or from the name of any of its layers."""
    if hasattr(node, "__index__"):
        return subgraph, node.__index__()
    if key := isinstance(node, str) and ((subgraph, int(node)) if node.isdecimal() else node_of(node)):
        return key
    raise InputError(f"expected a node index or a layer name such as 'Convolution2d:3', found {node!r}")


def excerpts(stage: str, code: ir.Module | str) -> dict[NodeKey, list[str]]:
    """For each node its ops with the constants and buffers that they read, or its functions with their kernels."""
    if isinstance(code, str):
        return _from_listing(stage, code)
    verify(code)
    printed = cache(partial(abridged, verified=True))
    if stage == "vector":
        defined = functions(code)
        return {
            key: [printed(op).replace(" loc(unknown)", "") for op in _with_callees(steps, defined)]
            for key, steps in ops_by_node(code).items()
        }
    order = {op: position for position, op in enumerate(walk(code.operation))}
    return {
        key: ["".join(map(printed, sorted(_with_sources(ops), key=order.__getitem__)))]
        for key, ops in ops_by_node(code).items()
    }


def ops_by_node(module: ir.Module) -> dict[NodeKey, list[ir.Operation]]:
    """The outermost ops of each node, in program order. At stage `vector` they are the functions of its steps."""
    found = defaultdict(list)
    for key, op in _owned(module):
        found[key].append(op)
    return dict(found)


def _owned(module: ir.Module) -> Iterator[tuple[NodeKey, ir.Operation]]:
    stage = stage_of(module)
    if stage == "tfl":  # which has no names yet
        for subgraph, function in tfl.subgraphs(module).items():
            yield from (((subgraph, tfl.index_of(op)), op) for op in tfl.nodes(function))
    elif stage == "vector":
        for function in functions(module).values():
            yield from ((key, function) for key in _keys(layers_of(function)))
    else:
        for function in functions(module).values():
            yield from _located(body(function), set())


def _located(block: ir.Block, outer: set[NodeKey]) -> Iterator[tuple[NodeKey, ir.Operation]]:
    for op in operations(block):
        keys = _keys(layers_of(op))
        yield from ((key, op) for key in keys - outer)
        for region in op.regions:
            for inner in region.blocks:
                yield from _located(inner, outer | keys)


def _keys(layers: Iterable[str]) -> set[NodeKey]:
    return {key for key in map(node_of, layers) if key}


def is_source(op: ir.Operation) -> bool:
    """Whether it is a constant, a buffer or the like: a value that is computed from no other."""
    return len(op.results) > 0 and not len(op.operands) and not len(op.regions)


def _with_sources(ops: list[ir.Operation]) -> set[ir.Operation]:
    inner = {child for op in ops for child in walk(op)}
    read = (value for op in (*ops, *inner) for value in op.operands)
    writers = {value.owner.operation for value in read if not isinstance(value, ir.BlockArgument)}
    return {*ops, *filter(is_source, writers - inner)}


def _with_callees(steps: list[ir.Operation], defined: dict[str, ir.Operation]) -> Iterable[ir.Operation]:
    """Each after the kernel that it calls, which other steps may share."""
    found = []
    for step in steps:
        found += [defined[op.attributes["callee"].value] for op in walk(step) if op.name == "func.call"]
        found.append(step)
    return dict.fromkeys(found)


def _from_listing(stage: str, text: str) -> dict[NodeKey, list[str]]:
    """A step's function is named `layer+layer~repeat`, and calls a kernel that other steps may share."""
    matches = re.finditer(_FUNCTIONS[stage], text, re.MULTILINE)
    bodies = {match[1]: _UNWINDING.sub("", match[0]) for match in matches}
    found: dict[NodeKey, dict[str, None]] = defaultdict(dict)
    for name, function in bodies.items():
        for key in _keys(name.partition("~")[0].split("+")):
            callees = [word for word in re.findall(r"[A-Za-z_]\w*", function) if word in bodies]
            found[key] |= dict.fromkeys([*callees, name])
    return {key: [bodies[name] for name in names] for key, names in found.items()}
