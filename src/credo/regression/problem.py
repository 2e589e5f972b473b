"""From a formula and a table to a model and its encoded rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from credo.data.chunks.base import Chunks
from credo.data.columns import Labels, label_of
from credo.data.table import Table, as_table
from credo.errors import FormulaError, ParameterError, quoted, suggestion
from credo.families.base import Family
from credo.families.outcome import Outcome, OutcomeSummary
from credo.families.registry import choose_family, find_family
from credo.formula.design import Design, Draft, Encoded
from credo.formula.learn.learning import learns_outcome
from credo.numerics.arrays import Flags
from credo.numerics.keywords import require_names
from credo.regression.model import Model
from credo.regression.passes.rows import data_columns, derived_column

Chunk: TypeAlias = tuple[Encoded, Outcome]


class Roles(NamedTuple):
    """The columns that play a part outside the formula."""

    weights: str | None = None
    trials: str | None = None
    se: str | None = None


@dataclass(frozen=True, eq=False)
class Problem:
    """A model and its rows. ``reason`` says why the family was chosen, if it was not named."""

    model: Model
    chunks: Chunks[Chunk]
    summary: OutcomeSummary
    reason: str = ""

    @classmethod
    def of(cls, model: Model, tables: Chunks[Table]) -> "Problem":
        """The problem of a known model on these rows."""
        roles = Roles(model.weights, model.trials, model.se)
        chunks = tables.map(partial(_encode, model.design, roles, model.family))
        summary = chunks.reduce(partial(_summary, model.family), OutcomeSummary.merge)
        return cls(model, chunks, summary)

    def log_constant(self) -> float:
        """What the passes over rows leave out of the log likelihood."""
        return sum(self.chunks.each(partial(_log_constant, self.model)))


def build_model(
    formula: str,
    tables: Chunks[Table],
    name: str | None,
    roles: Roles,
    levels: Sequence[object] | None,
    event: object,
) -> Problem:
    """Learn the design and the outcome's levels, choosing the family if it has no ``name``."""
    require_names(**roles._asdict())
    if levels is not None and (isinstance(levels, str) or not np.iterable(levels)):
        raise ParameterError(f"levels= takes a list of the outcome's levels, not {levels!r}.")
    family = None if name is None else find_family(name)
    weights, others = ([each for each in own if each is not None] for own in (roles[:2], roles[2:]))
    ordered = family is not None and family.ordered
    draft = Draft.read(formula, tables.names, weights, others, force_intercept=ordered)
    given = {"levels": levels, "event": event, "trials": roles.trials, "se": roles.se}
    if family is not None:
        _check_options(family, given, draft.part_names)
    design, chunks, summary = _learned(draft, tables, roles, family)
    reason = ""
    if family is None:
        name, reason = choose_family(summary, roles.trials is not None, roles.se is not None)
        family = find_family(name)
        if (family.ordered and "Intercept" not in design.names) or (summary.text and roles.se):
            return replace(build_model(formula, tables, name, roles, levels, event), reason=reason)
        _check_options(family, given, draft.part_names)
    if roles.trials is not None and (event is not None or levels is not None):
        raise ParameterError(
            "With trials=, the outcome counts the events, so there is no event or level to name."
        )
    names = None if levels is None else [label_of(level) for level in levels]
    family = family.learn(summary, names, None if event is None else label_of(event))
    model = Model(design, family, *family.standard(summary), *roles)
    if not model.size:
        raise FormulaError('The formula has nothing to estimate. Add a term, or take out "0 +".')
    return Problem(model, chunks, summary, reason)


def _check_options(family: Family, given: dict[str, object], modelled: Sequence[str]) -> None:
    for option, value in given.items():
        if value is not None and option not in family.options:
            raise ParameterError(
                f"The {family.name} family takes no {option}=. Leave it out, or name another "
                "family."
            )
    parameters = {each.name: each for each in family.parameters}
    for name in modelled:
        if name not in parameters:
            way = suggestion(name, parameters) if parameters else "It has only its mean."
            raise FormulaError(
                f"The {family.name} family has no parameter {quoted([name])} to give a formula. "
                f"{way}"
            )
        if parameters[name].is_scale and given["se"]:
            raise FormulaError(
                f"With se=, each row's {name} is known. Leave out se=, or the formula for {name}."
            )


def _learned(
    draft: Draft, tables: Chunks[Table], roles: Roles, family: Family | None
) -> tuple[Design, Chunks[Chunk], OutcomeSummary]:
    """The design, the rows that it encodes, and the summary of their outcome."""
    found, summary = None, None
    if not tables.in_memory:
        tables = tables.only(draft.columns).map(as_table)  # A map is kept, where there is room.
        if not learns_outcome(draft.formula):
            found, summary = tables.reduce(partial(_first_pass, draft, roles, family), _merge_each)
    design = draft.learn(tables, found)
    chunks = tables.map(partial(_encode, design, roles, family))
    return design, chunks, summary or chunks.reduce(partial(_summary, family), OutcomeSummary.merge)


def _first_pass(draft: Draft, roles: Roles, family: Family | None, table: Table) -> tuple[Any, Any]:
    return draft.survey(table), _summary(family, _encode(draft, roles, family, table))


def _merge_each(first: tuple[Any, Any], later: tuple[Any, Any]) -> tuple[Any, Any]:
    return first[0].merge(later[0]), first[1].merge(later[1])


def _encode(design: Design | Draft, roles: Roles, family: Family | None, table: Table) -> Chunk:
    encoded = design.encode(table, fitting=True)
    column, name = encoded.outcome, design.outcome_name
    assert column is not None
    known = {key: encoded.weights[role] for key, role in roles._asdict().items() if role}
    weights = known.pop("weights", None)
    if roles.trials is not None and table.find(name):
        successes, every = table.numbers(name), table.numbers(roles.trials).values
        whole = Outcome(name, successes, None, {}, None, table.place)
        rule = "A row with no trials has no successes"
        whole.refuse((every == 0) & (abs(successes.values) > 0), rule, successes.values)
        if isinstance(column, Labels):
            column = successes if encoded.kept is None else successes.take(encoded.kept)
    place = partial(_place, table, encoded.kept)
    outcome = Outcome(name, column, weights, known, encoded.offset, place)
    if roles.se:
        errors = known["se"]
        outcome.refuse(errors <= 0, "Standard errors must be positive", errors, roles.se)
    return encoded, outcome if family is None else family.checked(outcome)


def _place(table: Table, kept: Flags | None, row: int) -> str:
    return table.place(row if kept is None else int(np.flatnonzero(kept)[row]))


def _summary(family: Family | None, chunk: Chunk) -> OutcomeSummary:
    return OutcomeSummary.of(chunk[1], classes=family is not None and "levels" in family.options)


def _log_constant(model: Model, chunk: Chunk) -> float:
    """The passes have the outcome in its own unit, whose Jacobian this includes."""
    encoded, outcome = chunk
    each = derived_column(model.kernel.constant, data_columns(model, outcome)).read()
    each = each - math.log(model.main.standardisation[1])
    if outcome.weights is not None:
        each = each * outcome.weights
    return float(each * encoded.rows if isinstance(each, float) else each.sum())
