"""What each node became: the parts of a stage's text that bear its layers' names."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from textwrap import dedent

from tosajit.dialects.errors import InputError
from tosajit.dialects.names import node_of

NodeKey = tuple[int, int]
"""A subgraph and an index in it."""

_STRING = re.compile(r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"')
_LOCATION = re.compile(r' loc\((?:fused\[)?((?:"[^"]*"(?:, )?)+)\]?\)$')
_NOISE = re.compile(r" loc\(unknown\)|\t\.cfi_.*\n")
_SOURCE = re.compile(r'\s*(%\w+) = (?:"[\w.]+"\(\)|tosa\.const_shape)')

# Each pattern matches one function and captures its name.
_FUNCTIONS = {
    "vector": r'^  func\.func (?:private )?@"?([^"(]+)"?\(.*\{\n(?:(?:   |  \^).*\n)*+  \}.*\n',
    "llvm": r'^define [^@\n]*@"?([^"(]+)"?\(.*\n(?:(?!\}).*\n)*+\}\n',
    "asm": r'^"?([A-Za-z_][^"\s]*)"?:\n(?:(?!\.Lfunc_end|\t\.cfi_endproc).*\n)*+',
}


def key_of(node: object, subgraph: int) -> NodeKey:
    """From a node's index in that subgraph, or from the name of any of its layers."""
    if hasattr(node, "__index__"):
        return subgraph, node.__index__()
    if key := isinstance(node, str) and ((subgraph, int(node)) if node.isdecimal() else node_of(node)):
        return key
    raise InputError(f"expected a node index or a layer name such as 'Convolution2d:3', found {node!r}")


def excerpts(stage: str, text: str) -> dict[NodeKey, list[str]]:
    """For each node its ops with the constants and buffers that they read, or its functions with their kernels."""
    return _functions(stage, text) if stage in _FUNCTIONS else _statements(stage, text)


def _keys(layers: Iterable[str]) -> set[NodeKey]:
    return {key for key in map(node_of, layers) if key}


def _statements(stage: str, text: str) -> dict[NodeKey, list[str]]:
    lines, subgraph = text.split("\n"), 0
    spans: dict[NodeKey, set[int]] = defaultdict(set)
    sources: dict[str, int] = {}
    for first, last in _ops(lines):
        bare = _STRING.sub('""', lines[first])
        if source := _SOURCE.match(lines[first]):
            sources[source[1]] = first
        if stage != "tfl":
            location = _LOCATION.search(lines[last])
            keys = _keys(re.findall(r'"([^"]*)"', location[1])) if location else set()
        elif function := re.match(r"\s*func\.func (?:private )?@(?:main|g(\d+))", bare):
            subgraph, keys = int(function[1] or 0), set()
        else:
            keys = {(subgraph, int(index)) for index in re.findall(r"[{ ]node = (\d+) :", bare)}
        defined, _, operands = bare.partition(" = ") if bare.lstrip().startswith("%") else ("", "", bare)
        if not source:
            sources.pop(defined.strip(), None)
        read = {sources[name] for name in re.findall(r"%\w+", operands) if name in sources}
        for key in keys:
            spans[key] |= {*range(first, last + 1), *read}
    return {key: [dedent("".join(f"{lines[i]}\n" for i in sorted(span)))] for key, span in spans.items()}


def _ops(lines: list[str]) -> Iterator[tuple[int, int]]:
    """The first and the last line of each op, in the order of their first."""
    last, open_ops = {}, []
    for i, line in enumerate(map(str.strip, lines)):
        if not line.startswith("}"):
            last[i] = i
            if line.endswith("{"):
                open_ops.append(i)
        elif not line.endswith("{"):
            last[open_ops.pop()] = i
    return iter(last.items())


def _functions(stage: str, text: str) -> dict[NodeKey, list[str]]:
    """A step's function is named `layer+layer~repeat`, and calls a kernel that other steps may share."""
    matches = re.finditer(_FUNCTIONS[stage], text, re.MULTILINE)
    bodies = {match[1]: _NOISE.sub("", dedent(match[0])) for match in matches}
    found: dict[NodeKey, dict[str, None]] = defaultdict(dict)
    for name, function in bodies.items():
        for key in _keys(name.partition("~")[0].split("+")):
            callees = [word for word in re.findall(r"[A-Za-z_]\w*", function) if word in bodies]
            found[key] |= dict.fromkeys([*callees, name])
    return {key: [bodies[name] for name in names] for key, names in found.items()}
