"""The pass `tie-state`."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, replace

from tosajit.dialects.errors import InputError
from tosajit.dialects.kernel import Buffer, Commit, Kernel, KernelGraph, Map, Ref, Space, Statement, View, While
from tosajit.dialects.kernel.expressions import load
from tosajit.dialects.kernel.graph import nested
from tosajit.dialects.options import Options
from tosajit.dialects.signature import Signature, TensorInfo, Tie

from .base import KernelPass


@dataclass(frozen=True)
class TieState(KernelPass):
    """Write each output that `state=` names into the memory of the input that it feeds, in place where that is safe."""

    required = True

    def rewrite(self, graph: KernelGraph, options: Options) -> None:
        if not options.state or graph.ties:
            return
        inputs = _by_name(graph.inputs, [pair for signature in graph.signatures for pair in signature.inputs])
        outputs = _by_name(graph.outputs, [pair for signature in graph.signatures for pair in signature.outputs])
        ties = _same_names(inputs, outputs) if options.state is True else options.state
        pairs = {tie: (_find(inputs, tie.input, "input"), _find(outputs, tie.output, "output")) for tie in ties}
        _require_fit(graph, pairs)
        filled = [(before, after) for before, after in pairs.values() if before.size]
        merged = _merge(graph, filled)
        copies: list[Statement] = [_copy(graph, after, before) for before, after in filled if after not in merged]
        if copies:  # last, since kernels may read the old values until then
            graph.statements.append(Commit([copies]))
        _leave_the_call(graph, pairs)


def _by_name(ports: dict[Buffer, TensorInfo], in_signatures: list[tuple[str, int]]) -> dict[str, Buffer]:
    buffers = list(ports)
    found = {name: buffers[position] for name, position in in_signatures}
    return found | {info.name: buffer for buffer, info in ports.items() if info.name not in found}


def _same_names(inputs: dict[str, Buffer], outputs: dict[str, Buffer]) -> tuple[Tie, ...]:
    names = {buffer: name for name, buffer in reversed(inputs.items()) if name in outputs}
    if not names:
        raise InputError(f"state: expected an input and an output of one name, found {[*inputs]} and {[*outputs]}")
    return tuple(Tie(name, name) for name in sorted(names.values()))


def _find(ports: dict[str, Buffer], name: str, side: str) -> Buffer:
    if name not in ports:
        raise InputError(f"state: expected one of the {side}s {', '.join(map(repr, ports))}, found {name!r}")
    return ports[name]


def _require_fit(graph: KernelGraph, pairs: dict[Tie, tuple[Buffer, Buffer]]) -> None:
    seen: set[Buffer] = set()
    for tie, (before, after) in pairs.items():
        expected, found = graph.inputs[before], graph.outputs[after]
        if replace(found, name=expected.name) != expected:
            found_text = "another scale or zero point" if str(found) == str(expected) else found
            raise InputError(f"state '{tie.input}': expected '{tie.output}' to be {expected} too, found {found_text}")
        if before in seen or after in seen:
            raise InputError(f"state '{tie.input}': expected each tensor in one pair, found one in two")
        seen |= {before, after}


def _merge(graph: KernelGraph, pairs: Iterable[tuple[Buffer, Buffer]]) -> Container[Buffer]:
    """Where an output starts as a copy of its input, which nothing reads later, the two become one buffer. Returns
    those outputs.

    A run with a loop may be started again, so it must leave its inputs alone until its end.
    """
    if any(isinstance(statement, While) for statement in nested(graph.statements)):
        return ()
    writers, readers, outermost = graph.writers(), graph.readers(), set(graph.statements)
    homes: dict[Buffer, Buffer] = {}
    for before, after in pairs:
        first = writers[after][0]
        if first in outermost and readers[before][-1:] == [first] and _is_whole_copy(first):
            homes[after] = before

    def moved(kernel: Kernel) -> Kernel:
        kernel = kernel.with_buffers(lambda buffer: homes.get(buffer, buffer))
        home = homes.get(kernel.output.buffer)
        return replace(kernel, output=replace(kernel.output, buffer=home)) if home else kernel

    idle = {writers[after][0] for after in homes}
    graph.statements = [statement for statement in graph.statements if statement not in idle]
    graph.update(moved)
    return homes


def _is_whole_copy(kernel: Kernel) -> bool:
    is_copy = isinstance(kernel.computation, Map) and [expr.op for expr in kernel.ops] == ["load"]
    return is_copy and kernel.loads[0].is_whole and kernel.output.is_whole


def _copy(graph: KernelGraph, source: Buffer, destination: Buffer) -> Kernel:
    source.space = Space.ARENA
    layers = next((kernel.layers[-1:] for kernel in reversed(graph.writers()[source])), ())
    view = View.dense(source.element, (source.size,))
    return Kernel(Map(), {}, load(Ref(source, view)), Ref(destination, view), layers, "".join(layers), alone=True)


def _leave_the_call(graph: KernelGraph, pairs: dict[Tie, tuple[Buffer, Buffer]]) -> None:
    """Tied inputs go last, and their outputs go."""
    tied = {buffer for pair in pairs.values() for buffer in pair}
    inputs, outputs = list(graph.inputs), list(graph.outputs)
    for before, _ in pairs.values():
        graph.inputs[before] = graph.inputs.pop(before)
    graph.outputs = {buffer: info for buffer, info in graph.outputs.items() if buffer not in tied}

    def renumbered(named: tuple[tuple[str, int], ...], old: list[Buffer]) -> tuple[tuple[str, int], ...]:
        kept = [buffer for buffer in old if buffer not in tied]
        return tuple((name, kept.index(old[position])) for name, position in named if old[position] not in tied)

    graph.signatures = tuple(
        Signature(s.key, renumbered(s.inputs, inputs), renumbered(s.outputs, outputs)) for s in graph.signatures
    )
    graph.ties = tuple(pairs)
