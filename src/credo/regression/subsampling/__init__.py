"""Posteriors for rows that are too many to pass over at each step of a chain."""
