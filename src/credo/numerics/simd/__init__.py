"""SIMD vectors of 16 numbers, as a Numba type with its own elementary functions."""
