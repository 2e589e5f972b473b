"""The models of a Dirichlet's shares and a Dirichlet-multinomial's counts."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from credo.distributions.continuous.log_normal import LogNormal
from credo.distributions.core.array_domains import split_names
from credo.distributions.core.domains import POSITIVE
from credo.distributions.fitting.vector_rows import Block, Vectors
from credo.distributions.multivariate.dirichlet import Dirichlet, log_shares
from credo.distributions.multivariate.dirichlet_multinomial import tally_counts
from credo.errors import FitError, LimitError, ParameterError, quoted, suggestion
from credo.estimation.layout import Layout, entry_names
from credo.estimation.model import LEVELS_OFF, Model, Parameter, typical_concentrations
from credo.estimation.priors import WIDTH
from credo.numerics.arrays import Floats
from credo.numerics.elementwise import evaluate
from credo.numerics.special.gamma import digamma_rise, log_gamma, log_rising
from credo.numerics.threads import ranges
from credo.statistics.moments import Tally

MOST_CONCENTRATIONS = 200
_BLOCK = 2**20


def log_orderings(data: Vectors) -> float:
    """The sum of the logs of the rows' multinomial coefficients."""

    def of_block(block: Block) -> float:
        each = evaluate(log_gamma, block.x + 1).sum(axis=1)
        return float(block.counts @ (evaluate(log_gamma, block.x.sum(axis=1) + 1) - each))

    return data.blocks.reduce(of_block, float.__add__)


class ConcentrationModel(Model):
    """A vector ``alpha``, which may be fixed as a whole or entry by entry."""

    has_slopes = True

    def __init__(self, family: Any, data: Vectors, note: str, known: Mapping[str, Any]) -> None:
        if data.size > MOST_CONCENTRATIONS:
            raise LimitError(
                f"estimate takes at most {MOST_CONCENTRATIONS} columns, not {data.size:,}. Merge "
                f"the rare ones, or use {family.__name__}.fit."
            )
        self._data, self._known, self._left_out = data, known, note
        names = entry_names("alpha", data.names, data.size)
        trials = {"n": known["n"]} if "n" in known and "n" in family.parameters else {}
        self.fixed = self._entries(
            family, names, {n: v for n, v in known.items() if n not in trials}
        )
        try:
            self.fitted = family._fit(data, **trials)
        except FitError as error:
            self.fitted = error
        # With every alpha given, the fit only checks the rows and reads off n.
        self._sample = family._fit(data, alpha=np.ones(data.size), **trials)
        others = {name: v for name, v in self._sample._arguments().items() if name != "alpha"}
        self.layout = Layout(family, names, others, "alpha")
        self.weight = data.blocks.reduce(lambda block: float(block.counts.sum()), float.__add__)
        self.note = f"{self._sample.note} {note}".strip()

    def _entries(self, family: Any, names: tuple[str, ...], known: Any) -> dict[str, float]:
        for name in known.keys() - {"alpha", *names}:
            hint = suggestion(name, ["alpha", *names])
            raise ParameterError(f"{family.__name__} has no parameter {quoted([name])}. {hint}")
        entries = {name: value for name, value in known.items() if name != "alpha"}
        if "alpha" in known:
            whole = POSITIVE.check(
                family.__name__, "alpha", split_names(known["alpha"], self._data.names)[0]
            )
            if np.shape(whole) not in ((), (len(names),)):
                raise ParameterError(f"Fix alpha at one number, or at {len(names)}: one a column.")
            entries = dict(zip(names, np.broadcast_to(whole, len(names)), strict=True)) | entries
        return {
            name: float(POSITIVE.check(family.__name__, name, v)) for name, v in entries.items()
        }

    def given(self, more: Mapping[str, Any]) -> Model:
        return type(self)(self.layout.family, self._data, self._left_out, {**self._known, **more})

    def best(self) -> Any:
        if self.fixed:
            return None
        best = super().best()
        return best._noted(f"{best.note} {self._left_out}".strip())

    @abstractmethod
    def _typical(self) -> Floats: ...

    @cached_property
    def parameters(self) -> list[Parameter]:  # type: ignore[override]
        pairs = zip(self.layout.names, self._typical().tolist(), strict=True)
        return [Parameter(name, POSITIVE, value, value) for name, value in pairs]

    def default_prior(self, name: str) -> Any:
        return LogNormal(math.log(self.parameters[self.layout.names.index(name)].typical), WIDTH)

    def loglik(self, member: Any) -> float:
        return float(self.log_likelihood(member.alpha[:, None])[0])


