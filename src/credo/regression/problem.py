"""From a formula and a table to a model and its encoded rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from credo.data.chunks.base import Chunks
from credo.data.columns import Labels, label_of
from credo.data.table import Table, as_table
from credo.errors import FormulaError, ParameterError
from credo.families.base import Likelihood
from credo.families.ordinal import Ordinal
from credo.families.registry import choose_family, find_family
from credo.families.survey import Outcome, Survey
from credo.formula.design import Design, Draft, Encoded
from credo.formula.learn.learning import learns_outcome
from credo.numerics.arrays import Flags
from credo.numerics.keywords import require_names
from credo.regression.model import Model

Chunk: TypeAlias = tuple[Encoded, Outcome]
Kind: TypeAlias = type[Likelihood] | None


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
    survey: Survey
    reason: str = ""

    @classmethod
    def of(cls, model: Model, tables: Chunks[Table]) -> "Problem":
        """The problem of a known model on these rows."""
        roles = Roles(model.weights, model.trials, model.se)
        kind = type(model.likelihood)
        chunks = tables.map(partial(_encode, model.design, roles, kind))
        return cls(model, chunks, chunks.reduce(partial(_survey, kind), Survey.merge))

    def log_constant(self) -> float:
        """What the passes over rows leave out of the log likelihood."""
        return sum(self.chunks.each(partial(_log_constant, self.model)))


def pose(
    formula: str,
    tables: Chunks[Table],
    family: str | None,
    roles: Roles,
    levels: Sequence[object] | None,
    event: object,
) -> Problem:
    """Learn the design and the outcome's levels, choosing the family if it is None."""
    require_names(**roles._asdict())
    if levels is not None and (isinstance(levels, str) or not np.iterable(levels)):
        raise ParameterError(f"levels= takes a list of the outcome's levels, not {levels!r}.")
    kind = None if family is None else find_family(family)
    ordinal = kind is not None and issubclass(kind, Ordinal)
    weights, others = ([name for name in own if name is not None] for own in (roles[:2], roles[2:]))
    draft = Draft.read(formula, tables.names, weights, others, force_intercept=ordinal)
    given = {"levels": levels, "event": event, "trials": roles.trials, "se": roles.se}
    if kind is not None:
        _check_options(kind, given)
    design, chunks, survey = _learned(draft, tables, roles, kind)
    if kind is None:
        family, reason = choose_family(survey, roles.trials is not None, roles.se is not None)
        kind = find_family(family)
        if (issubclass(kind, Ordinal) and "Intercept" not in design.names) or (
            survey.text and roles.se
        ):
            return replace(pose(formula, tables, family, roles, levels, event), reason=reason)
        _check_options(kind, given)
    else:
        reason = ""
    if roles.trials is not None and (event is not None or levels is not None):
        raise ParameterError(
            "With trials=, the outcome counts the events, so there is no event or level to name."
        )
    names = None if levels is None else [label_of(level) for level in levels]
    likelihood = kind.learn(survey, names, None if event is None else label_of(event))
    model = Model(design, likelihood, *likelihood.standard(survey), *roles)
    if not model.size:
        raise FormulaError('The formula has nothing to estimate. Add a term, or take out "0 +".')
    return Problem(model, chunks, survey, reason)


def _check_options(kind: type[Likelihood], given: dict[str, object]) -> None:
    for option, value in given.items():
        if value is not None and option not in kind.options:
            raise ParameterError(
                f"The {kind.name} family takes no {option}=. Leave it out, or name another family."
            )


def _learned(
    draft: Draft, tables: Chunks[Table], roles: Roles, kind: Kind
) -> tuple[Design, Chunks[Chunk], Survey]:
    """The design, the rows that it encodes, and the survey of their outcome."""
    found, survey = None, None
    if not tables.in_memory:
        tables = tables.only(draft.columns).map(as_table)  # A map is kept, where there is room.
        if not learns_outcome(draft.formula):
            found, survey = tables.reduce(partial(_both_surveys, draft, roles, kind), _merge_each)
    design = draft.learn(tables, found)
    chunks = tables.map(partial(_encode, design, roles, kind))
    return design, chunks, survey or chunks.reduce(partial(_survey, kind), Survey.merge)


def _both_surveys(draft: Draft, roles: Roles, kind: Kind, table: Table) -> tuple[Any, Any]:
    return draft.survey(table), _survey(kind, _encode(draft, roles, kind, table))


def _merge_each(first: tuple[Any, Any], later: tuple[Any, Any]) -> tuple[Any, Any]:
    return first[0].merge(later[0]), first[1].merge(later[1])


def _encode(design: Design | Draft, roles: Roles, kind: Kind, table: Table) -> Chunk:
    encoded = design.encode(table, fitting=True)
    column, name = encoded.outcome, design.outcome_name
    assert column is not None
    weights, trials = (None if role is None else encoded.weights[role] for role in roles[:2])
    if roles.trials is not None and table.find(name):
        successes, every = table.numbers(name), table.numbers(roles.trials).values
        whole = Outcome(name, successes, None, None, None, table.place)
        rule = "A row with no trials has no successes"
        whole.refuse((every == 0) & (abs(successes.values) > 0), rule, successes.values)
        if isinstance(column, Labels):
            column = successes if encoded.kept is None else successes.take(encoded.kept)
    place = partial(_place, table, encoded.kept)
    outcome = Outcome(name, column, weights, trials, encoded.offset, place)
    return encoded, outcome if kind is None else kind.checked(outcome)


def _place(table: Table, kept: Flags | None, row: int) -> str:
    return table.place(row if kept is None else int(np.flatnonzero(kept)[row]))


def _survey(kind: Kind, chunk: Chunk) -> Survey:
    return Survey.of(chunk[1], classes=kind is not None and "levels" in kind.options)


def _log_constant(model: Model, chunk: Chunk) -> float:
    encoded, outcome = chunk
    each = model.likelihood.constant(outcome)
    if model.se:
        each = each - np.log(encoded.weights[model.se])
    elif model.likelihood.positives[:1] == ("sigma",):
        each = each - np.log(model.unit)
    if outcome.weights is not None:
        each = each * outcome.weights
    return float(each * encoded.rows if isinstance(each, float) else each.sum())
