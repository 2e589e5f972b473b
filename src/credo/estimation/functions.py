"""A likelihood of the user's own: a function of named parameters that returns a distribution."""

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from credo.data.frames import require_aligned
from credo.distributions.core.base import Distribution
from credo.distributions.core.domains import REAL, Interval
from credo.distributions.core.family import Parametric
from credo.distributions.core.univariate import Univariate
from credo.errors import CredoError, DataError, ParameterError, quoted
from credo.estimation.function_layout import FunctionLayout
from credo.estimation.independent_rows import IndependentRows, block_in
from credo.estimation.layout import require_known
from credo.estimation.traced import TracedLikelihood, leaves, traced_arguments
from credo.inference.priors import Prior
from credo.numerics.arrays import Floats, as_numbers
from credo.numerics.autodiff.graph import reciprocal, symbol
from credo.numerics.optimize.evolution import evolve
from credo.numerics.primitives import Value, sqrt
from credo.statistics.batch import Batch, left_out
from credo.statistics.dataset import chunks_of
from credo.statistics.reading import Columns, checked_weights, chosen_column, is_table, one_column

if TYPE_CHECKING:
    from credo.data.table import Table

MOST_PARAMETERS = 50
_ISLANDS, _MEMBERS, _SEARCHED_ROWS = 5, 32, 200
_AT_A_JUMP = (
    "The likelihood may peak where an end touches the data, which only the family itself allows, "
    "as in estimate(credo.Uniform, x, low=0)."
)


