"""The pass `fuse`.

Kernels that will become one are a cluster. Its last, the root, writes memory; what the others compute stays in
registers. At most one of them is an anchor, such as a convolution, and then the others finish its results.
"""

from dataclasses import dataclass, replace

from tosajit.dialects.kernel import Buffer, Control, Expr, Kernel, KernelGraph, Map, Reduce, Space, Statement
from tosajit.dialects.kernel.expressions import load, substitute
from tosajit.dialects.options import Options
from tosajit.passes.base import KernelPass

from .nests import anchor_of, common_nest, in_nest


@dataclass(frozen=True)
class Fuse(KernelPass):
    """Put each producer into the kernel that holds all its readers, if one loop nest fits them."""

    most_ops: int = 48
    """In one kernel, which bounds register pressure and compile time."""

    def rewrite(self, graph: KernelGraph, options: Options) -> None:
        graph.update(_in_source_order)
        fuser = _Fuser(graph, options, self.most_ops)
        for region in graph.regions():
            region[:] = fuser.fused(region)


def _in_source_order(kernel: Kernel) -> Kernel:
    """Where both orders keep the last axis, a copy goes in its source's, so that the producer can do the copying."""
    if (source := kernel.copied) is None:
        return kernel
    strides = source.view.strides
    order = sorted(range(len(strides)), key=lambda axis: -strides[axis])
    source, output = source.select(order), kernel.output.select(order)
    if not source.is_whole or any(stride != 1 for _, stride in output.view.runs[-1:]):
        return kernel
    return replace(kernel, body=load(source).apply("identity"), output=output)


@dataclass(eq=False)
class _Cluster:
    kernels: list[Kernel]
    """In program order."""

    @property
    def root(self) -> Kernel:
        return self.kernels[-1]


class _Fuser:
    def __init__(self, graph: KernelGraph, options: Options, most_ops: int) -> None:
        self.readers = graph.readers()
        self.writers = graph.writers()
        self.options = options
        self.most_ops = most_ops
        self.sizes = {kernel: _size(kernel) for kernel in graph.kernels()}

    def fused(self, region: list[Statement]) -> list[Statement]:
        """From the end: a producer joins the cluster that holds all its readers."""
        position = {statement: i for i, statement in enumerate(region)}
        cluster_of: dict[Kernel, _Cluster] = {}
        by_root: dict[Statement, _Cluster] = {}
        for seed in reversed(self._seeds([statement for statement in region if isinstance(statement, Kernel)])):
            hosts = {cluster_of.get(reader) for reader in self._elementwise_readers(seed.root)}
            host = hosts.pop() if len(hosts) == 1 else None
            if host is not None and self._can_join(seed.kernels, host.kernels):
                host.kernels = sorted(seed.kernels + host.kernels, key=position.__getitem__)
            else:
                host = by_root[seed.root] = seed
            cluster_of |= dict.fromkeys(seed.kernels, host)
        kept = (statement for statement in region if isinstance(statement, Control) or statement in by_root)
        return [_in_one_nest(by_root[statement].kernels) if statement in by_root else statement for statement in kept]

    def _seeds(self, kernels: list[Kernel]) -> list[_Cluster]:
        """An anchor keeps the ops that narrow its result. Else, of two convolutions that feed one ADD, the first would
        lose its rescale to the second's kernel and store 32-bit sums."""
        here = set(kernels)
        chains: dict[Kernel, list[Kernel]] = {}
        for anchor in (kernel for kernel in kernels if kernel.computation.is_anchor):
            chain = [anchor]
            while len(readers := self._elementwise_readers(chain[-1])) == 1 and readers[0] in here:
                computed = [ref for ref in readers[0].reads if not ref.is_constant]
                if len(computed) > 1 or not self._can_join(chain, readers):
                    break
                chain += readers
            narrowest = min(reversed(chain), key=lambda kernel: kernel.output.element.bytes)
            chains[narrowest] = chain[: chain.index(narrowest) + 1]
        taken = {kernel for chain in chains.values() for kernel in chain[:-1]}
        return [_Cluster(chains.get(kernel, [kernel])) for kernel in kernels if kernel not in taken]

    def _elementwise_readers(self, kernel: Kernel) -> list[Kernel]:
        """The readers of a kernel's result, provided that each reads all of it element by element."""
        buffer = kernel.output.buffer
        if buffer.space is not Space.ARENA or len(self.writers[buffer]) > 1 or not kernel.output.is_whole:
            return []
        found = []
        for reader in self.readers[buffer]:
            if isinstance(reader, Control) or reader.alone or not isinstance(reader.computation, Map | Reduce):
                return []
            uses = [expr for expr in reader.ops if expr.ref and expr.ref.buffer is buffer]
            if not all(expr.op == "load" and expr.ref and expr.ref.is_whole for expr in uses):
                return []
            found.append(reader)
        return found

    def _can_join(self, producers: list[Kernel], hosts: list[Kernel]) -> bool:
        last, together = producers[-1].computation, producers + hosts
        if not (isinstance(last, Map) or last.is_anchor) or sum(map(self.sizes.__getitem__, together)) > self.most_ops:
            return False
        if anchor_of(producers) and (anchor_of(hosts) or isinstance(hosts[-1].computation, Reduce)):
            return False
        layers = {kernel.owner for kernel in together}
        if len(layers) > 1 and not all(self.options.tuning(layer).fuse for layer in layers):
            return False
        return common_nest(together) is not None


def _size(kernel: Kernel) -> int:
    return sum(bool(expr.arguments) for expr in kernel.ops) + (not isinstance(kernel.computation, Map))


def _in_one_nest(kernels: list[Kernel]) -> Kernel:
    if len(kernels) == 1:
        return kernels[0]
    nest = common_nest(kernels)
    assert nest
    return in_nest(merged(kernels), nest)


def merged(kernels: list[Kernel]) -> Kernel:
    """The last one, with the bodies of the others in place of the loads of their results."""
    root = kernels[-1]
    values: dict[Buffer, Expr] = {}

    def in_registers(expr: Expr) -> Expr:
        return values.get(expr.ref.buffer, expr) if expr.ref else expr

    for kernel in kernels:
        assert kernel.body
        values[kernel.output.buffer] = substitute(kernel.body, in_registers)
    return replace(
        anchor_of(kernels) or root,
        body=values[root.output.buffer],
        output=root.output,
        layers=tuple(dict.fromkeys(layer for kernel in kernels for layer in kernel.layers)),
        blamed=next((kernel.blamed for kernel in kernels if kernel.blamed), ""),
    )
