"""The arguments that several commands take."""

import re
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Annotated

import typer

from tosajit.dialects.errors import InputError
from tosajit.dialects.limits import limits

ModelPath = Annotated[
    Path, typer.Argument(metavar="MODEL", readable=False, help="A .tflite or .tosa file, or MLIR down to stage tosa.")
]
Threads = Annotated[int, typer.Option("--threads", min=1, metavar="N", help="How many threads share each call.")]
Shapes = Annotated[
    list[str] | None,
    typer.Option("--shape", metavar="INPUT=1x96x96x3", help="Another shape for an input, by name or position."),
]
SignatureKey = Annotated[
    str | None, typer.Option("--signature", metavar="KEY", help="The signature to use, where there are several.")
]
OptLevel = Annotated[
    int, typer.Option("--opt-level", "-O", min=0, max=3, metavar="N", help="0 gives plain loops, not vector kernels.")
]
Triple = Annotated[
    str | None, typer.Option("--target", metavar="TRIPLE", help="Such as aarch64-linux-gnu. By default, this machine.")
]
Cpu = Annotated[
    str | None, typer.Option("--cpu", metavar="CPU", help="Such as cortex-a76. By default, the target's oldest.")
]
Cache = Annotated[bool, typer.Option("--cache/--no-cache", help="Use the disk cache of compiled models.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Inputs = Annotated[
    list[Path] | None,
    typer.Option("--input", "-i", metavar="FILE...", readable=False, help="As .npy, .npz, pictures or raw bytes."),
]
MoreInputs = Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="", readable=False)]
Mean = Annotated[
    str | None, typer.Option("--mean", metavar="M[,M,M]", help="A picture's pixels become (pixel - mean) / std.")
]
Std = Annotated[str | None, typer.Option("--std", metavar="S[,S,S]", help="See --mean. Pixels go from 0 to 255.")]
Backends = Annotated[
    list[str] | None,
    typer.Option("--backends", metavar="A,B", help="Of jit, tosa-ref and litert, the preferred first."),
]


def input_paths(inputs: list[Path] | None, more: list[Path] | None) -> list[Path]:
    if more and len(inputs or ()) > 1:  # the parser does not keep their order among each other
        raise typer.BadParameter("give all files after one --input, or each after its own", param_hint="--input")
    return [*(inputs or ()), *(more or ())]


def parse_names(given: list[str] | None) -> list[str] | None:
    """An option that may be repeated, or hold a list with commas."""
    return [name for text in given for name in text.replace(",", " ").split()] if given else None


def parse_shapes(given: list[str] | None) -> dict[str | int, tuple[int, ...]]:
    """A shape with no `INPUT=` is for the input at its own position among them."""
    shapes: dict[str | int, tuple[int, ...]] = {}
    for position, text in enumerate(given or ()):
        name, _, sizes = text.rpartition("=")
        if not re.fullmatch(r"\d+([x,]\d+)*", sizes, re.ASCII):
            raise typer.BadParameter(f"expected INPUT=1x96x96x3 or the like, found {text!r}", param_hint="--shape")
        shapes[int(name) if name.isdecimal() else name or position] = tuple(map(int, re.split("[x,]", sizes)))
    return shapes


def set_limits(given: list[str] | None) -> None:
    names = [limit.name for limit in fields(limits)]
    for text in given or ():
        name, _, number = text.partition("=")
        if name not in names or not re.fullmatch(r"\d+(_\d+)*", number, re.ASCII):
            raise typer.BadParameter(f"expected NAME=N with one of the names {', '.join(names)}, found {text!r}")
        setattr(limits, name, int(number))


def protect(sources: Iterable[Path], output: Path | None) -> None:
    """Refuse to write over a file that the command reads."""
    if output and output.is_file() and any(source.exists() and source.samefile(output) for source in sources):
        raise InputError(f"expected another file for the output, found '{output}', which this command reads")
