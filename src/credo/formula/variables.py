"""The table's columns that a design's predictors use, as questions about the model see them."""

from typing import Literal, NamedTuple

from credo.formula.encode.derived import OTHER
from credo.formula.learn.learning import LearnedState
from credo.formula.parse.derived import compared, compares_text, sources
from credo.formula.parse.terms import Formula, columns_of


class Variable(NamedTuple):
    """A column that a right side uses. Its kind is "group" if it only defines groups."""

    name: str
    kind: Literal["number", "factor", "group"]
    levels: tuple[str, ...]
    dated: bool


def variables_of(formula: Formula, learned: LearnedState) -> dict[str, Variable]:
    """The variables by name. A column that is lumped, or compared with text, has those levels."""
    levels, grouped = dict(learned.levels), dict(learned.group_levels)
    texts: dict[str, list[str]] = {}
    for name, node in formula.derived.items():
        if node.calls("lump"):
            for held in (levels, grouped):
                if name in held:
                    held.setdefault(node.parts[0].word, held[name])
        elif compares_text(node):
            column, text = compared(node)
            texts.setdefault(column, [OTHER]).append(text)
    for column, own in texts.items():
        if learned.kinds.get(column) == "text":
            levels.setdefault(column, tuple(dict.fromkeys(own)))

    varying = (part for group in formula.groups for term in group.terms for part in term)
    variables, in_terms = {}, set(formula.sources([*formula.fixed_parts, *varying]))
    grouped = {group.time.word: () for group in formula.groups if group.time} | grouped
    for name in sources([*columns_of(formula.parts), *formula.grouping_columns], formula.derived):
        dated = learned.kinds.get(name) == "dates"
        if name in grouped and name not in in_terms:
            variables[name] = Variable(name, "group", grouped[name], dated and not grouped[name])
        else:
            own_levels = levels.get(name, ())
            variables[name] = Variable(
                name, "factor" if own_levels else "number", own_levels, dated
            )
    return variables
