"""One zip file: a JSON manifest, and an ``.npy`` member for each array.

In the manifest a value is plain JSON, or an object with one of the keys ``dict``, ``array``,
``float`` (for infinities and NaN) or ``type``, which comes with ``fields``.
"""

import json
import math
import os
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np

from credo.errors import ArchiveError
from credo.files import PathLike, replacing

FORMAT = 2
MOST_BYTES = 16 * 2**30
MOST_MANIFEST_BYTES = 2**29
MOST_DEPTH = 100
_MANIFEST = "manifest.json"


class Archived(Protocol):
    """An object that gives its state as plain data, and is rebuilt from that."""

    def _fields(self) -> dict[str, Any]: ...

    @classmethod
    def _restore(cls, fields: dict[str, Any]) -> Self: ...


def write(thing: Archived, path: PathLike) -> None:
    """Save ``thing``. The same object always gives the same bytes."""
    _require_path(path)
    arrays: list[np.ndarray] = []
    manifest = json.dumps({"format": FORMAT, **_encode(thing, arrays, 0)}, allow_nan=False)
    if len(manifest) > MOST_MANIFEST_BYTES or sum(a.nbytes for a in arrays) > MOST_BYTES:
        raise ArchiveError(f"This object is too large to save: the limit is {MOST_BYTES >> 30} GB.")
    try:
        with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
            archive.writestr(_member(_MANIFEST), manifest)
            for number, array in enumerate(arrays):
                with archive.open(_member(f"{number}.npy"), "w", force_zip64=True) as file:
                    np.lib.format.write_array(file, array, allow_pickle=False)
    except OSError as error:
        raise ArchiveError(
            f'Cannot save to "{path}": {error.strerror or error}. Any earlier file is unchanged.'
        ) from error


def _member(name: str) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(name)
    member.create_system = 3  # By default it tells Windows from the rest, and so would the bytes.
    return member


def _require_path(path: object) -> None:
    if not isinstance(path, str | os.PathLike):
        raise ArchiveError(f'The name of a file is needed, such as "m.credo", not {path!r:.60}.')


def _encode(value: Any, arrays: list[np.ndarray], depth: int) -> Any:
    if depth > MOST_DEPTH:
        raise ArchiveError(
            f"This object is nested more than {MOST_DEPTH} deep, and cannot be saved."
        )
    if hasattr(value, "_restore"):
        fields = _encode(value._fields(), arrays, depth + 1)
        return {"type": type(value).__name__, "fields": fields["dict"]}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        arrays.append(value)
        return {"array": f"{len(arrays) - 1}.npy"}
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {"dict": {key: _encode(item, arrays, depth + 1) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        return [_encode(item, arrays, depth + 1) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    raise ArchiveError(f"A {type(value).__name__} cannot be saved. Use text or numbers instead.")


def read(path: PathLike, find_type: Callable[[str], type[Archived]]) -> Archived:
    """Load a saved object, with ``find_type`` as the table from tags to classes."""
    _require_path(path)
    try:
        file = Path(path).expanduser().open("rb")
    except OSError as error:
        raise ArchiveError(f'Cannot read "{path}": {error.strerror or error}.') from error
    try:
        with file, zipfile.ZipFile(file) as archive:
            _check_sizes(archive)
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["format"] > FORMAT:
                raise ArchiveError(
                    f"it has format {manifest['format']}, and this Credo reads up to {FORMAT}. "
                    "Upgrade Credo."
                )
            top = {"type": manifest["type"], "fields": manifest["fields"]}
            thing: Archived = _Decoder(archive, find_type).decode(top, 0)
            return thing
    except ArchiveError as error:
        raise ArchiveError(f'Cannot load "{path}": {error}') from error
    except Exception as error:  # Damage can surface as any error in any constructor.
        raise ArchiveError(
            f'"{path}" is damaged or cut short, or is not a file that Credo saved '
            f"({str(error)[:200]}). Save it again."
        ) from error


def _check_sizes(archive: zipfile.ZipFile) -> None:
    """Credo stores members as they are, so nothing in a sound file unpacks beyond its own size."""
    members = archive.infolist()
    if any(member.compress_type != zipfile.ZIP_STORED for member in members):
        raise ValueError("it has compressed members")
    too_large = sum(member.file_size for member in members) > MOST_BYTES + MOST_MANIFEST_BYTES
    if too_large or archive.getinfo(_MANIFEST).file_size > MOST_MANIFEST_BYTES:
        raise ArchiveError(f"it is larger than the limit of {MOST_BYTES >> 30} GB.")


class _Decoder:
    def __init__(self, archive: zipfile.ZipFile, find_type: Callable[[str], type[Archived]]):
        self._archive = archive
        self._find_type = find_type
        self._unread = set(archive.namelist())

    def decode(self, value: Any, depth: int) -> Any:
        if depth > MOST_DEPTH:
            raise ValueError("it is nested too deeply")
        match value:
            case list():
                return [self.decode(item, depth + 1) for item in value]
            case {"type": str(tag), "fields": fields}:
                return self._find_type(tag)._restore(self.decode({"dict": fields}, depth + 1))
            case {"dict": dict(items)}:
                return {key: self.decode(item, depth + 1) for key, item in items.items()}
            case {"array": str(name)}:
                return self._array(name)
            case {"float": str(spelling)}:
                return float(spelling)
            case dict():
                raise ValueError("its manifest has an unknown entry")
        return value

    def _array(self, name: str) -> np.ndarray:
        self._unread.remove(name)  # One member named many times would multiply the memory.
        with self._archive.open(name) as file:
            np.lib.format.read_magic(file)
            shape, _, kind = np.lib.format.read_array_header_1_0(file)
            size = math.prod(shape) * kind.itemsize
            if (
                kind.kind not in "biuf"
                or size != self._archive.getinfo(name).file_size - file.tell()
            ):
                raise ValueError("an array does not match its header")
            file.seek(0)
            return np.lib.format.read_array(file, allow_pickle=False)
