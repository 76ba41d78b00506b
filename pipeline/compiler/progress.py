"""A line on the terminal while a compilation takes long."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tosajit.dialects.modules import STAGES
from tosajit.passes.manager import Observer, Printed

PATIENCE = 1.0
"""Seconds before anything is shown."""


@contextmanager
def progress(last: str) -> Iterator[Observer]:
    """An observer that shows the stage being worked on, and leaves nothing behind."""
    if not (sys.stderr and sys.stderr.isatty() and threading.current_thread() is threading.main_thread()):
        yield Observer()
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TimeElapsedColumn

    columns = SpinnerColumn(), "tosajit: compiling to {task.description}", BarColumn(), TimeElapsedColumn()
    display = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = display.add_task(STAGES[0], total=STAGES.index(last) + 1)

    class Shown(Observer):
        def after_stage(self, stage: str, printed: Printed) -> None:
            done = min(STAGES.index(stage) + 1, STAGES.index(last))
            display.update(task, completed=done, description=STAGES[done])

    timer = threading.Timer(PATIENCE, display.start)
    timer.start()
    try:
        yield Shown()
    finally:
        timer.cancel()
        timer.join()
        if display.live.is_started:
            display.stop()