@dataclass(frozen=True, eq=False)
class OwnModel:
    """A function in its ``layout``, with the ``outcome`` that it describes.

    ``table`` is where the outcome and the layout's columns came from, if they came from one.
    """

    layout: FunctionLayout
    outcome: Batch
    start: Mapping[str, float]
    table: "Table | None" = None

    @classmethod
    def read(
        cls,
        function: Callable[..., Distribution],
        x: object,
        weights: Value,
        column: str | None,
        known: Mapping[str, object],
        start: object,
    ) -> "OwnModel":
        """An argument is a parameter, unless it has a default, a keyword or a table's column."""
        layout = FunctionLayout.of(function, known)
        name, arguments, known, table = layout.title, layout.arguments, dict(layout.known), None
        if is_table(x):
            table = chunks_of(x).to_table()
            read = tuple(key for key in arguments if key not in known and key in table.names)
            column = chosen_column(table.names, column, weights, *read)
            outcome = Columns(column, read or None, weights).read(table)
            known |= {key: outcome.given[:, at] for at, key in enumerate(read)}
        else:
            require_aligned({"the outcome": x, "weights": weights, **known})
            values = one_column("The outcome", as_numbers("The outcome", x, DataError)).copy()
            # A row of no weight stays, as the function may hold arrays that match the rows.
            outcome = Batch(
                values, None if weights is None else checked_weights(weights, len(values))
            )
        if not outcome.counts.sum():
            raise DataError("There are no rows to fit.")
        names = tuple(key for key in arguments if key not in known)
        if not 0 < len(names) <= MOST_PARAMETERS:
            raise ParameterError(
                f"The function must have from 1 to {MOST_PARAMETERS} parameters, but {name} has "
                f"{len(names)} arguments that are not given as data."
            )
        if not isinstance(start := {} if start is None else start, Mapping):
            raise ParameterError(f"start maps names to numbers, as in { {names[0]: 1} }.")
        require_known(name, start, names)
        start = {key: float(REAL.check("The start", key, value)) for key, value in start.items()}
        return cls(replace(layout, names=names).given(known), outcome, start, table)

    def reweighted(self, x: Floats, weights: Floats) -> "OwnModel":
        return replace(self, outcome=self.outcome._replace(weights=weights))

    def trace(self, fixed: Mapping[str, float]) -> Univariate:
        """The function's distribution, with symbols for the parameters that are not ``fixed``."""
        try:
            member = self.layout.member([fixed.get(key, symbol(key)) for key in self.layout.names])
            if not isinstance(member, Univariate) or member.event_shape:
                raise ParameterError(
                    f"{self.layout.title} must return a distribution of one number, such as "
                    f"credo.Normal(mean, sd), not {type(member).__name__}."
                )
            if len(fixed) < len(self.layout.names):
                member.logpdf(symbol("the outcome"))
        except CredoError:
            raise
        except (TypeError, AttributeError) as error:
            raise ParameterError(
                f"{self.layout.title} cannot be traced: {str(error).rstrip('.')}. Use arithmetic "
                "and NumPy's elementwise functions on the parameters, and NumPy arrays for data."
            ) from error
        return member

    def columns(self) -> dict[str, Floats]:
        """The function's columns of data by name or, if it holds them itself, by number."""
        if named := {key: v for key, v in self.layout.known.items() if np.ndim(v)}:
            return named if all(v.dtype.kind in "iuf" for v in named.values()) else {}
        try:
            held = leaves([node for node, _ in traced_arguments(self.trace({}))])
        except ParameterError:  # It can be traced only with its discrete parameters fixed.
            return {}
        return {"x" * (at + 1): leaf.array for at, leaf in enumerate(held)}

    def loglik(self, member: Univariate) -> float:
        weights = self.outcome.counts
        return float(weights @ np.where(weights > 0, member.logpdf(self.outcome.x), 0.0))

    def rows(self, priors: Mapping[str, Prior], search: bool = True) -> IndependentRows:
        """The likelihood, with starts from a global ``search``. A number in ``priors`` fixes."""
        names, outcome = self.layout.names, self.outcome
        require_known(self.layout.title, priors, names)
        fixed = {name: prior for name, prior in priors.items() if isinstance(prior, float)}
        member = self.trace(fixed)
        rule = getattr(member, "observable", REAL)
        outcome.require(
            rule.contains(outcome.x),
            f"Under a {type(member).__name__}, the outcome must be {rule.rule}",
            lambda cell: f"it is {outcome.x[cell]:.15g}",
        )
        likelihood = TracedLikelihood(member, names, outcome.x, outcome.counts)
        self._require_sound(likelihood, fixed)
        domains = dict.fromkeys(names, REAL) | dict(_own_domains(member))
        found = [{**self.start, **fixed}]
        if search and len(fixed) < len(names):
            found = self._starts(likelihood, domains, priors, fixed)
        jumps = isinstance(member, Parametric) and member._ends_are_parameters
        typical = np.array([found[0][name] for name in names])
        units = np.where(np.isfinite(typical) & (typical != 0), abs(typical), 1.0).tolist()
        return IndependentRows(
            layout=self.layout,
            blocks=[block_in(domains[n], n, fixed, u) for n, u in zip(names, units, strict=True)],
            typical=typical,
            weight=float(outcome.counts.sum()),
            note=left_out(outcome.missing),
            best=None,
            log_likelihood=likelihood.values,
            cost=likelihood.cost,
            loglik=self.loglik,
            default_prior=_no_default,
            given=lambda more: replace(self, start=found[0]).rows({**priors, **more}, search=False),
            traced=likelihood,
            starts=found[1:],
            advice=_AT_A_JUMP if jumps else "A better start= may help.",
        )

    def _require_sound(self, likelihood: TracedLikelihood, fixed: Mapping[str, float]) -> None:
        density, rows = likelihood.density, len(self.outcome.x)
        for name in {*self.layout.names} - density.symbols - fixed.keys():
            raise ParameterError(f"{self.layout.title} makes no use of {quoted([name])}.")
        for array in (leaf.array for leaf in leaves([density])):
            if np.shape(array) not in ((rows,), (1,)):
                raise DataError(
                    f"The outcome has {rows:,} rows, but {self.layout.title} uses an array of "
                    f"shape {np.shape(array)}. Give each array one entry for each row."
                )
            if (blank := np.flatnonzero(np.isnan(array))).size:
                raise DataError(
                    f"{self.layout.title} uses an array that is NaN at position {blank[0]}. "
                    "Correct or remove that row."
                )

    def _starts(
        self,
        likelihood: TracedLikelihood,
        domains: Mapping[str, Interval],
        priors: Mapping[str, Prior],
        fixed: Mapping[str, float],
    ) -> list[dict[str, float]]:
        """The user's start, completed, and then the best points of a search over all values."""
        names, rng = self.layout.names, np.random.default_rng(0)
        rough = likelihood.thinned(_SEARCHED_ROWS).values
        proper = {n: p for n, p in priors.items() if isinstance(p, Univariate)}
        # In the arcsinh of each value, a search moves freely between magnitudes and signs.
        arrays = [self.outcome.x, *(leaf.array for leaf in leaves([likelihood.density]))]
        sizes = np.array(
            [np.median(abs(each[each != 0])) if each.any() else 1.0 for each in arrays]
        )
        clouds = [_cloud(domains[n], proper.get(n), self.start.get(n), sizes, rng) for n in names]
        units = np.array([[0.1 * np.quantile(abs(cloud), 0.1)] for cloud in clouds])
        ends = np.array([[domains[name].low, domains[name].high] for name in names]).T[..., None]

        def heights(points: Floats) -> Floats:
            values = units * np.sinh(points)
            pairs = zip(names, values, strict=True)
            prior = sum(proper[name]._logpdf(value) for name, value in pairs if name in proper)
            inside = ((values > ends[0]) & (values < ends[1])).all(axis=0)
            return np.where(inside, rough(values) + prior, -math.inf)

        def searched(held: Mapping[str, float]) -> list[dict[str, float]]:
            if len(held) == len(names):
                return [{**held}]
            pairs = zip(names, clouds, strict=True)
            values = [np.full_like(cloud, held[n]) if n in held else cloud for n, cloud in pairs]
            best = units * np.sinh(evolve(heights, np.arcsinh(values / units[..., None]), rng))
            return [dict(zip(names, each, strict=True)) | {**held} for each in best.T.tolist()]

        return (searched({**self.start, **fixed})[:1] if self.start else []) + searched(fixed)


