"""Tables: users' frames and files, read into columns and chunks."""
