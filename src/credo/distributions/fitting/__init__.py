"""Maximum likelihood that needs a search, and the choice of a family."""
