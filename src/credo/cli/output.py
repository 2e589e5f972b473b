"""What commands print, and the options that they share."""

import inspect
import json
import math
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_args

import typer
from typer.models import ArgumentInfo

from credo.display.summary import harmless
from credo.errors import ParameterError
from credo.files import about_to_write, protect

BAD_INPUT = 2
FAILED_CHECKS = 3

_READ_OPTIONS = ("at", "model")

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Seed = Annotated[int, typer.Option("--seed", help="Seed for the random numbers.")]
Threads = Annotated[int | None, typer.Option("--threads", help="Threads to use. [default: all]")]
Prob = Annotated[float, typer.Option("--prob", help="Probability that each interval holds.")]
Save = Annotated[Path | None, typer.Option("--save", help="Save the result to this file.")]


def option(value: str | None, text: str, *names: str) -> Any:
    """An option whose help shows its ``value``, and leaves its default to the ``text``."""
    return typer.Option(*names, metavar=value, help=text, show_default=False)


def spares_inputs(command: Callable[..., None]) -> Callable[..., None]:
    """Make a command refuse an output that is one of its inputs, before it does any work.

    Its outputs are the options of type ``Path``. The readers of tables check their own files.
    """
    parameters = inspect.signature(command, eval_str=True).parameters
    read = [
        name
        for name, parameter in parameters.items()
        if name in _READ_OPTIONS
        or any(isinstance(each, ArgumentInfo) for each in get_args(parameter.annotation))
    ]

    @wraps(command)
    def checked(**arguments: object) -> None:
        paths = [
            (name, path)
            for name, given in arguments.items()
            for path in (given if isinstance(given, list) else [given])
            if isinstance(path, Path) and str(path) != "-"
        ]
        outputs = {name: path for name, path in paths if name not in read}
        with about_to_write(list(outputs.values())):
            for name, path in paths:
                # An updated model may take the place of the one that it grew from.
                others = [each for key, each in outputs.items() if (name, key) != ("model", "save")]
                protect([path] if name in read else [], others)
            command(**arguments)

    return checked


def command_line() -> str:
    """The command that is running, quoted for this system's shell."""
    words = ["credo", *sys.argv[1:]]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def show(result: object) -> None:
    """Print a result on standard output, in whatever characters that can take."""
    encoding = sys.stdout.encoding or "utf-8"
    typer.echo(str(result).encode(encoding, "backslashreplace").decode(encoding))


def show_json(result: Mapping[str, Any]) -> None:
    """Print strict JSON, in which NaN is null and an infinity is the text "inf" or "-inf"."""
    show(json.dumps(_plain(result), indent=2, allow_nan=False))


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else repr(value)
    return value


def tell(note: str) -> None:
    """Print a note or an error on standard error."""
    typer.echo("\n".join(map(harmless, note.split("\n"))), err=True)


def present(result: Any, as_json: bool = False) -> None:
    """Print a result's summary or its ``record()``, and exit with 3 if it failed its checks."""
    if not as_json:
        show(result.summary() if hasattr(result, "summary") else result)
    elif hasattr(result, "record"):
        show_json(result.record())
    else:
        raise ParameterError(f"A {type(result).__name__} has no JSON form. Leave out --json.")
    flag_doubt(result, say=as_json)


def flag_doubt(result: Any, say: bool = True) -> None:
    """Exit with 3 if the result failed its checks, and ``say`` so unless its summary has."""
    if not getattr(getattr(result, "diagnostics", None), "ok", True):
        if say:
            tell(result.diagnostics.verdict)
        raise typer.Exit(FAILED_CHECKS)
