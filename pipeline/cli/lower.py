"""`tosajit lower`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ..cpus import resolve_target
from ..files import write_file
from ..options import Watch, checked_options
from ..sources import read_source
from .arguments import Cpu, ModelPath, OptLevel, Shapes, SignatureKey, Threads, Triple, parse_shapes, protect
from .output import print_code

Stage = StrEnum("Stage", ["tfl", "named", "tosa", "kernels", "vector", "llvm", "asm"])
Format = StrEnum("Format", ["text", "generic", "bytecode", "tosa"])


def lower(
    model: ModelPath,
    to: Annotated[Stage | None, typer.Option(help="The stage to stop at: tosa, or with --dump-dir, asm.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write it whole.")] = None,
    format: Annotated[
        Format | None, typer.Option(help="By default text, or tosa for a .tosa file and bytecode for .mlirbc.")
    ] = None,
    node: Annotated[
        str | None, typer.Option(metavar="N", help="Only what this node became: its index or a layer's name.")
    ] = None,
    dump_dir: Annotated[Path | None, typer.Option(metavar="DIR", help="Write one file for each stage.")] = None,
    dump_passes: Annotated[
        bool, typer.Option("--dump-passes", help="Also write the IR after every pass, to DIR/passes.")
    ] = False,
    shape: Shapes = None,
    signature: SignatureKey = None,
    target: Triple = None,
    cpu: Cpu = None,
    threads: Threads = 1,
    opt_level: OptLevel = 2,
) -> None:
    """Print a model's IR at a stage, with layer names and with large constants elided."""
    if dump_passes and not dump_dir:
        raise typer.BadParameter("it needs --dump-dir", param_hint="--dump-passes")
    protect([model], output)
    source, stage = read_source(model), to.value if to else "asm" if dump_dir and not output else "tosa"
    options = checked_options(resolve_target(target, cpu), opt_level, signature, threaded=threads > 1)

    from .. import driver
    from ..dumps import watching
    from ..printing import abridged
    from ..saving import encode, format_of

    form = format.value if format else format_of(output) if output else "text"
    if form != "text" and (node is not None or stage in ("llvm", "asm")):
        what = f"stage {stage}" if node is None else "one node"
        raise typer.BadParameter(f"{what} can only be text, found the format {form}", param_hint="--format")
    if form in ("bytecode", "tosa") and not output:
        raise typer.BadParameter(f"{form} is not text, so it needs --output", param_hint="--format")
    with watching(Watch(dump_dir, dump_passes)) as observers:
        if node is None:
            lowered = driver.lower(source, stage, parse_shapes(shape), options, observers)
        else:
            lowered = driver.lower_node(source, stage, node, parse_shapes(shape), options, observers)
    if output:
        write_file(output, lowered if isinstance(lowered, str) else encode(lowered, form))
    elif dump_dir and node is None:
        print(f"wrote the stages down to {stage} in {dump_dir}")
    elif isinstance(lowered, str):
        print_code(lowered, {"llvm": "llvm", "asm": "gas"}.get(stage, "mlir"))
    else:
        print_code(abridged(lowered) if form == "text" else encode(lowered, form).decode(), "mlir")
