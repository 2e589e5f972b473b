"""Distributions of categories, vectors and matrices."""
