"""Automatic differentiation: trace a function once, and run its graph in NumPy or compiled."""
