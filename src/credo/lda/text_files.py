"""Documents in plain text: a folder with a file for each, or a file with a line for each."""

import logging
import os
import re
from pathlib import Path

from credo.data.io.encoding import as_utf8
from credo.data.io.unpacking import naming, read_bytes
from credo.errors import DataError, quoted
from credo.files import PathLike

_SUFFIXES = (".txt", ".text", ".md")
_BINARY = re.compile(r"\A%PDF-|[\x00-\x06\x0e-\x17]")


def holds_plain_text(path: PathLike) -> bool:
    """Whether a path names a folder or a text file, and not a table."""
    name = os.path.expanduser(path)  # noqa: PTH111 (os.path, unlike Path, takes any string)
    if not name or (re.search(r"\s", name) and "*" not in name and not os.path.lexists(name)):
        raise DataError(
            f"There is no file or folder {quoted([name])}. If that is a text, put it in a list."
        )
    return os.path.isdir(name) or name.lower().removesuffix(".gz").endswith(_SUFFIXES)  # noqa: PTH112


def read_lines(file: Path, encoding: str | None = None) -> list[str]:
    """A text file's lines, blank ones included."""
    with naming(file):
        lines = re.split(r"\r\n|\r|\n", _text_in(file, encoding))
    return lines if lines[-1] else lines[:-1]


def read_folder(folder: Path, encoding: str | None) -> tuple[dict[str, str], list[str]]:
    """The texts under a folder by name, less hidden ones, and the names of the files skipped."""
    found = (file.relative_to(folder) for file in folder.rglob("*") if file.is_file())
    texts, skipped = {}, []
    for file in sorted(file for file in found if not any(p.startswith(".") for p in file.parts)):
        name = file.as_posix().encode(errors="backslashreplace").decode()
        try:
            texts[name] = _text_in(folder / file, encoding)
        except DataError:
            skipped.append(name)
    if skipped:
        logging.getLogger("credo").warning(skipped_note(skipped))
    if not texts:
        raise DataError(f'The folder "{folder}" holds no text files.')
    return texts, skipped


def skipped_note(names: list[str]) -> str:
    """The sentence that names the files that were left out."""
    return f"Skipped as binary or unreadable: {quoted(names, most=20)}."


def _text_in(file: Path, encoding: str | None) -> str:
    text = as_utf8(read_bytes(file), encoding).decode("utf-8-sig")
    if _BINARY.search(text):
        raise DataError("It is a binary file, not text.")
    return text
