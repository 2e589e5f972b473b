"""Add rows to a fit."""
