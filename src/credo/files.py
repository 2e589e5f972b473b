"""Write a file whole or not at all, and never over one that is being read."""

import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TypeAlias

from credo.errors import ParameterError

PathLike: TypeAlias = str | os.PathLike[str]

_outputs: ContextVar[Sequence[PathLike]] = ContextVar("outputs", default=())


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Give a temporary path to write to, and move it over ``path`` once the block has succeeded.

    A device, a pipe or a file that the shell holds open is added to, and not replaced.
    """
    target = Path(path).expanduser()
    if target.exists() and not target.is_file() and not target.is_dir():
        yield target
    elif (descriptor := _descriptor(target)) is not None:
        with tempfile.TemporaryDirectory(prefix="credo-") as folder:
            yield (temporary := Path(folder, target.name))
            sys.stdout.flush()
            with temporary.open("rb") as written, os.fdopen(os.dup(descriptor), "wb") as stream:
                shutil.copyfileobj(written, stream)
    else:
        target = target.resolve()
        temporary = target.with_name(f".{os.urandom(6).hex()}.{target.name[-50:]}")
        try:
            yield temporary
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, temporary)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)


def _descriptor(target: Path) -> int | None:
    """The open stream that a path such as /dev/stdout or /dev/fd/3 stands for."""
    numbered = target.parent.name == "fd" and target.name.isdecimal()
    streams = [int(target.name)] if numbered else [1, 2]
    identity = _identity(target)
    return next((each for each in streams if identity and _identity(each) == identity), None)


def _identity(file: PathLike | int) -> tuple[int, int] | None:
    """What all the names and links of a regular file share, or None if there is no such file."""
    try:
        file = file if isinstance(file, int) else Path(file).expanduser()
        status = os.stat(file)  # noqa: PTH116 (it may be a descriptor)
    except (OSError, ValueError, RuntimeError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


@contextmanager
def about_to_write(outputs: Sequence[PathLike]) -> Iterator[None]:
    """Within the block, ``protect`` refuses these files. No two of them may be the same."""
    seen = set()
    for output in outputs:
        path = Path(os.path.realpath(os.path.expanduser(output)))  # noqa: PTH111
        if (path.is_file() or not path.exists()) and _descriptor(Path(output)) is None:
            if (key := _identity(path) or path) in seen:
                raise ParameterError(f'"{output}" would be written over. Give each its own name.')
            seen.add(key)
    token = _outputs.set(outputs)
    try:
        yield
    finally:
        _outputs.reset(token)


def protect(inputs: Iterable[PathLike], outputs: Sequence[PathLike] | None = None) -> None:
    """Refuse to go on if an input is among the ``outputs``, or those of ``about_to_write``."""
    outputs = _outputs.get() if outputs is None else outputs
    written = {identity: output for output in outputs if (identity := _identity(output))}
    for each in inputs if written else ():
        if (identity := _identity(0 if str(each) == "-" else each)) in written:
            source = "standard input" if str(each) == "-" else f'"{each}"'
            raise ParameterError(
                f'The output "{written[identity]}" is the same file as {source}, which is read and '
                "would be written over. Give the output another name."
            )
