"""Write a picture or a page whole, or say why not."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from credo.errors import ParameterError
from credo.files import PathLike, replacing


@contextmanager
def writing(path: PathLike) -> Iterator[Path]:
    """Like ``replacing``, with an error that names ``path`` and not the temporary file."""
    try:
        with replacing(path) as temporary:
            yield temporary
    except OSError as error:
        raise ParameterError(f'Cannot write "{path}": {error.strerror or error}.') from error
