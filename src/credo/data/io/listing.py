"""The files that a path, a folder or a pattern stands for."""

import glob
import os
import re
from pathlib import Path

from credo.errors import DataError, suggestion
from credo.files import PathLike, protect
from credo.numerics.threads import require_polars_threads

_TABLE = re.compile(
    r"\.(csv|tsv|tab|jsonl|ndjson|parquet|parq|pq|xlsx|part)(\.gz)?$", re.IGNORECASE
)
_VERSIONED = {
    "_delta_log": "a Delta Lake",
    "metadata/*.metadata.json": "an Iceberg",
    ".hoodie": "a Hudi",
}


def list_files(given: PathLike) -> list[Path]:
    """The files in their natural order, in which part-2 comes before part-10."""
    require_polars_threads()
    protect(files := _matches(given))
    if files != [Path(given)]:
        _refuse_versioned(files)
    return files


def _refuse_versioned(files: list[Path]) -> None:
    for folder in {
        folder for parent in {f.parent for f in files} for folder in (parent, *parent.parents)
    }:
        for pattern, kind in _VERSIONED.items():
            if any(folder.glob(pattern)):
                raise DataError(
                    f'"{folder}" is {kind} table, whose folder also keeps the files of deleted and '
                    "earlier rows. Export its current rows as Parquet, or in Python pass a frame, "
                    "such as that of polars.scan_delta or scan_iceberg."
                )


def _matches(given: PathLike) -> list[Path]:
    path = Path(os.path.expanduser(given))  # noqa: PTH111 (that of Path fails on "~name")
    try:
        folder, present = path.is_dir(), str(path) == "-" or path.exists()
    except OSError as error:
        raise DataError(f'"{str(path)[:80]}" cannot be opened: {error.strerror}.') from None
    if folder and str(given):
        found = [each for each in path.rglob("*") if _TABLE.search(each.name)]
        found = [each for each in found if not any(map(_is_aside, each.relative_to(path).parts))]
    elif present and not folder:
        return [path]
    elif re.search(r"[*?[]", str(path)):
        found = [Path(each) for each in glob.glob(str(path), recursive=True)]  # noqa: PTH207
        found = [each for each in found if not _is_aside(each.name)]
    else:
        beside = [each.name for each in path.parent.glob("*")] if path.parent.is_dir() else []
        hint = suggestion(path.name, beside)
        hint = hint if hint.startswith("Did") else "Check its name and its folder."
        raise DataError(f'There is no file "{given}". {hint}')
    if files := sorted(filter(Path.is_file, found), key=_natural):
        return files
    raise DataError(f'"{given}" holds or matches no CSV, TSV, Parquet, xlsx or JSON Lines file.')


def partition_keys(files: list[Path]) -> list[dict[str, str | None]]:
    """The columns that each file has only in its folders' names, such as year=2024.

    A folder that all the files are in says nothing about their rows. Polars would read the key
    01 as 1, unless it were told every key beforehand.
    """
    from urllib.parse import unquote

    pairs = [[part.split("=", 1) for part in file.parent.parts if "=" in part] for file in files]
    shared = [pair for pair in pairs[0] if all(pair in each for each in pairs)]
    pairs = [[pair for pair in each if pair not in shared] for each in pairs]
    return [
        {
            key: None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            for key, value in each
        }
        for each in pairs
    ]


def _is_aside(name: str) -> bool:
    """Hidden files, and the markers and locks that Spark and Excel leave."""
    return name.startswith((".", "_", "~$"))


def _natural(path: Path) -> list[tuple[str, int]]:
    pieces = re.findall(r"([^0-9]*)([0-9]*)", str(path))
    return [(text, int(digits or -1)) for text, digits in pieces] + [(str(path), 0)]
