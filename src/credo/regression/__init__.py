"""Regression: a formula, a likelihood and priors, joined into a target for the engine."""
