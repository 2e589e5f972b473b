"""Read the calls of ``s``."""

import math
from typing import NamedTuple

from credo.errors import FormulaError, LimitError, quoted
from credo.formula.parse.arithmetic import check_arithmetic, check_fixed, constant_value
from credo.formula.parse.syntax import Expression

LARGEST_K = 1000


class SmoothTerm(NamedTuple):
    """A curve, or a surface of two ``arguments``, for each level of ``by``, a call of C.

    ``size`` is the k that was written, if any, and ``period`` is 0 unless it is a cycle.
    """

    label: str
    arguments: tuple[Expression, ...]
    by: Expression | None
    size: int | None
    period: float

    @property
    def lines(self) -> tuple[Expression, ...]:
        """The arguments in which a straight line costs no penalty."""
        return () if self.period else self.arguments

    @property
    def plain_terms(self) -> list[tuple[Expression, ...]]:
        """Its unpenalised part, as ordinary terms."""
        terms: list[tuple[Expression, ...]] = [(line,) for line in self.lines]
        return terms + [(*term, self.by) for term in [(), *terms] if self.by]


def smooth_of(call: Expression) -> SmoothTerm:
    """The meaning of a call of ``s``."""
    arguments = tuple(part for part in call.parts if part.kind != "keyword")
    options = {part.word: part.parts[0] for part in call.parts if part.kind == "keyword"}
    by, shown = options.get("by"), quoted([call.text])
    if (
        not 1 <= len({argument.text for argument in arguments}) == len(arguments) <= 2
        or len(arguments) + len(options.keys() & {"k", "by", "period"}) != len(call.parts)
        or any(argument.kind == "number" for argument in arguments)
        or (by and by.kind != "name")
        or ("period" in options and len(arguments) > 1)
    ):
        raise FormulaError(
            f"{shown} is not a smooth. Write s(x), s(x, k=40), s(x, by=g), s(x, z) or "
            "s(month, period=12)."
        )
    for argument in arguments:
        check_arithmetic(argument)
    size, period = (_positive(call, options.get(name), name) for name in ("k", "period"))
    if size and (size < (least := 2 + len(arguments)) or not size.is_integer()):
        raise FormulaError(f"k in {shown} must be a whole number of at least {least}.")
    if size > LARGEST_K:
        raise LimitError(f"{shown} is too large: k is {LARGEST_K:,} at most.")
    texts = [argument.text for argument in arguments]
    texts += [f"period={options['period'].text}"] if period else []
    factor = by and Expression("call", f"C({by.text})", "C", (by,))
    return SmoothTerm(f"s({', '.join(texts)})", arguments, factor, int(size) or None, period)


def _positive(call: Expression, node: Expression | None, name: str) -> float:
    """The value of an option, or 0 if it is left out."""
    if node is None:
        return 0.0
    if not any(part.kind in ("name", "text") for part in node.walk()):
        check_fixed(node, call, constant=True)
        if 0 < (value := float(constant_value(node))) < math.inf:
            return value
    raise FormulaError(
        f"{name} in {quoted([call.text])} must be a positive number. Dates count in days."
    )
