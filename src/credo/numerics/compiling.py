"""Mark functions for compiling, without importing Numba until a loop first runs."""

import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from credo.numerics.jitable import jitable
from credo.numerics.threads import uninterrupted

__all__ = ["Loop", "callback_over", "jitable", "loop", "loop_over"]

_compiling = threading.RLock()


class Loop:
    """A function that always runs compiled, without the GIL, and is cached on disk.

    It may call jitable functions, whether global or closed over, but not other loops.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._compiled: Callable[..., Any] | None = None

    def __call__(self, *arguments: Any) -> Any:
        return (self._compiled or uninterrupted(self._compile))(*arguments)

    def _compile(self) -> Callable[..., Any]:
        with _compiling:
            from credo.numerics.compiler import compile_loop

            self._compiled = self._compiled or compile_loop(self._function)
            return self._compiled


def loop(function: Callable[..., Any]) -> Loop:
    """Make a ``Loop`` of ``function``."""
    return Loop(function)


def loop_over(build: Callable[..., Callable[..., Any]]) -> Callable[..., Loop]:
    """Turn ``build(*functions)``, which returns a closure, into a cached maker of loops."""
    return cache(lambda *functions: Loop(build(*functions)))


def callback_over(build: Callable[..., Callable[..., None]]) -> Callable[..., int]:
    """Like ``loop_over``, but give the address of the compiled closure, which a loop can ``call``.

    A large loop is then compiled once, and only the small callback for each set of functions.
    The callback's arguments are integers, where so annotated, and otherwise pointers to doubles.
    """

    def compiled(*functions: Callable[..., Any]) -> Any:
        with _compiling:
            from credo.numerics.compiler import compile_callback

            return compile_callback(build(*functions))

    kept = cache(lambda *functions: uninterrupted(partial(compiled, *functions)))
    return lambda *functions: kept(*functions).address
