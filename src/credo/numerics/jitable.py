"""The functions that compiled loops may call, and a hash of all that a function depends on."""

import hashlib
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import BuiltinFunctionType, FunctionType, ModuleType, NoneType
from typing import TypeVar

import numpy as np

Function = TypeVar("Function", bound=Callable[..., object])

JITABLE: list[Callable[..., object]] = []

_CONSTANT = (int, float, str, type, NoneType, BuiltinFunctionType, np.generic, np.ufunc)


def jitable(function: Function) -> Function:
    """Let compiled loops call ``function``. Python still calls it as it is written."""
    JITABLE.append(function)
    return function


def fingerprint(*values: object) -> str:
    """A hash of the modules, functions and constants that ``values`` reach.

    A function with no source file stands for itself by a string attribute, ``digest``.
    """
    return hashlib.sha256(b"\0".join(_dependencies(values, set()))).hexdigest()[:16]


def _dependencies(value: object, seen: set[object]) -> Iterator[bytes]:
    if isinstance(value, _CONSTANT):
        yield repr(value).encode()
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype}{value.shape}".encode() + value.tobytes()
    elif isinstance(value, tuple):
        yield b"%d" % len(value)
        for item in value:
            yield from _dependencies(item, seen)
    elif isinstance(value, ModuleType):
        yield _source(value)
    elif isinstance(digest := getattr(value, "digest", None), str):
        yield digest.encode()
    elif isinstance(value, FunctionType):
        code = value.__code__
        yield f"{value.__module__}.{value.__name__}:{code.co_firstlineno}".encode() + code.co_code
        if value not in seen:
            seen.add(value)
            yield from _dependencies((sys.modules[value.__module__], *_used_by(value)), seen)


def _used_by(function: FunctionType) -> Iterator[object]:
    """The globals that ``function`` names, Credo's modules' included, and what it closes over."""
    names = function.__code__.co_names
    for used in map(function.__globals__.get, names):
        if not isinstance(used, ModuleType):
            yield used
        elif used.__name__.startswith("credo."):
            yield from map(vars(used).get, names)
    yield from (cell.cell_contents for cell in function.__closure__ or ())


@cache
def _source(module: ModuleType) -> bytes:
    path = getattr(module, "__file__", None)
    return hashlib.sha256(Path(path).read_bytes()).digest() if path else module.__name__.encode()
