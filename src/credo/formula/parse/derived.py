"""Find the derived columns: parts of a formula that act as one more column of the table.

They are the calendar's functions, ``lump``, ``C`` of arithmetic, and comparisons with text. Each
is replaced by a name that is its own spelling, so the rest of the formula sees only columns.
"""

import math
from collections.abc import Iterable, Mapping

from credo.errors import FormulaError, quoted
from credo.formula.parse.arithmetic import (
    CALENDAR,
    COMPARISONS,
    bare,
    check_fixed,
    literal,
    only_argument,
)
from credo.formula.parse.syntax import Expression

CONSTANTS = {"pi": math.pi}


def with_derived(
    node: Expression, constants: tuple[str, ...], derived: dict[str, Expression]
) -> Expression:
    """The tree with numbers for ``constants``, and names for what this adds to ``derived``."""
    if node.kind == "name" and node.word in constants:
        return Expression("number", node.text, repr(CONSTANTS[node.word]))
    if not node.parts or (node.kind, node.word) == ("keyword", "ref"):
        return node
    node = node._replace(parts=tuple(with_derived(part, constants, derived) for part in node.parts))
    first = node.parts[0]
    if node.calls("C") and first.kind not in ("name", "keyword"):
        check_fixed(first, node)
        return node._replace(parts=(named(first, derived), *node.parts[1:]))
    if node.calls(*CALENDAR):
        _require(only_argument(node).kind == "name", node, f"{node.word}(date)")
    elif node.calls("lump"):
        count = literal(node.parts[-1]) if len(node.parts) == 2 else None
        _require(first.kind == "name" and count and count.is_integer(), node, "lump(g, 20)")
    elif compares_text(node):
        _require(any(bare(part).kind == "name" for part in node.parts), node, "I(plan == 'pro')")
    else:
        return node
    return named(node, derived)


def named(node: Expression, derived: dict[str, Expression]) -> Expression:
    """Add a derived column, and give the name that stands for it."""
    derived[node.text] = node
    return Expression("name", node.text, node.text)


def compares_text(node: Expression) -> bool:
    """Whether it is a comparison with text in quotes."""
    return node.joins(*COMPARISONS) and any(part.kind == "text" for part in node.parts)


def compared(node: Expression) -> tuple[str, str]:
    """The column and the text of such a comparison."""
    column, text = sorted(map(bare, node.parts), key=lambda part: part.kind == "text")
    return column.word, text.word


def sources(names: Iterable[str], derived: Mapping[str, Expression]) -> list[str]:
    """The table's own columns that some columns, derived or not, come from."""
    found = []
    for name in names:
        if name in derived:
            found += sources((n.word for n in derived[name].walk() if n.kind == "name"), derived)
        else:
            found.append(name)
    return list(dict.fromkeys(found))


def _require(sound: object, node: Expression, example: str) -> None:
    if not sound:
        raise FormulaError(
            f"{quoted([node.text])} cannot be read. Write it with a plain column, as in {example}."
        )
