"""Refuse an unknown keyword, or a call of the wrong shape, as any other bad input is refused."""

from collections.abc import Callable, Iterable
from functools import wraps
from types import FunctionType
from typing import Any, ParamSpec, TypeVar

from credo.errors import ParameterError, quoted, suggestion

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Listed = TypeVar("Listed")

_TAKES_ANY_KEYWORD = 0x08  # inspect.CO_VARKEYWORDS, without the time that its import takes.


def strict(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Make arguments that do not fit a ``ParameterError``. Nothing is read until a call fails."""

    @wraps(function)
    def checked(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        try:
            return function(*arguments, **keywords)
        except TypeError as error:
            if error.__traceback__ is None or error.__traceback__.tb_next is not None:
                raise  # The call began, so the fault lies inside it.
            raise ParameterError(_complaint(function, keywords, error)) from None

    return checked


def _complaint(function: Callable[..., Any], keywords: Iterable[str], error: TypeError) -> str:
    code, name = function.__code__, function.__qualname__.removesuffix(".__init__")
    by_place = [own for own in code.co_varnames[: code.co_argcount] if own not in ("self", "cls")]
    by_name = code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
    known = [*by_place, *by_name]
    for keyword in keywords:
        if keyword not in known:
            return f"{name} has no keyword {quoted([keyword])}. {suggestion(keyword, known)}"
    fault = str(error).partition("() ")[2]
    fault = "too many values have no keyword" if fault.startswith("takes") else fault
    usage = ", ".join([*by_place, *(f"{own}=" for own in by_name)])
    return f"{name}: {fault}. It takes ({usage})."


def require_names(**roles: object) -> None:
    """Refuse anything but a column's name, or None, in each of these roles."""
    for role, name in roles.items():
        if not isinstance(name, str | None):
            raise ParameterError(
                f"With a table, {role}= takes the name of one column. Add the values to the table."
            )


def ordered(role: str, values: Listed) -> Listed:
    """Refuse a set where the order of the ``values`` has a meaning."""
    if isinstance(values, set | frozenset) and len(values) > 1:
        raise ParameterError(f"The order of {role} matters, and a set has none. Give a list.")
    return values


class Strict:
    """A base whose subclasses' constructors and public methods are all ``strict``."""

    __slots__ = ()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name, member in list(vars(cls).items()):
            bound = isinstance(member, classmethod)
            function = member.__func__ if bound else member
            if (
                (name == "__init__" or not name.startswith("_"))
                and isinstance(function, FunctionType)
                and not function.__code__.co_flags & _TAKES_ANY_KEYWORD
            ):
                setattr(cls, name, classmethod(strict(function)) if bound else strict(function))
