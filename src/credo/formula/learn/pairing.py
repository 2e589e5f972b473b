"""The old place of ``as_scores``, until its users have switched."""

from credo.statistics.same_rows import as_scores

__all__ = ["as_scores"]
