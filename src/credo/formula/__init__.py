"""The formula language, learned once from a table into a ``Design``."""
