"""Progress bars on standard error. They share one display, so threads may each have their own."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rich import progress
from rich.console import Console

from .redaction import printable

_changing = threading.Lock()
_display = progress.Progress(
    progress.TextColumn("{task.description}", markup=False),
    progress.BarColumn(),
    progress.TaskProgressColumn(),
    progress.TimeElapsedColumn(),
    console=Console(stderr=True, highlight=False, markup=False),
    transient=True,
    redirect_stdout=False,
)


@dataclass(frozen=True)
class Bar:
    task: progress.TaskID

    def advance(self, steps: int, line: str = "") -> None:
        """`line` is printed above the bars, and stays."""
        _display.advance(self.task, steps)
        if line:
            _display.console.print(printable(line), soft_wrap=True)


@contextmanager
def progress_bar(label: str, total: int | None, done: int = 0) -> Iterator[Bar]:
    with _changing:
        task = _display.add_task(printable(label), total=total, completed=done)
        _display.start()
    try:
        yield Bar(task)
    finally:
        with _changing:
            _display.remove_task(task)
            if not _display.tasks:
                _display.stop()
