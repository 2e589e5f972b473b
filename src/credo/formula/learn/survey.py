"""The old name of ``RowCounts``, until its users have switched."""

from credo.formula.learn.counts import RowCounts as Counts

__all__ = ["Counts"]
