"""Probability distributions, one to a file, and what they share."""
