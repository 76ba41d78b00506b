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
    Path, typer.Argument(metavar="MODEL", readable=False, help="A TFLite model, or MLIR at stage tfl, named or tosa.")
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
