"""Printing. What comes from a model is shown as text, never as markup or as a terminal's control codes."""

import json
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ..tools.tables import UNBOUNDED, Table, printable


def print_table(headings: Sequence[str], rows: Sequence[Sequence[object]], notes: Sequence[str] = ()) -> None:
    """In a pipe, each row stays on one line."""
    Table(headings, rows, notes).write(sys.stdout, None if sys.stdout.isatty() else UNBOUNDED)


def print_note(text: str) -> None:
    print(printable(f"note: {text}"), file=sys.stderr)


@contextmanager
def warnings_as_notes() -> Iterator[None]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield
    for warning in caught:
        print_note(str(warning.message))


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_code(text: str, language: str) -> None:
    """Highlighted on a terminal, unless that would take long."""
    if sys.stdout.isatty() and len(text) < 300_000:
        from rich.console import Console
        from rich.syntax import Syntax

        Console().print(Syntax(text, language, theme="ansi_dark").highlight(text), soft_wrap=True, end="")
    else:
        sys.stdout.write(text)
