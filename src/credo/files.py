"""Replace a file whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Give a temporary path to write to, and move it over ``path`` once the block has succeeded."""
    target = Path(path).expanduser()
    if target.exists() and not target.is_file() and not target.is_dir():
        yield target  # A device or a pipe must be written to, not replaced.
        return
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
