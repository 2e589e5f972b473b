"""Weighted rows, and summaries of them that merge."""