class DirichletModel(ConcentrationModel):
    """The mean log of each share is sufficient."""

    @cached_property
    def _mean_logs(self) -> Floats:
        return self._data.changed(log_shares, self._data.size).means()[:, None]

    @property
    def cost(self) -> float:  # type: ignore[override]
        return 1e-7 * self._data.size

    def _typical(self) -> Floats:
        if isinstance(self.fitted, FitError):
            return typical_concentrations(1e3 * np.exp(self._mean_logs[:, 0]))
        return np.asarray(self.fitted.alpha)

    def default_prior(self, name: str) -> Any:
        self.require_fit(name)
        return super().default_prior(name)

    def log_likelihood(self, offsets: Floats) -> Floats:
        # The density at the geometric means, scaled to sum to 1, has no large terms to cancel.
        log_total = np.logaddexp.reduce(self._mean_logs[:, 0])
        at_centre = Dirichlet(offsets.T).logpdf(np.exp(self._mean_logs[:, 0] - log_total))
        return np.asarray(self.weight * (at_centre + log_total * (offsets - 1).sum(axis=0)))

    def slopes(self, offsets: Floats) -> Floats:
        rises = evaluate(digamma_rise, offsets, offsets.sum(axis=0) - offsets)
        return np.asarray(self.weight * (rises + self._mean_logs))


class DirichletMultinomialModel(ConcentrationModel):
    """A tally of each column's counts, and of the rows' totals, is sufficient."""

    def unbounded_mass(self, flat: set[str]) -> str:
        return LEVELS_OFF * (len(flat) == len(self.parameters))

    @cached_property
    def _cells(self) -> tuple[Floats, Any, Floats]:
        """Each distinct count, its column and its weight. Totals come last, and count against."""
        size, tally = self._data.size, self._data.blocks.reduce(tally_counts, Tally.merge)
        counts, columns = np.divmod(tally.values, size + 1)
        weights = np.where(columns == size, -tally.weights, tally.weights)
        return counts, columns.astype(np.intp), weights

    @cached_property
    def _by_column(self) -> Any:
        """The weights as a sparse matrix, with a row for each column."""
        from scipy.sparse import csr_array

        _, columns, weights = self._cells
        return csr_array((weights, (columns, np.arange(len(columns)))))

    @property
    def _totals(self) -> Floats:
        return np.asarray(self._by_column @ self._cells[0])[:-1]

    @cached_property
    def _constant(self) -> float:
        return log_orderings(self._data)

    @property
    def cost(self) -> float:  # type: ignore[override]
        return 1e-7 * len(self._cells[0])

    def _typical(self) -> Floats:
        return typical_concentrations(self._totals)

    def _sums(self, function: Any, alpha: Floats) -> Floats:
        """Each column's weighted sum of ``function(alpha, count)``, a few points at a time."""
        counts, columns, _ = self._cells
        shapes = np.vstack([alpha, alpha.sum(axis=0)])
        blocks = ranges(alpha.shape[1], max(1, _BLOCK // len(counts)))
        terms = (evaluate(function, shapes[columns, a:b], counts[:, None]) for a, b in blocks)
        return np.hstack([self._by_column @ block for block in terms])

    def log_likelihood(self, offsets: Floats) -> Floats:
        return np.asarray(self._sums(log_rising, offsets).sum(axis=0) + self._constant)

    def slopes(self, offsets: Floats) -> Floats:
        sums = self._sums(digamma_rise, offsets)
        return np.asarray(sums[:-1] + sums[-1])

    def loglik(self, member: Any) -> float:
        if type(member) is self.layout.family:
            return super().loglik(member)
        return float(self._totals @ np.log(member.p) + self._constant)
