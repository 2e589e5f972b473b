"""What commands print, and the options that they share."""

import json
import math
import os
import shlex
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from credo.display.summary import harmless
from credo.errors import ParameterError

BAD_INPUT = 2
FAILED_CHECKS = 3

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Seed = Annotated[int, typer.Option("--seed", help="Seed for the random numbers.")]
Threads = Annotated[int | None, typer.Option("--threads", help="Threads to use. [default: all]")]
Prob = Annotated[float, typer.Option("--prob", help="Probability that each interval holds.")]
Save = Annotated[Path | None, typer.Option("--save", help="Save the result to this file.")]


def option(value: str | None, text: str, *names: str) -> Any:
    """An option whose help shows its ``value``, and leaves its default to the ``text``."""
    return typer.Option(*names, metavar=value, help=text, show_default=False)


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
    if not getattr(getattr(result, "diagnostics", None), "ok", True):
        if as_json:
            tell(result.diagnostics.verdict)
        raise typer.Exit(FAILED_CHECKS)
