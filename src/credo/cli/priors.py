"""Read priors that are typed as text, without evaluating them."""

import ast
import re
from typing import Any

import credo
from credo.errors import ParameterError, quoted, suggestion
from credo.regression.penalised.shrinkage import SlopePrior

_ENTRY = re.compile(r"(.+?)\s*[=~]\s*((?:credo\.)?\w+\s*\([^()]*\)|[^=~()]+)", re.DOTALL)
_LONGEST = 1000


def read_priors(entries: list[str]) -> dict[str, Any]:
    """Turn entries such as ``x=Normal(0, 2)`` and ``df=4`` into a ``priors`` argument.

    >>> read_priors(["coef = Normal(0, 2)", "shape~Gamma(2, rate=0.5)", "df=4"])
    {'coef': Normal(mean=0, sd=2), 'shape': Gamma(shape=2, rate=0.5), 'df': 4.0}
    """
    priors = {}
    for entry in entries:
        found = _ENTRY.fullmatch(entry.strip()) if len(entry) <= _LONGEST else None
        try:
            if found is None:
                raise ValueError("it needs a name and a prior")
            priors[found[1]] = _distribution(found[2]) if "(" in found[2] else float(found[2])
        except (SyntaxError, TypeError, ValueError) as error:
            if isinstance(error, ParameterError):
                raise
            raise ParameterError(
                f"Cannot read the prior {quoted([entry])}. Write it like 'x=Normal(0, 2)', "
                "'shape=Gamma(2, rate=0.5)' or 'df=4'."
            ) from error
    return priors


def _distribution(text: str) -> "credo.Distribution | SlopePrior":
    call = ast.parse(text.removeprefix("credo."), mode="eval").body
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
        raise ValueError("it is not a distribution")
    names = {name.casefold(): name for name in dir(credo) if name[0].isupper()}
    kind = getattr(credo, names.get(call.func.id.casefold(), ""), None)
    if not (isinstance(kind, type) and issubclass(kind, credo.Distribution | SlopePrior)):
        hint = suggestion(call.func.id, ["Normal", "StudentT", "HalfNormal", "Gamma", "Flat"])
        raise ParameterError(f"There is no distribution {quoted([call.func.id])}. {hint}")
    keywords = {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
    return kind(*map(ast.literal_eval, call.args), **keywords)
