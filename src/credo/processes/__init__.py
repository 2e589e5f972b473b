"""Gaussian and Student-t processes: distributions over functions."""

from credo.processes import covariances

__all__ = ["covariances"]
