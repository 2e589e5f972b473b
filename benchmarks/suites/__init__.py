"""A file per suite. Its ``run()`` yields rows."""
