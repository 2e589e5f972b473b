"""Moved to ``credo.statistics``."""

from credo.statistics.batch import Batch as Rows
from credo.statistics.dataset import Observations

__all__ = ["Observations", "Rows"]
