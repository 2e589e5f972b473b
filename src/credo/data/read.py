"""Read a table from a file."""

import sys
from typing import Any

from credo.data.table import Table
from credo.files import PathLike


def read_table(path: PathLike, **options: Any) -> Table:
    """Read a table."""
    import polars as pl

    if str(path).endswith(".parquet"):
        return Table(pl.read_parquet(str(path)))
    source = sys.stdin.buffer.read() if path == "-" else str(path)
    return Table(pl.read_csv(source, null_values=["NA"], infer_schema_length=None))
