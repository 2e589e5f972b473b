"""A formula's meaning: its outcome, and each predictor's terms, offsets and random effects."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

from credo.formula.parse.arithmetic import monomials
from credo.formula.parse.derived import sources
from credo.formula.parse.response import LeftSide
from credo.formula.parse.smooths import SmoothTerm
from credo.formula.parse.syntax import Expression

MAIN = ""
"""The name of the outcome's own linear predictor."""


Product: TypeAlias = tuple[Expression, ...]
"""The parts that one term multiplies."""


class RandomTerm(NamedTuple):
    """Random effects: ``terms`` that vary over the combinations of ``columns``.

    With a ``time``, each combination is a series, which has a correlated effect at each time.
    """

    columns: tuple[str, ...]
    terms: tuple[Product, ...]
    intercept: bool
    correlated: bool
    time: Expression | None = None


class RightSide(NamedTuple):
    """One linear predictor as it was written. Its terms come in order of degree.

    They include the straight lines of the ``smooths``. Only those use the ``smoothed`` variates.
    """

    terms: tuple[Product, ...]
    intercept: bool
    offsets: tuple[Expression, ...]
    groups: tuple[RandomTerm, ...]
    smooths: tuple[SmoothTerm, ...]
    smoothed: frozenset[str]

    @property
    def every_term(self) -> list[Product]:
        """The terms of the fixed effects and of the random effects, and the smooths' arguments."""
        varying = (term for group in self.groups for term in group.terms)
        return [*self.terms, *varying, *(smooth.arguments for smooth in self.smooths)]


@dataclass(frozen=True, eq=False)
class Formula:
    """A formula's meaning, as far as it is known without the data.

    ``sides`` has the outcome's right side under ``MAIN``, then each parameter's under its name.
    ``dotted`` lists the columns that "." stood for, and ``parameters`` the names that the family
    keeps for itself. ``constants`` are the names, such as pi, that are not columns.
    """

    text: str
    response: LeftSide
    sides: dict[str, RightSide]
    references: dict[str, str]
    dotted: tuple[str, ...]
    parameters: tuple[str, ...]
    constants: tuple[str, ...]
    derived: dict[str, Expression]

    @property
    def outcome(self) -> Expression:
        return self.response.value

    def sources(self, nodes: Iterable[Expression]) -> list[str]:
        """The table's own columns that expressions read."""
        return sources(columns_of(nodes), self.derived)

    @cached_property
    def terms(self) -> list[Product]:
        """The terms outside groups, of every side."""
        return [term for side in self.sides.values() for term in side.terms]

    @cached_property
    def offsets(self) -> list[Expression]:
        """The offsets of every side."""
        return [offset for side in self.sides.values() for offset in side.offsets]

    @cached_property
    def groups(self) -> list[RandomTerm]:
        """The group terms of every side."""
        return [group for side in self.sides.values() for group in side.groups]

    @cached_property
    def smooths(self) -> list[SmoothTerm]:
        """The smooths of every side."""
        return [smooth for side in self.sides.values() for smooth in side.smooths]

    @cached_property
    def fixed_parts(self) -> list[Expression]:
        """The distinct parts of the terms outside groups, and the offsets."""
        terms = [*self.terms, *(smooth.arguments for smooth in self.smooths)]
        return distinct([*(part for term in terms for part in term), *self.offsets])

    @cached_property
    def parts(self) -> list[Expression]:
        """The distinct parts of all terms, and the offsets."""
        varying = [part for group in self.groups for term in group.terms for part in term]
        return distinct([*self.fixed_parts, *varying, *(g.time for g in self.groups if g.time)])

    @cached_property
    def grouping_columns(self) -> list[str]:
        """The columns that define groups."""
        return list(dict.fromkeys(column for group in self.groups for column in group.columns))

    @cached_property
    def predictor_columns(self) -> list[str]:
        """The columns that the right sides read."""
        return list(dict.fromkeys([*columns_of(self.parts), *self.grouping_columns]))

    @property
    def outcome_name(self) -> str:
        """The outcome's column, or its expression."""
        outcome = self.outcome.parts[0] if self.outcome.calls("C") else self.outcome
        return outcome.word if outcome.kind == "name" else outcome.text

    @cached_property
    def variates(self) -> list[Expression]:
        """What terms are products of. A bare name among them may turn out to be a factor."""
        return variates_of(self.parts)


def variates_of(parts: Iterable[Expression]) -> list[Expression]:
    """The distinct things that these parts are products of."""
    return distinct(
        variate
        for part in parts
        if not part.calls("C", "offset")
        for monomial in monomials(part)
        for variate, _ in monomial.powers
    )


def distinct(nodes: Iterable[Expression]) -> list[Expression]:
    """The nodes, each spelling once."""
    return list({node.text: node for node in nodes}.values())


def columns_of(nodes: Iterable[Expression]) -> list[str]:
    """The distinct columns that expressions read."""
    return list(dict.fromkeys(n.word for node in nodes for n in node.walk() if n.kind == "name"))
