"""Compile loops with Numba, under a cache name that changes with anything they depend on."""

import hashlib
import logging
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

import numba
from numba.core import caching, serialize
from numba.core.base import BaseContext
from numba.core.compiler import CompileResult
from numba.extending import register_jitable

from credo.errors import CredoError
from credo.numerics.jitable import JITABLE, fingerprint
from credo.numerics.simd import elementary, vector_type, window_type
from credo.numerics.threads import uninterrupted

_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}
_registered: set[Callable[..., object]] = set()


class _DiskCache(caching.FunctionCache):  # type: ignore[misc]
    """One file with a checksum for each signature of a loop. Any trouble with it is a miss.

    Numba's own cache numbers its files in a shared index, so two processes that save at once
    can leave one signature pointing at another's code.
    """

    announced = False

    def _path(self, signature: object, context: BaseContext) -> Path:
        key = fingerprint(str(signature), numba.__version__, str(context.codegen().magic_tuple()))
        return Path(self.cache_path, f"{self._impl.filename_base}.{key}.nbc")

    def load_overload(self, sig: object, target_context: BaseContext) -> object:
        target_context.refresh()
        with suppress(OSError):
            saved = self._path(sig, target_context).read_bytes()
            if saved[:32] == hashlib.sha256(saved[32:]).digest():
                return self._impl.rebuild(target_context, pickle.loads(saved[32:]))
        if not _DiskCache.announced:
            _DiskCache.announced = True
            logging.getLogger("credo").info(
                "Compiling the fast loops for this machine. This happens once, and takes seconds."
            )
        return None

    def save_overload(self, sig: object, data: CompileResult) -> None:
        if self._impl.check_cachable(data):
            code = serialize.dumps(self._impl.reduce(data))
            with suppress(OSError):
                self._impl.locator.ensure_cache_path()
                self._path(sig, data.target_context).write_bytes(
                    hashlib.sha256(code).digest() + code
                )


def compile_loop(function: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's dispatcher for ``function``."""
    if numba.config.DISABLE_JIT:
        raise CredoError("Credo's loops run only when compiled. Unset NUMBA_DISABLE_JIT.")
    for new in set(JITABLE) - _registered:
        register_jitable(forceinline=True, **_OPTIONS)(new)
        _registered.add(new)
    # Numba names its cache files and its machine code after the function.
    key = fingerprint(elementary, vector_type, window_type, sys.modules[__name__], function)
    function.__qualname__ = f"{function.__name__}_{key}"
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # Neither the installation nor the user's cache is writable.
        dispatcher._cache = _DiskCache(function)
    compile_for = dispatcher.compile
    dispatcher.compile = lambda signature: uninterrupted(partial(compile_for, signature))
    return cast(Callable[..., Any], dispatcher)
