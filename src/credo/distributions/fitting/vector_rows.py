"""Moved to ``credo.statistics``."""

from typing import TYPE_CHECKING, Any

from credo.statistics.batch import Batch
from credo.statistics.dataset import Vectors
from credo.statistics.reading import Columns, checked_weights, is_table, repeated, whole_weights

if TYPE_CHECKING:
    Block = Any
else:
    Block = Batch

__all__ = [
    "Block",
    "Vectors",
    "checked_weights",
    "is_table",
    "repeated",
    "table_blocks",
    "whole_weights",
]


def table_blocks(cells: Any, weights: None, table: Any) -> list[Batch]:
    return Columns((), cells=cells, gaps=True).read(table).blocks()
