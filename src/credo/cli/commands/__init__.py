"""A file per command, named after it, whose function ``command`` Typer reads.

``credo --help`` imports them all, so they import NumPy and the library inside that function.
"""
