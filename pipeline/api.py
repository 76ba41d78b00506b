"""The public functions. Each imports MLIR only when it has to compile."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tosajit.dialects.errors import NodeSupport, UnsupportedError
from tosajit.dialects.options import PassLike
from tosajit.dialects.target import Target

from .backends import checked_backends
from .cpus import resolve_target, runnable
from .files import AnyPath, write_file
from .options import InputShapes, Schedules, Watch, checked_options, checked_shapes, checked_threads
from .recipe import Recipe
from .runtime import CompiledModel
from .sources import Model, read_source

if TYPE_CHECKING:
    from mlir import ir
    from numpy.typing import ArrayLike

    from .comparison import Comparison
    from .profiling import Profile


def compile(
    model: Model,
    *,
    threads: int = 1,
    input_shapes: InputShapes | None = None,
    signature: str | None = None,
    target: str | Target | None = None,
    opt_level: int = 2,
    dump_dir: AnyPath | None = None,
    cache: bool = True,
    backends: Sequence[str] = ("jit",),
    passes: Iterable[PassLike] = (),
    schedule: Schedules | None = None,
    time_passes: bool = False,
) -> CompiledModel:
    """Compile a model to native code for this machine.

    Args:
        model: The path or the bytes of a TFLite model, a .tosa file or MLIR, or an `mlir.ir.Module`, left unchanged.
        threads: How many threads share each call. Results do not depend on it.
        input_shapes: Shapes in place of the stored ones, by input name or position.
        signature: The signature to compile. By default, the model's first subgraph.
        target: A triple or a CPU such as `x86-64-v2`, whose code this machine can run. By default, this machine.
        opt_level: 0 for plain loops, an independent and slow path; otherwise vector kernels.
        dump_dir: A folder that gets one file for each stage.
        cache: Whether to look in the disk cache and add to it.
        backends: Of `jit`, `tosa-ref` and `litert`. Each node runs on the first that supports it.
    """
    backends = checked_backends(backends)
    threads = checked_threads(threads)
    options = checked_options(
        runnable(resolve_target(target)), opt_level, signature, threaded=threads > 1, passes=passes, schedule=schedule
    )
    recipe = Recipe(read_source(model), checked_shapes(input_shapes), options, cache)
    if backends[0] == "jit":
        try:
            return CompiledModel(recipe.program(Watch(dump_dir, False, time_passes)), threads, recipe)
        except UnsupportedError:
            if len(backends) == 1 or recipe.source.kind != "tflite":
                raise

    from .backends.model import compile_on

    return compile_on(backends, recipe, threads)


def load(model: Model, *, input_shapes: InputShapes | None = None, signature: str | None = None) -> ir.Module:
    """A new, verified module: a TFLite model at stage `tfl`, and IR at the stage where it was saved.

    `input_shapes` applies to the inputs of `signature`, or by default to those of the first subgraph.
    """
    from .loading import load_module

    return load_module(read_source(model), checked_shapes(input_shapes), signature)


def default_passes() -> list[str]:
    """The names of the passes that `compile` runs, in order, from stage `tfl` down."""
    from tosajit.passes.sequence import SEQUENCE

    return [kind.name() for kind in SEQUENCE]


def run_passes(
    module: ir.Module,
    passes: Iterable[PassLike],
    *,
    cpu: str | None = None,
    dump_dir: AnyPath | None = None,
    time_passes: bool = False,
) -> ir.Module:
    """Run passes on a module in place, and return it. `dump_dir` gets the IR after each.

    A pass is the name of one of ours, an upstream pass in MLIR's pipeline syntax, or a function that changes the
    module. A function runs with the module's context entered, and the module is verified after it.
    """
    from . import driver
    from .dumps import watching

    with watching(Watch(dump_dir, True, time_passes)) as observers:
        driver.run_passes(module, checked_options(resolve_target(None, cpu), passes=passes), observers)
    return module


def lower(
    model: Model,
    to: str = "tosa",
    *,
    threads: int = 1,
    input_shapes: InputShapes | None = None,
    signature: str | None = None,
    target: str | Target | None = None,
    cpu: str | None = None,
    opt_level: int = 2,
    dump_dir: AnyPath | None = None,
    node: int | str | None = None,
    passes: Iterable[PassLike] = (),
    schedule: Schedules | None = None,
    time_passes: bool = False,
) -> Any:
    """A new `mlir.ir.Module` at stage `tfl`, `named`, `tosa`, `kernels` or `vector`, or the text of `llvm` or `asm`.

    The arguments are those of `compile`, and the target need not be this machine. With `node`, an index or a layer's
    name, the result at any stage is the text of what that node became.
    """
    from . import driver
    from .dumps import watching

    options = checked_options(
        resolve_target(target, cpu),
        opt_level,
        signature,
        threaded=checked_threads(threads) > 1,
        passes=passes,
        schedule=schedule,
    )
    with watching(Watch(dump_dir, False, time_passes)) as observers:
        if node is not None:
            return driver.lower_node(read_source(model), to, node, checked_shapes(input_shapes), options, observers)
        return driver.lower(read_source(model), to, checked_shapes(input_shapes), options, observers)


def save(module: ir.Module, path: AnyPath, *, format: str | None = None) -> None:
    """Write a module whole, as MLIR's `text`, `generic` form or `bytecode`, or as the standard `tosa` flatbuffer.

    By default the suffixes `.tosa` and `.mlirbc` choose the last two, and any other gives text.
    """
    from .saving import encode, format_of

    write_file(path, encode(module, format or format_of(path)))


def build(
    model: Model,
    output_dir: AnyPath,
    *,
    name: str,
    target: str | Target | None = None,
    cpu: str | None = None,
    input_shapes: InputShapes | None = None,
    signature: str | None = None,
    opt_level: int = 2,
) -> tuple[Path, Path]:
    """Write `NAME.o`, with the weights inside, and `NAME.h` for a C program, and return their paths.

    A `target` without a `cpu` means its oldest supported CPU. With neither, the code is for this very machine.
    """
    from . import driver, standalone

    options = checked_options(resolve_target(target, cpu), opt_level, signature, exported=standalone.checked_name(name))
    program = driver.build(read_source(model), checked_shapes(input_shapes), options)
    paths = Path(output_dir, f"{name}.o"), Path(output_dir, f"{name}.h")
    write_file(paths[0], program.objects[0])
    write_file(paths[1], standalone.header(program, name))
    return paths


def check(
    model: Model,
    *,
    input_shapes: InputShapes | None = None,
    signature: str | None = None,
    profiles: Sequence[str] | None = None,
    extensions: Sequence[str] | None = None,
    level: str | None = None,
    backends: Sequence[str] = ("jit",),
) -> list[NodeSupport]:
    """For each node that `compile` would reach: its `index`, `operator`, `name`, `supported`, `reason` and `backend`.

    This runs each node's real lowering and validates the TOSA that it makes. With `profiles`, `extensions` or `level`
    that must be standard TOSA for such a target.
    """
    from . import driver
    from .support import TosaTarget

    target = TosaTarget.of(profiles, extensions, level)
    backends = checked_backends(backends)
    recipe = Recipe(
        read_source(model), checked_shapes(input_shapes), checked_options(signature=signature), cached=False
    )
    if backends[0] == "jit":
        falls_back = len(backends) > 1 and recipe.source.kind == "tflite"
        try:
            nodes = driver.check(recipe.source, recipe.input_shapes, signature, target)
            if not falls_back or all(node.supported for node in nodes):
                return nodes
        except UnsupportedError:
            if not falls_back:
                raise

    from .backends.planning import check_on

    return check_on(backends, recipe, target)


def profile(
    model: Model,
    inputs: Sequence[ArrayLike] | None = None,
    *,
    seconds: float = 0.5,
    threads: int = 1,
    input_shapes: InputShapes | None = None,
    signature: str | None = None,
    opt_level: int = 2,
    cache: bool = True,
) -> Profile:
    """The time of each kernel, with its layers and nodes, from a compilation of its own that has timing code.

    It runs for about `seconds`, on `inputs` or on seeded values. The other arguments are those of `compile`.
    """
    from .profiling import measure

    threads = checked_threads(threads)
    options = checked_options(opt_level=opt_level, signature=signature, threaded=threads > 1, profiled=True)
    recipe = Recipe(read_source(model), checked_shapes(input_shapes), options, cache)
    return measure(CompiledModel(recipe.program(), threads), inputs, seconds)


def compare(
    model: Model,
    inputs: Sequence[ArrayLike] | None = None,
    *,
    against: str = "reference",
    passes: Iterable[str | Callable[[ir.Module], object]] = (),
    tolerance: float = 1e-4,
    threads: int = 1,
    input_shapes: InputShapes | None = None,
    signature: str | None = None,
    opt_level: int = 2,
    cache: bool = True,
) -> Comparison:
    """Each node's result beside that of LiteRT's `reference` or `xnnpack` kernels, on `inputs` or on seeded values.

    `passes` run on our side, from stage `tfl` on. Integers must be equal, and floats within `tolerance` times the
    tensor's largest magnitude. The other arguments are those of `compile`.
    """
    from . import comparison

    options = {"threads": threads, "signature": signature, "opt_level": opt_level, "cache": cache}
    shapes = checked_shapes(input_shapes)
    return comparison.compare(read_source(model), inputs, against, passes, tolerance, shapes, **options)


def report(
    model: Model,
    path: AnyPath,
    *,
    seconds: float = 0.5,
    threads: int = 1,
    input_shapes: InputShapes | None = None,
    signature: str | None = None,
    opt_level: int = 2,
    cache: bool = True,
) -> None:
    """Write one HTML page with the graph, and each node's time and its IR at every stage.

    A model that does not compile gets a page too, without times. The other arguments are those of `profile`.
    """
    from .reporting import page

    options = checked_options(opt_level=opt_level, signature=signature, threaded=checked_threads(threads) > 1)
    write_file(path, page(Recipe(read_source(model), checked_shapes(input_shapes), options, cache), threads, seconds))
