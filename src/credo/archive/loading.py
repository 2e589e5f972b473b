"""Read any saved object."""

from typing import Any

import credo
from credo.archive.format import read
from credo.archive.saveable import Saveable
from credo.errors import ArchiveError, quoted
from credo.files import PathLike


def load(path: PathLike) -> Any:
    """Read a file that any object's ``save`` wrote.

    The file holds data alone. Its tag is looked up among Credo's public classes, and nothing in
    it is unpickled or evaluated.
    """
    return read(path, _public_type)


def _public_type(tag: str) -> type[Saveable]:
    found = getattr(credo, tag) if tag in dir(credo) else None
    if not (isinstance(found, type) and issubclass(found, Saveable)):
        raise ArchiveError(f"it holds a {quoted([tag])}, which this Credo does not know. Upgrade.")
    return found
