"""Conjugate pairs: a likelihood with the prior that gives it a closed-form posterior."""
