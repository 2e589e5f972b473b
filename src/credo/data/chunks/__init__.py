"""Tables that are mapped and reduced a chunk at a time."""
