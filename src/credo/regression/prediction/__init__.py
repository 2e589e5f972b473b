"""Linear predictors, expected outcomes and their bounds, for the rows of a table."""
