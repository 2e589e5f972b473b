"""The probability of a box under a multivariate normal or Student-t."""
