"""From a table's rows to the design matrix."""
