"""From a formula and a table to a model and its encoded rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from credo.data.chunks.base import Chunks
from credo.data.columns import Labels, label_of
from credo.data.table import Table, as_table
from credo.errors import FormulaError, ParameterError, quoted, suggestion
from credo.families.base import RegressionFamily
from credo.families.outcome import Outcome, OutcomeSummary
from credo.families.registry import choose_family, family_for, find_family, modified_family
from credo.formula.design import Design, Encoded
from credo.formula.draft import Draft
from credo.numerics.arrays import Flags
from credo.numerics.keywords import ordered
from credo.regression.model import Model
from credo.regression.passes.rows import data_columns, derived_column
from credo.regression.roles import Roles

if TYPE_CHECKING:
    from credo.families.custom import Family

Chunk: TypeAlias = tuple[Encoded, Outcome]


@dataclass(frozen=True, eq=False)
class Problem:
    """A model and its rows. ``reason`` says why the family was chosen, if it was not named.

    A problem that keeps its ``tables`` may have its smooths' bases enlarged.
    """

    model: Model
    chunks: Chunks[Chunk]
    summary: OutcomeSummary
    reason: str = ""
    tables: Chunks[Table] | None = None

    @classmethod
    def of(cls, model: Model, tables: Chunks[Table]) -> "Problem":
        """The problem of a known model on these rows."""
        chunks = encoded_rows(model, tables)
        summary = chunks.reduce(partial(_summary, model.family), OutcomeSummary.merge)
        return cls(model, chunks, summary)

    def log_constant(self) -> float:
        """What the passes over rows leave out of the log likelihood."""
        return sum(self.chunks.each(partial(_log_constant, self.model)))


class OutcomeOptions(NamedTuple):
    """What the user has said of the outcome. The ``family`` is chosen if it is None."""

    family: "str | Family | None" = None
    zeros: str | None = None
    levels: Sequence[object] | None = None
    event: object = None


def build_model(
    formula: str,
    tables: Chunks[Table],
    options: OutcomeOptions,
    roles: Roles,
    blanks: str | None = None,
) -> Problem:
    """Learn the design and the family from the rows."""
    roles.check()
    (name, zeros, levels, event), reason = options, ""
    if levels is not None and (isinstance(levels, str) or not np.iterable(levels)):
        raise ParameterError(f"levels= takes a list of the outcome's levels, not {levels!r}.")
    again = partial(build_model, formula, tables, roles=roles, blanks=blanks)
    family = None if name is None else find_family(name)
    draft, mean_precision = _draft(formula, tables, family, roles, blanks)
    if family is not None:
        family = modified_family(family, zeros, draft.outcome_form)
        _check_options(family, options, roles, draft.part_names)
    else:
        name, reason = family_for(draft.outcome_form, zeros)
        if name is not None:
            return replace(again(options._replace(family=name)), reason=reason)
    design, chunks, summary = _learned(draft, tables, roles, family)
    if family is None:
        name, reason = choose_family(summary, roles.trials is not None, "se" in roles.known)
        family = find_family(name)
        if (family.ordered and "Intercept" not in design.names) or (
            summary.text and "se" in roles.known
        ):
            return replace(again(options._replace(family=name)), reason=reason)
        _check_options(family, options, roles, draft.part_names)
    names = None if levels is None else [label_of(level) for level in ordered("levels", levels)]
    family = family.learn(summary, names, None if event is None else label_of(event))
    family = family.scan(chunks, summary)
    roles = roles._replace(weights_are=roles.weights and (roles.weights_are or "frequencies"))
    model = Model(design, family, *family.standard(summary), roles, mean_precision)
    if model.is_survey and model.covariances:
        raise FormulaError(
            "Group effects need a weight for each group as well as each row, which Credo does not "
            "take. Drop the group term and name its column with clusters= (--clusters)."
        )
    if model.is_survey and model.smooths:
        raise FormulaError(
            "Sampling weights give no likelihood to learn a smooth from. Write spline(x, 5)."
        )
    if model.serial and len(model.serial.predictor.prefixes) > 1:
        raise FormulaError("ar1 takes one linear predictor, and softmax has several. Use s(t).")
    if not model.size:
        raise FormulaError('The formula has nothing to estimate. Add a term, or take out "0 +".')
    if family.has_corner:
        model = replace(model, family=family.for_rows(design.total_weight / model.size))
    return Problem(model, chunks, summary, reason, tables.only(design.columns))


def encoded_rows(model: Model, tables: Chunks[Table]) -> Chunks[Chunk]:
    return tables.map(partial(_encode, model.design, model.roles, model.family))


def _draft(
    formula: str,
    tables: Chunks[Table],
    family: RegressionFamily | None,
    roles: Roles,
    blanks: str | None,
) -> tuple[Draft, float]:
    """The formula, with sampling weights scaled to a mean of 1, and the mean of any precisions."""
    mean_weight = 1.0
    read = partial(
        Draft.read,
        formula,
        tables.names,
        [*filter(None, (roles.counted, roles.trials))],
        [*filter(None, (roles.se, roles.precisions))],
        force_intercept=family is not None and bool(family.ordered or family.cuts),
        labels=[*filter(None, (roles.strata, roles.clusters))],
        blanks=blanks,
        index=tables.index_names,
        parameters=["zero", *(each.name for each in family.parameters)] if family else (),
    )
    draft = read()
    if roles.weights and roles.weights_are in ("sampling", "precisions"):
        mean_weight = _mean_weight(roles.weights, tables)
    if roles.weights_are == "sampling":
        return read(weight_scale=1 / mean_weight), 1.0
    return draft, mean_weight


def _mean_weight(name: str, tables: Chunks[Table]) -> float:
    """That of the rows that have one, which no answer then depends on."""
    parts = tables.only([name]).each(partial(_weight_and_rows, name))
    total, rows = np.sum([*parts], axis=0)
    return float(total / rows) if rows else 1.0


def _weight_and_rows(name: str, table: Table) -> tuple[float, int]:
    weights = table.numbers(name).values
    return weights[usable := (weights > 0) & (weights < math.inf)].sum(), int(usable.sum())


def _check_options(
    family: RegressionFamily, options: OutcomeOptions, roles: Roles, modelled: Sequence[str]
) -> None:
    given = {"levels": options.levels, "event": options.event, "trials": roles.trials}
    given |= {"se": roles.se, "precisions": roles.precisions}
    if lacking := [option for option in family.needs if given[option] is None]:
        raise ParameterError(
            f"The {family.name} family{f' with zeros={family.zeros!r}' * bool(family.zeros)} needs "
            f"{lacking[0]}=. Name that column."
        )
    for option, value in given.items():
        if value is not None and option not in family.options:
            what = 'weights_are="precisions"' if option == "precisions" else f"{option}="
            raise ParameterError(
                f"The {family.name} family takes no {what}. Leave it out, or name another family."
            )
    if roles.trials is not None and (options.event is not None or options.levels is not None):
        raise ParameterError(
            "With trials=, the outcome counts the events, so there is no event or level to name."
        )
    parameters = {each.name: each for each in family.parameters}
    for name in modelled:
        if name not in parameters:
            way = suggestion(name, parameters) if parameters else "It has only its mean."
            way = 'Add zeros="inflated" or zeros="hurdle".' if name == "zero" else way
            raise FormulaError(
                f"The {family.name} family has no parameter {quoted([name])} to give a formula. "
                f"{way}"
            )
        if parameters[name].is_scale and given["se"]:
            raise FormulaError(
                f"With se=, each row's {name} is known. Leave out se=, or the formula for {name}."
            )


def _learned(
    draft: Draft, tables: Chunks[Table], roles: Roles, family: RegressionFamily | None
) -> tuple[Design, Chunks[Chunk], OutcomeSummary]:
    """The design, the rows that it encodes, and the summary of their outcome."""
    found, summary = None, None
    if not tables.in_memory:
        tables = tables.only(draft.columns).map(as_table)  # A map is kept, where there is room.
        if draft.shares_first_pass:
            found, summary = tables.reduce(partial(_first_pass, draft, roles, family), _merge_each)
    design = draft.learn(tables, found)
    chunks = tables.map(partial(_encode, design, roles, family))
    return design, chunks, summary or chunks.reduce(partial(_summary, family), OutcomeSummary.merge)


def _first_pass(
    draft: Draft, roles: Roles, family: RegressionFamily | None, table: Table
) -> tuple[Any, Any]:
    return draft.summarise(table), _summary(family, _encode(draft, roles, family, table))


def _merge_each(first: tuple[Any, Any], later: tuple[Any, Any]) -> tuple[Any, Any]:
    return first[0].merge(later[0]), first[1].merge(later[1])


def _encode(
    design: Design | Draft, roles: Roles, family: RegressionFamily | None, table: Table
) -> Chunk:
    encoded = design.encode(table, fitting=True)
    column, name = encoded.outcome, design.outcome_name
    assert column is not None
    if roles.trials is not None and table.find(name):
        successes, every = table.numbers(name), table.numbers(roles.trials).values
        whole = Outcome(name, successes, None, {}, None, table.place)
        rule = "A row with no trials has no successes"
        whole.refuse((every == 0) & (abs(successes.values) > 0), rule, successes.values)
        if isinstance(column, Labels):
            column = successes if encoded.kept is None else successes.take(encoded.kept)
    place = partial(_place, table, encoded.kept)
    ranges = encoded.censoring, encoded.truncation
    outcome = Outcome(name, column, None, {}, encoded.offset, place, *ranges)
    outcome = roles.read(outcome, encoded)
    return encoded, outcome if family is None else family.checked(outcome)


def _place(table: Table, kept: Flags | None, row: int) -> str:
    return table.place(row if kept is None else int(np.flatnonzero(kept)[row]))


def _summary(family: RegressionFamily | None, chunk: Chunk) -> OutcomeSummary:
    return OutcomeSummary.of(chunk[1], classes=family is not None and "levels" in family.options)


def _log_constant(model: Model, chunk: Chunk) -> float:
    """The passes have the outcome in its own unit, whose Jacobian this includes."""
    encoded, outcome = chunk
    constant = model.kernel.constant
    each = derived_column(constant, data_columns(model, outcome) if constant.names else {}).read()
    if (unit := model.main.standardisation[1]) != 1:
        each = each - math.log(unit) * (outcome.known.get("side", 0) == 0)
    if outcome.weights is not None:
        each = each * outcome.weights
    return float(each * encoded.rows if isinstance(each, float) else each.sum())
