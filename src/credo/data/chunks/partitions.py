"""Dask data frames, with a chunk for each partition."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import dask

from credo.data.chunks.base import Chunks
from credo.data.chunks.cluster import (
    Sealed,
    chunks_of_partitions,
    current_client,
    fetched,
    run_steps,
)
from credo.data.chunks.scanning import Scanned
from credo.data.frames import Frame, Origin, frame_of, require_same_names
from credo.data.table import Table
from credo.errors import DataError, quoted

if TYPE_CHECKING:
    import dask.dataframe as dd
    import numpy as np
    import pandas as pd


class DaskChunks(Scanned):
    """Its answers are Dask frames with the same partitions and index."""

    def __init__(self, frame: "dd.DataFrame") -> None:
        self._frame, names = frame, frame_of(frame._meta).names  # Dask documents ``_meta``.
        unknown = _unknown_levels(frame)
        texts = [str(k) for k, own in frame.dtypes.items() if k in unknown or _kind(own) == "text"]
        super().__init__(partial(_read, frame), names, texts, current_client() is not None)

    @property
    def kind(self) -> str:
        return "pandas"

    def answer(self, work: Callable[[Table], object]) -> "dd.DataFrame":
        frame, make = _narrowed(self._frame, self.names, self._judge())
        answer = partial(_answer, Sealed((make, work)))
        first = dask.delayed(answer)(frame.partitions[0].to_delayed()[0], {"number": 0})
        # Only then does Dask know that the rows line up. Else it joins on labels, which may repeat.
        return frame.map_partitions(answer, meta=fetched(first.iloc[:0].compute, 0))


def _answer(steps: Sealed, partition: "pd.DataFrame", partition_info: dict[str, int]) -> object:
    return run_steps(steps, partition, partition_info["number"])


def _read(
    frame: "dd.DataFrame", names: Sequence[str], prepare: Callable[[Table], Table]
) -> Chunks[Table]:
    frame, make = _narrowed(frame, names, prepare)
    # Tuning would join partitions, so that their numbers and rows depended on the columns in use.
    with dask.config.set({"optimization.tune.active": False}):
        return chunks_of_partitions(frame.to_delayed(), make, names)


def _narrowed(
    frame: "dd.DataFrame", names: Sequence[str], prepare: Callable[[Table], Table]
) -> tuple["dd.DataFrame", Callable[["pd.DataFrame", int], Table]]:
    """Some columns of the frame, and what makes a table of a partition and its number."""
    if len(keys := [key for key in frame.columns if str(key) in names]) < len(frame.columns):
        frame = frame[keys]
    return frame, partial(_table, frame._meta, _unknown_levels(frame), prepare)


def _unknown_levels(frame: "dd.DataFrame") -> list[Hashable]:
    categories = (key for key, dtype in frame.dtypes.items() if dtype.name == "category")
    return [key for key in categories if not frame[key].cat.known]


def _kind(dtype: "pd.api.extensions.ExtensionDtype | np.dtype") -> str:
    if dtype.name == "category":
        return "category"
    return {"i": "number", "u": "number", "f": "number", "O": "text", "U": "text"}.get(
        dtype.kind, dtype.name.partition("[")[0].replace("boolean", "bool")
    )


def _table(
    empty: "pd.DataFrame",
    unknown: list[Hashable],
    prepare: Callable[[Table], Table],
    frame: "pd.DataFrame",
    number: int,
) -> Table:
    source = f"partition {number}"
    require_same_names(list(empty.columns), "the Dask frame", list(frame.columns), source)
    for key, expected in empty.dtypes.items():
        found = frame[key].dtype
        if _kind(found) != _kind(expected) and frame[key].notna().any():
            raise DataError(
                f"{quoted([key])} is of type {expected} in the Dask frame, but {found} in "
                f"{source}. Give every partition the same types."
            )
    # Such a partition has only its own levels, in its own order, so they declare nothing.
    frame = frame.astype(dict.fromkeys(unknown, object)) if unknown else frame
    return prepare(Table(Frame(frame, list(frame), len(frame), Origin(source=source))))
