"""Answers about times to events: curves, their plot against the data, and concordance."""
