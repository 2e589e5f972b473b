"""One thread pool for work that releases the GIL.

Callers cut work into pieces by its size alone and combine results in order, so that no answer
depends on the number of threads.
"""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, partial
from itertools import pairwise
from queue import SimpleQueue
from threading import Event, Lock, Thread, current_thread, main_thread
from typing import TYPE_CHECKING, TypeVar

from credo.errors import CredoError
from credo.numerics.arrays import whole_number
from credo.numerics.cores import core_count, default_threads, free_cores

if TYPE_CHECKING:
    from threadpoolctl import LibController

Piece = TypeVar("Piece")
Result = TypeVar("Result")

_GLANCE = 0.1
"""Seconds between looks for Ctrl-C. Once Polars is loaded, it no longer ends a plain wait."""
_POLARS_PATIENCE = 5.0
_FIRST_PROCESS = os.getpid()

_limit: ContextVar[int | None] = ContextVar("threads", default=None)


def thread_count() -> int:
    """How many threads the current call may use."""
    return min(_limit.get() or default_threads(), core_count())


@contextmanager
def using_threads(threads: int | None) -> Iterator[None]:
    """Apply a ``threads=`` argument. ``None`` keeps the limit that is in force."""
    token = _limit.set(_limit.get() if threads is None else whole_number("threads", threads))
    try:
        yield
    finally:
        _limit.reset(token)


@cache
def _blas_libraries(with_scipy: bool) -> "list[LibController]":
    """A controller knows only what was loaded before it, and SciPy brings a BLAS of its own."""
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _BlasLimits:
    """BLAS has one limit for the whole process, so the lowest that any block asks for holds."""

    def __init__(self) -> None:
        self._original: dict[str, int] = {}
        self.forget()

    def forget(self) -> None:
        self._lock = Lock()
        self._asked: dict[object, int] = {}

    def set(self, block: object, count: int | None) -> None:
        libraries = _blas_libraries("scipy.linalg" in sys.modules)
        with self._lock:
            self._asked.pop(block, None)
            if count is not None:
                self._asked[block] = count
            for library in libraries:
                original = self._original.setdefault(library.filepath, library.num_threads or 1)
                library.set_num_threads(min([original, *self._asked.values()]))
            if not self._asked:
                self._original.clear()


_blas_limits = _BlasLimits()
if hasattr(os, "register_at_fork"):  # A child has none of the threads that held the lock.
    os.register_at_fork(after_in_child=_blas_limits.forget)


@contextmanager
def blas_threads(count: int) -> Iterator[None]:
    """Hold BLAS to at most this many threads, for the length of a ``with`` block.

    Its threads wait for each other at every step, so it gets no core that is busy.
    """
    block = object()
    try:
        _blas_limits.set(block, min(count, free_cores()) if count > 1 else 1)
        yield
    finally:
        _blas_limits.set(block, None)


def serial_blas() -> AbstractContextManager[None]:
    """Hold BLAS to one thread, whose idle threads would otherwise spin on the pool's cores."""
    return blas_threads(1)


def ranges(count: int, size: int) -> list[tuple[int, int]]:
    """Cut ``count`` items into (start, stop) ranges of ``size``.

    >>> ranges(5, 2)
    [(0, 2), (2, 4), (4, 5)]
    """
    return [(0, count)] if 0 < count <= size else list(pairwise([*range(0, count, size), count]))


@cache
def _pool(process: int) -> "SimpleQueue[Callable[[], object]]":
    """The workers' queue. A forked process inherits no threads, so each process has its own."""
    jobs: SimpleQueue[Callable[[], object]] = SimpleQueue()

    def serve() -> None:
        while True:
            jobs.get()()

    for _ in range(core_count() - 1):
        Thread(target=serve, name="credo", daemon=True).start()
    return jobs


def parallel_map(work: Callable[[Piece], Result], pieces: Sequence[Piece]) -> list[Result]:
    """``[work(piece) for piece in pieces]``, shared between the caller and the pool.

    The caller never waits for a worker to wake, and an error stops it after the pieces that are
    under way. Ctrl-C does not wait for those.
    """
    if len(pieces) < 2 or (helpers := min(thread_count(), len(pieces)) - 1) < 1:
        return [work(piece) for piece in pieces]
    results: dict[int, Result] = {}
    waiting = list(range(len(pieces)))[::-1]
    failures: list[BaseException] = []

    def drain(busy: Lock) -> None:
        # Work within a piece stays on its thread. Queued behind a busy pool, it would only hold
        # on to its memory.
        with busy, using_threads(1):
            try:
                while not failures and (index := _take(waiting)) is not None:
                    results[index] = work(pieces[index])
            except BaseException as failure:
                failures.append(failure)

    locks = [Lock() for _ in range(helpers)]
    for lock in locks:
        _pool(os.getpid()).put(partial(copy_context().run, drain, lock))
    drain(Lock())
    for lock in locks:
        while not any(isinstance(failure, KeyboardInterrupt) for failure in failures):
            if lock.acquire(timeout=_GLANCE):
                lock.release()
                break
    if failures:
        raise failures[0]
    return [results[index] for index in range(len(pieces))]


def _take(waiting: list[int]) -> int | None:
    try:
        return waiting.pop()
    except IndexError:
        return None


def uninterrupted(work: Callable[[], Result]) -> Result:
    """Run ``work`` off the main thread, so that Ctrl-C ends the wait for it and not the work.

    Numba's compiler swallows a ``KeyboardInterrupt``, or keeps its lock for ever after one.
    """
    if current_thread() is not main_thread():
        return work()
    results: list[Result] = []
    failures: list[BaseException] = []

    def run() -> None:
        try:
            results.append(work())
        except BaseException as failure:
            failures.append(failure)

    (thread := Thread(target=run, name="credo", daemon=True)).start()
    while thread.is_alive():
        thread.join(_GLANCE)
    if failures:
        raise failures[0]
    return results[0]


def require_polars_threads() -> None:
    """Refuse to go on in a forked process in which Polars would wait for its parent's threads."""
    pools = sys.modules.get("multiprocessing")
    is_child = os.getpid() != _FIRST_PROCESS or (pools and pools.parent_process())
    if is_child and not _polars_answered(os.getpid()).wait(_POLARS_PATIENCE):
        raise CredoError(
            "This process was forked from one that had used Polars, which cannot work here. Start "
            'workers with spawn, as in multiprocessing.get_context("spawn").Pool().'
        )


@cache
def _polars_answered(process: int) -> Event:
    import polars as pl

    def ask() -> None:
        pl.read_csv(b"a,b\n1,2\n").lazy().group_by("a").sum().collect()
        answered.set()

    answered = Event()
    Thread(target=ask, name="credo", daemon=True).start()
    return answered
