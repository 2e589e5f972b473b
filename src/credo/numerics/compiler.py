"""Compile loops with Numba, under a cache name that changes with anything they depend on."""

import hashlib
import logging
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import register_jitable

from credo.errors import CredoError
from credo.numerics.compiling import JITABLE
from credo.numerics.simd import elementary, vector_type, window_type

_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}
_registered: set[Callable[..., Any]] = set()


class _Announcer(event.Listener):  # type: ignore[misc]
    """Say why the first run is slow. Numba sends this event only on a cache miss."""

    told = False

    def on_start(self, happening: Any) -> None:
        if not self.told and happening.data["dispatcher"].py_func.__module__.startswith("credo."):
            self.told = True
            logging.getLogger("credo").info(
                "Compiling the fast loops for this machine. This happens once, and takes seconds."
            )

    def on_end(self, happening: Any) -> None:
        """Nothing to add."""


event.register("numba:compile", _Announcer())


def compile_loop(function: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's dispatcher for ``function``."""
    if numba.config.DISABLE_JIT:
        raise CredoError("Credo's loops run only when compiled. Unset NUMBA_DISABLE_JIT.")
    for new in set(JITABLE) - _registered:
        register_jitable(forceinline=True, **_OPTIONS)(new)
        _registered.add(new)
    # Numba names its cache files after the function, and watches that function's file alone.
    function.__qualname__ = f"{function.__name__}_{_digest(function)}"
    try:
        dispatcher = numba.njit(nogil=True, cache=True, **_OPTIONS)(function)
    except RuntimeError:  # Neither the installation nor the user's cache folder is writable.
        dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    return cast(Callable[..., Any], dispatcher)


def _digest(function: Callable[..., Any]) -> str:
    digest = hashlib.sha256()
    for module in (elementary, vector_type, window_type, sys.modules[__name__]):
        digest.update(_source(module))
    for part in _dependencies(function, set()):
        digest.update(part)
    return digest.hexdigest()[:16]


def _dependencies(value: object, seen: set[object]) -> Iterator[bytes]:
    """The sources of the functions, and the values of the constants, that ``value`` reaches."""
    if isinstance(value, int | float | str):
        yield repr(value).encode()
    elif isinstance(value, np.ndarray):
        yield value.tobytes()
    elif isinstance(value, tuple):
        for item in value:
            yield from _dependencies(item, seen)
    elif isinstance(value, FunctionType) and value not in seen:
        seen.add(value)
        yield value.__module__.encode() + value.__name__.encode()
        yield _source(sys.modules[value.__module__])
        names = value.__code__.co_names
        for used in filter(lambda item: item is not None, map(value.__globals__.get, names)):
            if isinstance(used, ModuleType):
                if used.__name__.startswith("credo."):
                    yield from _dependencies(tuple(map(vars(used).get, names)), seen)
            else:
                yield from _dependencies(used, seen)
        yield from _dependencies(tuple(c.cell_contents for c in value.__closure__ or ()), seen)


@cache
def _source(module: ModuleType) -> bytes:
    return hashlib.sha256(Path(str(module.__file__)).read_bytes()).digest()
