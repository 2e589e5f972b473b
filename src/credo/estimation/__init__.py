"""Standard errors, intervals, tests and posteriors for a distribution's parameters."""
