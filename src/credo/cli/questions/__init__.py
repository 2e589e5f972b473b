"""A file for each command that questions a saved regression."""
