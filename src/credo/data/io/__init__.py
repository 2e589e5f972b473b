"""Files, read into cells and written from frames."""
