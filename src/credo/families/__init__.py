"""Regression families: the outcome's distribution, given its parameters."""
