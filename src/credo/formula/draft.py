"""A formula that has yet to see its rows."""

from credo.formula.design import Draft

__all__ = ["Draft"]
