"""Roots, and the search for a mode."""
