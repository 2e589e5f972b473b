"""Tables, on a one-way path: bytes, text and cells in io, typed columns in parsing, then chunks."""
