"""Fill a table's missing cells."""
