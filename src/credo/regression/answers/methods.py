"""The methods of a fit that answer questions about it."""


class Answers:
    """A base of ``Regression``. Each method imports its work when it is first called."""
