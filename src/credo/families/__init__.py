"""A file per regression family: one row's log density and derivatives, and its outcomes."""
