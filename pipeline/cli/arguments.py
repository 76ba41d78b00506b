"""The arguments that several commands take."""

import math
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
TflitePath = Annotated[
    Path, typer.Argument(metavar="MODEL", readable=False, help="A .tflite file, or MLIR at stage tfl or named.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Inputs = Annotated[
    list[Path] | None,
    typer.Option(
        "--input", "-i", metavar="FILE...", readable=False, help="As .npy, .npz, pictures or raw bytes, or a folder."
    ),
]
MoreInputs = Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="FILE", readable=False)]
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


def parse_scaling(mean: str | None, std: str | None) -> tuple[list[float] | None, list[float] | None]:
    means, deviations = _numbers(mean, "--mean"), _numbers(std, "--std")
    if deviations and 0 in deviations:
        raise typer.BadParameter("expected a number other than 0", param_hint="--std")
    return means, deviations


def _numbers(text: str | None, option: str) -> list[float] | None:
    try:
        numbers = None if text is None else [float(word) for word in text.split(",")]
    except ValueError:
        numbers = [math.nan]
    if not all(map(math.isfinite, numbers or ())):
        raise typer.BadParameter(f"expected 127.5 or 123.7,116.3,103.5 or the like, found {text!r}", param_hint=option)
    return numbers


def parse_names(given: list[str] | None) -> list[str] | None:
    """An option that may be repeated, or hold a list with commas."""
    return [name for text in given for name in text.replace(",", " ").split()] if given else None


def set_limits(given: list[str] | None) -> None:
    names = [limit.name for limit in fields(limits)]
    for text in given or ():
        name, _, number = text.partition("=")
        if name not in names or not re.fullmatch(r"\d+(_\d+)*", number, re.ASCII):
            raise typer.BadParameter(f"expected NAME=N with one of the names {', '.join(names)}, found {text!r}")
        setattr(limits, name, int(number))


def protect(sources: Iterable[Path], output: Path | None) -> None:
    """Refuse to write over a file that the command reads, by its name or in a folder."""
    files = (file for source in sources for file in (source.rglob("*") if source.is_dir() else [source]))
    if output and output.is_file() and any(file.exists() and file.samefile(output) for file in files):
        raise InputError(f"expected another file for the output, found '{output}', which this command reads")
