"""`tosajit lower`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from tosajit.dialects.errors import InputError

from ..host import mlir_libraries
from ..host.files import write_file
from ..options import Watch
from ..request import Request, Settings
from .arguments import ModelPath, protect
from .output import print_code
from .settings import FOR_ANY_CPU, takes

Stage = StrEnum("Stage", ["tfl", "named", "tosa", "kernels", "vector", "llvm", "asm"])
Format = StrEnum("Format", ["text", "generic", "bytecode", "tosa", "tflite"])


@takes(*FOR_ANY_CPU, "threads", "state", "time_passes")
def lower(
    model: ModelPath,
    settings: Settings,
    to: Annotated[
        Stage | None,
        typer.Option(help="Where to stop. By default tosa, or tfl for -o X.tflite, or asm with --dump-dir."),
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write it whole.")] = None,
    format: Annotated[
        Format | None, typer.Option(help="By default text, or what the suffix .tflite, .tosa or .mlirbc says.")
    ] = None,
    node: Annotated[
        str | None, typer.Option(metavar="N", help="Only what this node became: its index or a layer's name.")
    ] = None,
    dump_dir: Annotated[Path | None, typer.Option(metavar="DIR", help="Write one file for each stage.")] = None,
    dump_passes: Annotated[
        bool, typer.Option("--dump-passes", help="Also write the IR after every pass, to DIR/passes.")
    ] = False,
) -> None:
    """Print a model's IR at a stage, with layer names and with large constants elided."""
    if dump_passes and not dump_dir:
        raise typer.BadParameter("it needs --dump-dir", param_hint="--dump-passes")
    protect([model], output)
    request = Request.of(model, settings)

    mlir_libraries.load()
    from ..formats.printing import abridged
    from ..formats.saving import encode, format_of

    form = format.value if format else format_of(output) if output else "text"
    stage = to.value if to else "tfl" if form == "tflite" else "asm" if dump_dir and not output else "tosa"
    if form == "tflite" and stage not in ("tfl", "named"):
        raise InputError(f"a TFLite file holds stage tfl or named, found {stage}, where its operators are taken apart")
    if form != "text" and (node is not None or stage in ("llvm", "asm")):
        what = f"stage {stage}" if node is None else "one node"
        raise typer.BadParameter(f"{what} can only be text, found the format {form}", param_hint="--format")
    if form in ("bytecode", "tosa", "tflite") and not output:
        raise typer.BadParameter(f"{form} is not text, so it needs --output", param_hint="--format")
    lowered = request.recipe.lowered(stage, node, Watch(dump_dir, dump_passes, settings["time_passes"]))
    if output:
        write_file(output, lowered if isinstance(lowered, str) else encode(lowered, form))
    elif dump_dir and node is None:
        print(f"wrote the stages down to {stage} in {dump_dir}")
    elif isinstance(lowered, str):
        print_code(lowered, {"llvm": "llvm", "asm": "gas"}.get(stage, "mlir"))
    else:
        print_code(abridged(lowered) if form == "text" else encode(lowered, form).decode(), "mlir")
