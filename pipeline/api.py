"""The public functions. Each imports MLIR only when it has to compile."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, cast, overload

from tosajit.dialects.errors import InputError, NodeSupport, UnsupportedError
from tosajit.dialects.options import PassLike

from .backends import checked_backends, with_advice
from .cache import mapped_source
from .host import mlir_libraries
from .host.files import AnyPath, write_file
from .model import CompiledModel
from .options import CustomOps, InputShapes, checked_shapes
from .request import Request, Settings, options_of, takes_settings, watch_of
from .sources import Editable, Model, read_source
from .tools.peers import Peer, peer_of

if TYPE_CHECKING:
    from mlir import ir
    from numpy.typing import ArrayLike

    from .deploy.built import Built
    from .tools.accuracy import Accuracy
    from .tools.differences import Comparison
    from .tools.inputs import Scaling
    from .tools.profiling import Profile
    from .tools.samples import Inputs


@takes_settings()
def compile(model: Model, *, backends: Sequence[str] = ("jit",), **settings: Unpack[Settings]) -> CompiledModel:
    """Compile a model to native code for this machine.

    Args:
        model: The path or the bytes of a TFLite model, a .tosa file or MLIR, or a `Graph` or an `mlir.ir.Module`.
        backends: Of `jit`, `tosa-ref` and `litert`. Each node runs on the first that supports it.
        threads: How many threads share each call, by default 1. Results do not depend on it.
        input_shapes: Shapes in place of the stored ones, by input name or position.
        signature: The signature to compile. By default, the model's first subgraph.
        target: A triple, or a CPU such as `x86-64-v2`. By default, this machine.
        cpu: The CPU, where `target` is a triple.
        rounding: Whose integers to give: LiteRT's `reference` kernels', as is the default, or tflite-`micro`'s.
        opt_level: 0 for plain loops, an independent and slow path; otherwise vector kernels.
        passes: What to run first: names of passes, and functions that change a module. Whatever remains follows.
        schedule: By layer, any of `tile`, `strip`, `winograd`, `in_place`, `skip_zeros`, `fuse` and `merge_pixels`.
        custom_ops: By operator, a function of NumPy arrays, or one that `tosajit.tosa.lowering` marks.
        state: Inputs to keep in the model, each with the output that is its next value. True pairs equal names, and
            another model's `state` shares its tensors.
        cache: Whether to look in the disk cache and add to it, as is the default.
        dump_dir: A folder that gets one file for each stage.
        time_passes: Whether to print the time of each pass to standard error.
    """
    backends = checked_backends(backends)
    request = Request.to_run(mapped_source(model) if settings["cache"] else model, settings)
    if request.recipe.options.state and backends != ("jit",):
        raise InputError(f"state: expected the backend jit alone, found {', '.join(backends)}")
    if backends[0] == "jit":
        try:
            return request.compiled()
        except UnsupportedError as error:
            if request.recipe.source.kind != "tflite":
                raise
            if len(backends) == 1:
                raise with_advice(error) from None

    mlir_libraries.load()
    from .backends.model import compile_on

    return compile_on(backends, request.recipe, request.threads)


@mlir_libraries.in_use()
def load(model: Model, *, input_shapes: InputShapes | None = None, signature: str | None = None) -> ir.Module:
    """A new, verified module: a TFLite model at stage `tfl`, and IR at the stage where it was saved.

    `input_shapes` applies to the inputs of `signature`, or by default to those of the first subgraph.
    """
    from .compiler.loading import load_module

    return load_module(read_source(model), checked_shapes(input_shapes), signature)


@mlir_libraries.in_use()
def default_passes() -> list[str]:
    """The names of the passes that `compile` runs, in order, from stage `tfl` down."""
    from tosajit.passes.sequence import SEQUENCE

    return [kind.name() for kind in SEQUENCE]


@takes_settings(without=("input_shapes", "cache"))
@mlir_libraries.in_use()
def run_passes(module: ir.Module, passes: Iterable[PassLike], **keywords: Any) -> ir.Module:
    """Run passes on a module in place, and return it. Of the settings of `compile`, `dump_dir` gets the IR after each.

    A pass is the name of one of ours, an upstream pass in MLIR's pipeline syntax, or a function that changes the
    module. A function runs with the module's context entered, and the module is verified after it.
    """
    from .compiler import driver
    from .compiler.dumps import watching

    settings = cast(Settings, keywords | {"passes": passes})
    with watching(replace(watch_of(settings), dump_passes=True)) as observers:
        driver.run_passes(module, options_of(settings), observers)
    return module


@takes_settings(without=("cache",))
@mlir_libraries.in_use()
def lower(model: Model, to: str = "tosa", *, node: int | str | None = None, **settings: Unpack[Settings]) -> Any:
    """A new `mlir.ir.Module` at stage `tfl`, `named`, `tosa`, `kernels` or `vector`, or the text of `llvm` or `asm`.

    The settings are those of `compile`, and the target need not be this machine. With `node`, an index or a layer's
    name, the result at any stage is the text of what that node became.
    """
    request = Request.of(model, settings)
    return request.recipe.lowered(to, node, request.watch)


@mlir_libraries.in_use()
def save(module: ir.Module | Editable, path: AnyPath, *, format: str | None = None) -> None:
    """Write a module or a `Graph` as `tflite`, as MLIR's `text`, `generic` form or `bytecode`, or as standard `tosa`.

    By default the suffixes `.tflite`, `.mlirbc` and `.tosa` choose, and any other gives text.
    """
    from .formats.saving import encode, format_of

    format = format or format_of(path)
    if not isinstance(module, Editable):
        write_file(path, encode(module, format))
    elif format == "tflite":
        write_file(path, bytes(read_source(module).content))
    else:
        write_file(path, encode(lower(module) if format == "tosa" else load(module), format))


@takes_settings(without=("state", "cache"))
@mlir_libraries.in_use()
def build(
    model: Model,
    output_dir: AnyPath,
    *,
    name: str,
    shared: bool = False,
    python: bool = False,
    **settings: Unpack[Settings],
) -> Built:
    """Write `NAME.o`, with the weights inside, and `NAME.h` for a C program, and return their paths.

    With `shared` the code is `libNAME.so`. With `python` it is that too, and `NAME.py` takes the header's place.
    A `target` without a `cpu` means its oldest supported CPU. With neither, the code is for this very machine.
    The pair of paths also has the attributes `flash`, `ram`, `arena`, `stack` and `peaks`.
    """
    from . import deploy
    from .llvm.standalone import checked_name

    request = Request.of(model, settings | {"cache": False}, exported=checked_name(name), shared=shared or python)
    return deploy.write(request, Path(output_dir), python=python)


@mlir_libraries.in_use()
def check(
    model: Model,
    *,
    input_shapes: InputShapes | None = None,
    signature: str | None = None,
    custom_ops: CustomOps | None = None,
    rounding: str = "reference",
    profiles: Sequence[str] | None = None,
    extensions: Sequence[str] | None = None,
    level: str | None = None,
    backends: Sequence[str] = ("jit",),
) -> list[NodeSupport]:
    """For each node that `compile` would reach: its `index`, `operator`, `name`, `supported`, `reason` and `backend`.

    This runs each node's real lowering and validates the TOSA that it makes. With `profiles`, `extensions` or `level`
    that must be standard TOSA for such a target.
    """
    from .compiler import driver
    from .compiler.support import TosaTarget

    target = TosaTarget.of(profiles, extensions, level)
    backends = checked_backends(backends)
    settings: Settings = {"input_shapes": input_shapes, "signature": signature, "custom_ops": custom_ops}
    recipe = Request.of(model, settings | {"rounding": rounding, "cache": False}).recipe
    if backends[0] == "jit":
        falls_back = len(backends) > 1 and recipe.source.kind == "tflite"
        try:
            nodes = driver.check(recipe.source, recipe.input_shapes, recipe.options, target)
            if not falls_back or all(node.supported for node in nodes):
                return nodes
        except UnsupportedError:
            if not falls_back:
                raise

    from .backends.planning import check_on

    return check_on(backends, recipe, target)


@takes_settings()
def profile(
    model: Model, inputs: Sequence[ArrayLike] | None = None, *, seconds: float = 0.5, **settings: Unpack[Settings]
) -> Profile:
    """The time of each kernel, with its layers and nodes, from a compilation of its own that has timing code.

    It runs for about `seconds`, on `inputs` or on seeded values. The settings are those of `compile`.
    """
    mlir_libraries.load()
    from .tools.profiling import measure

    return measure(Request.to_run(model, settings, profiled=True).compiled(), inputs, seconds)


@overload
def compare(  # type: ignore[overload-overlap] # a peer's name is also a `str`
    model: Model,
    inputs: Inputs = None,
    *,
    against: Peer = "reference",
    tolerance: float = 1e-4,
    mean: Scaling = None,
    std: Scaling = None,
    **settings: Unpack[Settings],
) -> Comparison: ...
@overload
def compare(
    model: Model,
    inputs: Inputs = None,
    *,
    against: Model,
    mean: Scaling = None,
    std: Scaling = None,
    **settings: Unpack[Settings],
) -> Accuracy: ...
@takes_settings(without=("state",))
def compare(
    model: Model,
    inputs: Inputs = None,
    *,
    against: Model = "reference",
    tolerance: float = 1e-4,
    mean: Scaling = None,
    std: Scaling = None,
    **settings: Unpack[Settings],
) -> Comparison | Accuracy:
    """Each node's result beside that of LiteRT's kernels, or beside that of the float model that it was made from.

    Args:
        inputs: An array for each input, which may hold a batch; an iterable of such samples; or files or a folder.
            By default, seeded values.
        against: LiteRT's `reference` or `xnnpack` kernels or tflite-micro's, `micro`, for a `Comparison`. Or a float
            model, for an `Accuracy`.
        tolerance: In a `Comparison` a float differs beyond this times its tensor's largest magnitude.
        mean, std: A picture's pixels become (pixel - mean) / std.
        settings: Those of `compile`, so `passes` run on `model` alone.
    """
    mlir_libraries.load()
    from .tools import comparison, noise
    from .tools.samples import Samples

    request, samples = Request.to_run(model, settings), Samples(inputs, mean, std)
    if peer := peer_of(against):
        return comparison.compare(request, samples, peer, tolerance)
    return noise.measure(request, against, samples)


@takes_settings(without=("state", "dump_dir", "time_passes"))
def report(
    model: Model,
    path: AnyPath,
    *,
    seconds: float = 0.5,
    against: Model | None = None,
    inputs: Inputs = None,
    mean: Scaling = None,
    std: Scaling = None,
    **settings: Unpack[Settings],
) -> None:
    """Write one HTML page with the graph, and each node's time and its IR at every stage.

    With a float model as `against`, it also shows what `compare` finds on `inputs`. A model that does not compile gets
    a page too, without times. The other arguments are those of `profile` and `compare`.
    """
    mlir_libraries.load()
    from .tools.report import page
    from .tools.samples import Samples

    write_file(path, page(Request.to_run(model, settings), seconds, against, Samples(inputs, mean, std)))
