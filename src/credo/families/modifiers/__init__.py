"""Censoring, truncation and extra zeros: each makes a family from a family."""
