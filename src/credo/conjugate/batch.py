"""Moved to ``credo.statistics``."""

from credo.statistics.batch import Batch, in_blocks

__all__ = ["Batch", "in_blocks"]
