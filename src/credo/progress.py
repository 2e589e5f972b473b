"""A progress bar on standard error, which appears only once work has proved to be long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias

PATIENCE = 1.0
"""Seconds of work before the bar appears."""

Report: TypeAlias = Callable[[float], None]

_reporter: ContextVar["_Bar | None"] = ContextVar("progress", default=None)


class _Bar:
    """The one bar, which shows the innermost stage of the work."""

    def __init__(self, closing: ExitStack) -> None:
        self._closing = closing
        self._due = time.monotonic() + PATIENCE
        self._display: Any = None

    def show(self, stage: str, share: float) -> None:
        if time.monotonic() < self._due:
            return
        if self._display is None:
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

            console = Console(stderr=True)
            self._display = Progress(
                TextColumn("{task.description}", markup=False),
                BarColumn(),
                TaskProgressColumn(),
                console=console,
                transient=True,
                redirect_stdout=False,
                disable=not console.is_terminal,
            )
            self._display.add_task(stage, total=1.0)
            self._closing.enter_context(self._display)
        self._display.update(self._display.task_ids[0], description=stage, completed=share)


@contextmanager
def progress(stage: str) -> Iterator[Report]:
    """Give a function that takes the share of this ``stage`` that is done, from 0 to 1."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield lambda share: None
        return
    with ExitStack() as closing:
        bar = _reporter.get() or _Bar(closing)
        closing.callback(_reporter.reset, _reporter.set(bar))
        yield lambda share: bar.show(stage, share)
