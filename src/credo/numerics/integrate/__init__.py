"""Quadrature and cubature, each with a check of its own error."""
