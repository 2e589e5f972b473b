"""Tables of probabilities over named discrete variables."""
