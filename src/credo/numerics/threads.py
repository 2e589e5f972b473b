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
from threading import Lock, Thread
from typing import Any, TypeVar

from credo.numerics.arrays import whole_number

Piece = TypeVar("Piece")
Result = TypeVar("Result")

_limit: ContextVar[int | None] = ContextVar("threads", default=None)


@cache
def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count() -> int:
    """How many threads the current call may use."""
    return min(_limit.get() or _cores(), _cores())


@contextmanager
def using_threads(threads: int | None) -> Iterator[None]:
    """Apply a ``threads=`` argument. ``None`` keeps the limit that is in force."""
    token = _limit.set(_limit.get() if threads is None else whole_number("threads", threads))
    try:
        yield
    finally:
        _limit.reset(token)


@cache
def _blas(with_scipy: bool) -> Any:
    """A controller knows only what was loaded before it, and SciPy brings a BLAS of its own."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def blas_threads(count: int) -> AbstractContextManager[Any]:
    """Give BLAS this many threads, for the length of a ``with`` block."""
    limiter: AbstractContextManager[Any] = _blas("scipy.linalg" in sys.modules).limit(limits=count)
    return limiter


def serial_blas() -> AbstractContextManager[Any]:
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

    for _ in range(_cores() - 1):
        Thread(target=serve, name="credo", daemon=True).start()
    return jobs


def parallel_map(work: Callable[[Piece], Result], pieces: Sequence[Piece]) -> list[Result]:
    """``[work(piece) for piece in pieces]``, shared between the caller and the pool.

    The caller never waits for a worker to wake, and an error or Ctrl-C stops after the pieces
    that are under way.
    """
    if len(pieces) < 2 or (helpers := min(thread_count(), len(pieces)) - 1) < 1:
        return [work(piece) for piece in pieces]
    results: list[Any] = [None] * len(pieces)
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
        with lock:
            pass
    if failures:
        raise failures[0]
    return results


def _take(waiting: list[int]) -> int | None:
    try:
        return waiting.pop()
    except IndexError:
        return None
