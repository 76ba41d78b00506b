"""Putting what a user asked for a layer to the cost model, and saying what is wrong with it."""

from tosajit.dialects.errors import InputError
from tosajit.dialects.instruction_sets import Dot
from tosajit.dialects.kernel import Kernel
from tosajit.dialects.kernel.legality import tile_problem
from tosajit.dialects.options import Tuning
from tosajit.dialects.target import Target

from .costs import Product
from .small_costs import SmallProduct


def refuse(kernel: Kernel, problem: str | None) -> None:
    if problem:
        raise InputError(f"the schedule of {kernel.owner}: {problem}")


def product_of(kernel: Kernel, dot: Dot, target: Target, threaded: bool, tuning: Tuning) -> Product:
    if tuning.tile:
        refuse(kernel, tile_problem(kernel, dot, tuning.tile, target))
    height = kernel.window.outputs[0]
    if tuning.strip is not None and not 1 <= tuning.strip <= height:
        refuse(kernel, f"expected a strip of 1 to {height} rows, found {tuning.strip}")
    depth = kernel.operands["input"].shape[3]
    kind = SmallProduct if target.small_memory else Product
    packs = not kernel.operands["weights"].is_constant
    return kind(kernel.window, depth, kernel.channels, dot, target, threaded, tuning.tile, tuning.strip, packs)
