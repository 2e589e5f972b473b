"""Moved to ``credo.statistics``."""

from credo.statistics.vector_moments import VectorMoments as Scatter

__all__ = ["Scatter"]
