"""The `tosajit` command. Each subcommand is the function of that name in the module of that name."""

import io
import sys
from collections.abc import Sequence
from typing import Annotated, NoReturn

import typer

from tosajit.dialects.errors import Error

from .arguments import set_limits
from .bench import bench
from .build import build
from .check import check
from .compare import compare
from .cut import cut
from .demo import demo
from .lower import lower
from .opt import opt
from .output import printable
from .profile import profile
from .report import report
from .run import run

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (demo, run, check, lower, opt, cut, profile, compare, report, bench, build):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"tosajit {version('tosajit')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
    limit: Annotated[
        list[str] | None,
        typer.Option("--limit", metavar="NAME=N", callback=set_limits, help="Change a limit, such as rank=9."),
    ] = None,
) -> None:
    """Compile TFLite models through TOSA to vector code, bit-exact with LiteRT's reference kernels."""


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Exit with 0 when done, 1 for a bad or unsupported model or input, and 2 for wrong usage."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names and labels may be outside the locale's encoding
    try:
        app(arguments, prog_name="tosajit")
    except Error as error:
        print("\n".join(map(printable, f"error: {error}".split("\n"))), file=sys.stderr)
        sys.exit(1)
    sys.exit(0)
