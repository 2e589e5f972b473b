"""Write a table to a file."""

import sys
from typing import Any

from credo.files import PathLike, replacing


def write_table(frame: Any, path: PathLike | None) -> None:
    """Write a frame in the format that the suffix names, or as CSV to standard output."""
    if path is None:
        sys.stdout.write(frame.write_csv())
        return
    with replacing(path) as temporary:
        (frame.write_parquet if str(path).endswith(".parquet") else frame.write_csv)(temporary)
