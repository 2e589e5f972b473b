"""Cholesky factors of dense, batched and block-arrow matrices."""
