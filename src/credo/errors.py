"""The errors that Credo raises, and the wording that they share."""

from collections.abc import Iterable


class CredoError(ValueError):
    """Bad input. The message names the place, the rule, the value and the way out."""


class ParameterError(CredoError):
    """An argument or a distribution's parameter is not allowed."""


class DataError(CredoError):
    """A table or a value in it cannot be read, or does not suit the model."""


class FormulaError(CredoError):
    """A formula cannot be parsed, or does not suit the table."""


class FitError(CredoError):
    """The estimate that was asked for does not exist, or was not found."""


class LimitError(CredoError):
    """Input is past a stated limit of size or nesting."""


class ArchiveError(CredoError):
    """A saved file cannot be written or read."""


def quoted(values: Iterable[object], most: int = 8) -> str:
    """List values for a message.

    >>> quoted(["a", "b", "c"], most=2)
    '"a", "b" and 1 more'
    """
    values = list(values)
    shown = [f'"{str(value)[:60]}"' for value in values[:most]]
    if len(values) > most:
        shown.append(f"{len(values) - most:,} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def suggestion(word: object, choices: Iterable[object]) -> str:
    """A sentence that offers the choice nearest to ``word``, or else lists the choices.

    >>> suggestion("Arsnic", ["arsenic", "distance"])
    'Did you mean "arsenic"?'
    """
    from difflib import get_close_matches

    choices = list(choices)
    folded = {str(choice).casefold(): choice for choice in choices}
    if nearest := get_close_matches(str(word).casefold()[:200], folded, n=1):
        return f"Did you mean {quoted([folded[nearest[0]]])}?"
    return f"The choices are {quoted(choices, most=12)}." if choices else "There are none."


def require_choice(what: str, value: object, choices: Iterable[str]) -> None:
    """Refuse a ``value`` that is not among the ``choices``."""
    choices = list(choices)
    if not isinstance(value, str) or value not in choices:
        raise ParameterError(f"There is no {what} {quoted([value])}. {suggestion(value, choices)}")
