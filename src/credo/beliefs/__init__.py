"""Exact learning from streams, and decisions from it."""
