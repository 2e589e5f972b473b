"""Dask data frames, with a chunk for each partition."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask
import dask.dataframe

from credo.data.chunks.base import Chunks
from credo.data.chunks.cluster import chunks_of_partitions, current_client, fetched, tasks_of
from credo.data.chunks.scanning import Scanned
from credo.data.chunks.stacking import require_same_names
from credo.data.frames import PandasFrame
from credo.data.places import Places
from credo.data.table import Table
from credo.errors import DataError, quoted


class DaskFrame(Scanned):
    """Its answers are Dask frames with the same partitions and index."""

    def __init__(self, frame: Any) -> None:
        self._frame, names = frame, PandasFrame(frame._meta).names  # Dask documents ``_meta``.
        unknown = _unknown_levels(frame)
        texts = [str(k) for k, own in frame.dtypes.items() if k in unknown or _kind(own) == "text"]
        super().__init__(partial(_read, frame), names, texts, current_client() is not None)

    @property
    def kind(self) -> str:
        return "pandas"

    def answer(self, work: Callable[[Table], Any]) -> Any:
        partitions, make = _partitions(self._frame, self.names, self._judge())
        answers = tasks_of([(each, k) for k, each in enumerate(partitions)], (make, work))
        empty = fetched(answers[0].iloc[:0].compute, 0)
        divisions = self._frame.divisions if len(answers) == self._frame.npartitions else None
        with dask.config.set({"dataframe.convert-string": False}):
            return dask.dataframe.from_delayed(answers, empty, divisions, verify_meta=False)


def _read(frame: Any, names: Sequence[str], prepare: Callable[[Table], Table]) -> Chunks[Table]:
    return chunks_of_partitions(*_partitions(frame, names, prepare), names)


def _partitions(
    frame: Any, names: Sequence[str], prepare: Callable[[Table], Table]
) -> tuple[list[Any], Callable[[Any, int], Table]]:
    """The delayed partitions of some columns, and what makes a table of one and its number."""
    if len(keys := [key for key in frame.columns if str(key) in names]) < len(frame.columns):
        frame = frame[keys]
    # Tuning would join partitions, so that their numbers and rows depended on the columns in use.
    with dask.config.set({"optimization.tune.active": False}):
        partitions = frame.to_delayed()
    return partitions, partial(_table, frame._meta, _unknown_levels(frame), prepare)


def _unknown_levels(frame: Any) -> list[Any]:
    categories = (key for key, dtype in frame.dtypes.items() if dtype.name == "category")
    return [key for key in categories if not frame[key].cat.known]


def _kind(dtype: Any) -> str:
    if dtype.name == "category":
        return "category"
    return {"i": "number", "u": "number", "f": "number", "O": "text", "U": "text"}.get(
        dtype.kind, dtype.name.partition("[")[0].replace("boolean", "bool")
    )


def _table(
    empty: Any, unknown: list[Any], prepare: Callable[[Table], Table], frame: Any, number: int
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
    return prepare(Table(PandasFrame(frame), Places().within(source)))
