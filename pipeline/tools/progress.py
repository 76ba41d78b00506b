"""A bar on the terminal while a model runs on many inputs."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress


def progress_bar(wanted: bool = True) -> "Progress":
    """It leaves nothing behind. What is printed to the same terminal meanwhile goes above it."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    return Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(stderr=True),
        transient=True,
        disable=not (wanted and sys.stderr and sys.stderr.isatty()),
        redirect_stdout=bool(sys.stdout and sys.stdout.isatty()),
    )
