"""A saved object that processes take turns to change."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from credo.archive.saveable import Saveable
from credo.errors import ArchiveError
from credo.files import PathLike

Thing = TypeVar("Thing", bound=Saveable)

_PATIENCE = 600


def saved(path: PathLike, kind: type[Thing]) -> Thing | None:
    """What the state file holds, or None if there is no file yet."""
    if not Path(path).expanduser().exists():
        return None
    from credo.archive.loading import load  # It loads zipfile, which few programs need.

    thing = load(path)
    if not isinstance(thing, kind):
        raise ArchiveError(
            f'"{path}" holds a {type(thing).__name__}, not a {kind.__name__}. Name another file.'
        )
    return thing


def changed(path: PathLike, kind: type[Thing], change: Callable[[Thing | None], Thing]) -> Thing:
    """Apply ``change`` to what the file holds, and save the result, under a lock.

    The system releases the lock if the process dies, and the file is replaced whole or not at all.
    """
    from filelock import FileLock, Timeout

    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise ArchiveError(f'Cannot save to "{path}", as its folder does not exist. Make it first.')
    try:
        with FileLock(target.with_name(f"{target.name}.lock"), timeout=_PATIENCE):
            thing = change(saved(path, kind))
            thing.save(path)
    except Timeout:
        raise ArchiveError(
            f'Another process has held "{path}" for {_PATIENCE} seconds. Try again when it ends.'
        ) from None
    except OSError as error:
        raise ArchiveError(f'Cannot lock "{path}": {error.strerror or error}.') from error
    return thing
