"""Credo in other libraries' terms. Each module needs the extra of its name."""
