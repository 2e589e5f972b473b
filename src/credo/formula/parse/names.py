"""Read a formula against the names of a table's columns."""

from collections.abc import Iterable, Sequence

from credo.data.columns import find_name
from credo.errors import FormulaError, ParameterError, quoted, suggestion
from credo.formula.parse.derived import CONSTANTS
from credo.formula.parse.expansion import expand
from credo.formula.parse.syntax import backticked, equations, name_node
from credo.formula.parse.terms import Formula, columns_of


def read_formula(
    text: str,
    names: tuple[str, ...],
    reserved: tuple[str, ...],
    force_intercept: bool,
    parameters: tuple[str, ...],
) -> Formula:
    """The formula, all of whose columns are among ``names``. "." leaves out the ``reserved``."""
    if not isinstance(text, str):
        raise FormulaError(
            f'The formula must be text such as "y ~ a + b", not a {type(text).__name__}. '
            "It comes before the data."
        )
    for name in reserved:
        if not isinstance(name, str):
            raise ParameterError(
                f"Give weights, trials and standard errors as the name of a column, not as a "
                f"{type(name).__name__}."
            )
    try:
        constants = tuple(name for name in CONSTANTS if find_name(name, names) is None)
        written = [name for name in written_columns(text) if name not in constants]
        # A heading in another letter case goes by the name that the user typed.
        typed = {find_name(name, names): name for name in (*written, *reserved)}
        spelled = (typed.get(name, name) for name in names)
        available = tuple(name for name in spelled if name not in reserved)
        formula = expand(text, available, force_intercept, parameters, constants)
        _require(written, names)
    except FormulaError as error:
        odd = [name for name in names if _lacks_backticks(name, text)]
        if not odd:
            raise
        column = max(odd, key=len)
        raise FormulaError(
            f"{error}\nIf you mean the column {quoted([column])}, write {backticked(column)[:70]}."
        ) from None
    _require(reserved, names)
    return formula


def written_columns(text: str) -> list[str]:
    """The columns that a formula names itself, and not through "."."""
    parsed = equations(text)
    return columns_of([parsed[0].left, *(right for _, right in parsed)])


def subtracted(columns: Sequence[str]) -> str:
    """What takes the first of some columns out of ".", for a message."""
    return " ".join(f"- {name_node(name).text[:70]}" for name in columns[:12])


def _require(columns: Iterable[str], names: tuple[str, ...]) -> None:
    for column in columns:
        if find_name(column, names) is None:
            raise FormulaError(
                f"There is no column {quoted([column])}. {suggestion(column, names)}"
            )


def _lacks_backticks(name: str, text: str) -> bool:
    """Whether an odd name stands in the text as whole words, and never in backticks."""
    if not name.strip() or name_node(name).text == name or backticked(name) in text:
        return False
    before, found, after = text.partition(name)
    return bool(found) and not (before[-1:].isalnum() or after[:1].isalnum())
