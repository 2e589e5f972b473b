"""How well models predict: cross-validation, held-out scores and the evidence."""
