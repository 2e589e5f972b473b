"""Compile loops with Numba, under a cache name that changes with anything they depend on."""

import logging
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, cast

import numba
from numba.core import caching, types
from numba.core.base import BaseContext
from numba.core.ccallback import CFunc
from numba.core.codegen import Codegen
from numba.core.compiler import CompileResult
from numba.extending import register_jitable

from credo.errors import CredoError
from credo.numerics.jitable import JITABLE, fingerprint
from credo.numerics.simd import elementary, vector_type, window_type
from credo.numerics.threads import uninterrupted

_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}}
_registered: set[Callable[..., object]] = set()


class _DiskCache(caching.FunctionCache):  # type: ignore[misc]
    """Numba's cache, with an index for each signature of a loop. Any trouble with it is a miss.

    With one index for all, two processes that save at once can leave one signature pointing at
    another's code.
    """

    announced = False

    def _index_key(self, sig: object, codegen: Codegen) -> str:
        """Numba asks for this before each load or save, which is when to choose the index."""
        key = fingerprint(str(sig), str(codegen.magic_tuple()))
        name, stamp = f"{self._impl.filename_base}.{key}", self._impl.locator.get_source_stamp()
        self._cache_file = caching.IndexDataCacheFile(self.cache_path, name, stamp)
        return key

    def load_overload(self, sig: object, target_context: BaseContext) -> object:
        try:
            loaded = super().load_overload(sig, target_context)
        except Exception:  # A damaged file can raise anything.
            loaded = None
            with suppress(OSError):
                self.flush()
        if loaded is None and not _DiskCache.announced:
            _DiskCache.announced = True
            logging.getLogger("credo").info(
                "Compiling the fast loops for this machine. This happens once, and takes seconds."
            )
        return loaded

    def save_overload(self, sig: object, data: CompileResult) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


def compile_loop(function: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's dispatcher for ``function``."""
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(_prepared(function))
    _keep_on_disk(dispatcher, function)
    compile_for = dispatcher.compile
    dispatcher.compile = lambda signature: uninterrupted(partial(compile_for, signature))
    return cast(Callable[..., Any], dispatcher)


def compile_callback(function: Callable[..., None]) -> CFunc:
    """``function`` as a C function of integers and pointers to doubles."""
    *kinds, _ = function.__annotations__.values()
    arguments = [types.intp if kind is int else types.CPointer(types.float64) for kind in kinds]
    callback = CFunc(_prepared(function), (arguments, types.void), {}, _OPTIONS)
    _keep_on_disk(callback, function)
    callback.compile()
    return callback


def _prepared(function: Callable[..., Any]) -> Callable[..., Any]:
    if numba.config.DISABLE_JIT:
        raise CredoError("Credo's loops run only when compiled. Unset NUMBA_DISABLE_JIT.")
    for new in set(JITABLE) - _registered:
        register_jitable(forceinline=True, no_cfunc_wrapper=True, **_OPTIONS)(new)
        _registered.add(new)
    # Numba names its cache files and its machine code after the function.
    key = fingerprint(elementary, vector_type, window_type, sys.modules[__name__], function)
    function.__qualname__ = f"{function.__name__}_{key}"
    return function


def _keep_on_disk(compiled: Any, function: Callable[..., Any]) -> None:
    with suppress(RuntimeError):  # Neither the installation nor the user's cache is writable.
        compiled._cache = _DiskCache(function)
