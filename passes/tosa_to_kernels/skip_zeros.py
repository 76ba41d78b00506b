"""The pass `skip-zeros`.

After a ReLU about half of all activations are 0, and neighbouring pixels tend to agree on which. A tile leaves out each
input channel that is 0 in all its pixels. Those products add nothing, so only the time depends on the data.
"""

from dataclasses import dataclass, replace

from tosajit.dialects.kernel import Kernel, KernelGraph, Sparse, Strips
from tosajit.dialects.kernel.legality import sparse_problem
from tosajit.dialects.options import Options
from tosajit.dialects.target import Target
from tosajit.passes.base import KernelPass

from .tuning import refuse

_LEAST_RUN = 64  # of inputs: a shorter loop loses more at its unpredictable end than it gains


@dataclass(frozen=True)
class SkipZeros(KernelPass):
    """Let the float products that follow a ReLU leave out the inputs that are 0."""

    def rewrite(self, graph: KernelGraph, options: Options) -> None:
        writers = graph.writers()

        def choose(kernel: Kernel) -> Kernel:
            dense = kernel.schedule
            if not isinstance(dense, Strips):
                return kernel
            if (wanted := options.tuning(kernel.owner).skip_zeros) is None:
                producers = writers[kernel.operands["input"].buffer]
                wanted = any(map(_rectifies, producers)) and _pays(kernel, dense, graph.target)
            elif wanted:
                refuse(kernel, sparse_problem(kernel))
            return replace(kernel, schedule=Sparse(dense.dot, dense.tile, dense.strip, unroll=1)) if wanted else kernel

        graph.update(choose)


def _pays(kernel: Kernel, dense: Strips, target: Target) -> bool:
    if target.by_lane or target.small_memory:  # by lane, one load serves a dense tile for several k
        return False
    _, length = kernel.window.runs(kernel.operands["input"].shape[3])
    is_wide = dense.tile[1] > target.sums(dense.dot)  # or loads, not products, set its pace
    return is_wide and length >= _LEAST_RUN and not sparse_problem(kernel)


def _rectifies(kernel: Kernel) -> bool:
    value = kernel.body
    while value and value.op == "identity":
        value = value.arguments[0]
    return value is not None and value.op.startswith("clamp") and value.arguments[1].value == 0
