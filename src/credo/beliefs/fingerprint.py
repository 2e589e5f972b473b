"""Moved to ``credo.statistics``."""

from credo.statistics.same_rows import Fingerprint

__all__ = ["Fingerprint"]
