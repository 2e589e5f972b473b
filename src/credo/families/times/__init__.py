"""Families for times to events, and for other positive outcomes on a log scale."""
