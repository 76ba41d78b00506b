"""The pass `choose-winograd`.

For integers it is exact. The filter's transform is scaled until it has no fraction, which gives 4 times the sum with
patches of 2x2, and 576 times with 4x4. That may wrap around, but the odd factor 9 has an inverse modulo 2^32.
"""

from dataclasses import dataclass, replace

import numpy as np

from tosajit.dialects.elements import F32
from tosajit.dialects.instruction_sets import Dot
from tosajit.dialects.kernel import Kernel, KernelGraph, Matmul, Winograd
from tosajit.dialects.kernel.legality import schedule_problem, winograd_problem
from tosajit.dialects.kernel.schedules import PATCHES
from tosajit.dialects.options import Options, Tuning
from tosajit.dialects.target import Target
from tosajit.passes.base import KernelPass

from .arithmetic import choose_dot
from .costs import WORTH_CHANGING, Product
from .tuning import product_of, refuse

_LEAST_DEPTH = 8


@dataclass(frozen=True)
class ChooseWinograd(KernelPass):
    """Schedule the 3x3 convolutions that are faster by Winograd's minimal filtering."""

    most_weights: int = 24 << 20
    """In a model, in Winograd's form, which is up to four times as large."""

    def rewrite(self, graph: KernelGraph, options: Options) -> None:
        transformed = 0

        def choose(kernel: Kernel) -> Kernel:
            nonlocal transformed
            tuning = options.tuning(kernel.owner)
            has_room = transformed < self.most_weights and not graph.target.small_memory
            is_allowed = has_room and not tuning.skip_zeros if tuning.winograd is None else tuning.winograd
            if not is_allowed or not isinstance(kernel.computation, Matmul) or kernel.schedule:
                return kernel
            if schedule := _schedule(kernel, graph.target, options.threaded, tuning):
                transformed += kernel.operands["weights"].view.size // 9 * kernel.window.span(0, schedule.patch) ** 2
            return replace(kernel, schedule=schedule) if schedule else kernel

        graph.update(choose)


def _schedule(kernel: Kernel, target: Target, threaded: bool, tuning: Tuning) -> Winograd | None:
    """Unless the user insists, None where the method cannot work or does not pay."""
    x = kernel.operands["input"]
    dot = Dot.FMA if x.element is F32 else target.word_dot
    problems = {patch: winograd_problem(kernel, dot, patch) for patch in PATCHES}
    if all(problems.values()):
        refuse(kernel, problems[min(problems)] if tuning.winograd else None)
        return None
    free = Product(kernel.window, x.shape[3], kernel.channels, dot, target)
    cycles, patch = min(
        (min(free.winograd_candidates(patch)).cycles, patch) for patch in problems if not problems[patch]
    )
    if not tuning.winograd and not _pays(kernel, free, cycles):
        return None
    product = product_of(kernel, dot, target, threaded, tuning)
    best = min(product.winograd_candidates(patch), default=None)
    tile = best.tile if best else tuning.tile or (1, product.lanes)
    schedule = Winograd(
        dot, tile, best.strip if best else tuning.strip or 1, product.unroll(x.shape[3], tile[0]), patch
    )
    if problem := schedule_problem(kernel, schedule, target):
        refuse(kernel, problem if tuning.winograd else None)
        return None
    return schedule


def _pays(kernel: Kernel, product: Product, cycles: float) -> bool:
    direct = replace(product, dot=choose_dot(kernel, product.target))
    if product.depth < _LEAST_DEPTH or cycles > WORTH_CHANGING * direct.best().cycles:
        return False
    return bool(np.isfinite(kernel.operands["weights"].values).all())  # or every sum would need repair