def _cloud(
    domain: Interval,
    prior: Univariate | None,
    start: float | None,
    sizes: Floats,
    rng: np.random.Generator,
) -> Floats:
    """First guesses at a parameter: near its start, from its prior, or in the data's ``sizes``."""
    shape = (_ISLANDS, _MEMBERS)
    if start:
        values = start * np.exp(rng.normal(size=shape) * np.geomspace(0.1, 2, _ISLANDS)[:, None])
    elif prior is not None:
        # A wide prior often has the answer well inside it, at a smaller scale.
        values, centre = prior.sample(shape, rng), np.clip(0.0, *prior.support)
        closer = centre + (values - centre) * 10 ** -rng.uniform(0, 4, shape)
        values = np.where(rng.random(shape) < 0.5, values, closer)
    else:
        # Its units may hold the outcome's, and those of one column above or below the line.
        of_outcome = sizes[0] ** rng.integers(2, size=shape)
        units = of_outcome * rng.choice(sizes, shape) ** rng.integers(-1, 2, shape)
        values = units * 10 ** rng.normal(0, 1, shape) * rng.choice([1, 1, 1, -1], shape)
    values = abs(values) if domain.low == 0 else values
    return np.where(values < domain.high, values, rng.random(shape))


def _own_domains(member: Univariate) -> list[tuple[str, Interval]]:
    """The parameters that are an argument of the distribution, or its reciprocal or a multiple."""
    found = []
    for node, domain in traced_arguments(member):
        while domain.high == math.inf and node.arguments:
            scaled = node.function is operator.mul and node.arguments[0].number
            if not (scaled or node.function in (reciprocal, sqrt)):
                break
            node = node.arguments[-1]
        if not node.arguments and domain.low == 0:
            found += [(name, domain) for name in node.symbols]
    return found


def _no_default(name: str) -> NoReturn:
    raise ParameterError(
        f"A function of your own has no default priors. Give one for {quoted([name])} and each "
        'other parameter in priors=, or use method="mle".'
    )
