"""A progress bar on standard error, which appears only once work has proved to be long."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from threading import Timer
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from rich.progress import Progress

PATIENCE = 1.0
"""Seconds of work before the bar appears."""

Report: TypeAlias = Callable[[float], None]

_current: ContextVar["_Bar | None"] = ContextVar("progress", default=None)


class _Bar:
    """The one bar. It shows the innermost stage, with the share that is done if that is known."""

    def __init__(self, stage: str) -> None:
        self.stages: dict[str, float | None] = {stage: None}
        self._display: Progress | None = None
        self._timer = Timer(PATIENCE, self._appear)
        self._timer.daemon = True
        self._timer.start()

    def _appear(self) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

        console = Console(stderr=True)
        columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
        display = Progress(
            *columns,
            console=console,
            transient=True,
            redirect_stdout=False,
            disable=not console.is_terminal,
        )
        display.add_task("", total=None)
        self._display = display
        self.show()
        display.start()

    def show(self) -> None:
        if self._display and (stages := [*self.stages.items()]):
            (stage, share), [task] = stages[-1], self._display.tasks
            task.description, task.completed = stage, share or 0.0
            task.total = None if share is None else 1.0

    def close(self) -> None:
        self._timer.cancel()
        self._timer.join()
        if self._display:
            self._display.stop()


@contextmanager
def progress(stage: str) -> Iterator[Report]:
    """Give a function that takes the share of this ``stage`` that is done, from 0 to 1.

    A stage within one of the same name, as a nested search is, leaves the bar to the outer one.
    """
    found = _current.get()
    if sys.stderr is None or not sys.stderr.isatty() or (found and stage in found.stages):
        yield lambda share: None
        return
    bar = found or _Bar(stage)

    def report(share: float | None) -> None:
        bar.stages[stage] = share
        bar.show()

    with ExitStack() as closing:
        closing.callback(bar.show if found else bar.close)
        closing.callback(bar.stages.pop, stage, None)
        closing.callback(_current.reset, _current.set(bar))
        report(None)
        yield report
