"""The likelihoods of a Dirichlet's shares and a Dirichlet-multinomial's counts."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from credo.distributions.continuous.log_normal import LogNormal
from credo.distributions.core.array_domains import split_names
from credo.distributions.core.domains import POSITIVE
from credo.distributions.core.joint import Joint
from credo.distributions.multivariate.dirichlet import Dirichlet, log_shares
from credo.distributions.multivariate.dirichlet_multinomial import (
    DirichletMultinomial,
    tally_counts,
)
from credo.distributions.multivariate.multinomial import Multinomial
from credo.errors import FitError, LimitError, ParameterError
from credo.estimation.independent_rows import (
    LEVELS_OFF,
    IndependentRows,
    attempt,
    block_in,
    typical_concentrations,
)
from credo.estimation.layout import Layout, entry_names, require_known
from credo.estimation.priors import WIDTH, require_fit
from credo.numerics.arrays import Floats
from credo.numerics.elementwise import evaluate
from credo.numerics.primitives import Value
from credo.numerics.special.gamma import digamma_rise, log_gamma, log_rising
from credo.numerics.threads import ranges
from credo.statistics.batch import Batch
from credo.statistics.dataset import Vectors
from credo.statistics.moments import Tally

MOST_CONCENTRATIONS = 200
_BLOCK = 2**20


def concentration_rows(
    family: type[Joint], data: Vectors, known: Mapping[str, object]
) -> IndependentRows:
    """A vector ``alpha``, which may be fixed as a whole or entry by entry."""
    if data.size > MOST_CONCENTRATIONS:
        raise LimitError(
            f"estimate takes at most {MOST_CONCENTRATIONS} columns, not {data.size:,}. Merge "
            f"the rare ones, or use {family.__name__}.fit."
        )
    names = entry_names("alpha", data.names, data.size)
    trials = {"n": known["n"]} if "n" in known and "n" in family.parameters else {}
    fixed = _entries(family.__name__, data, names, {n: known[n] for n in known if n not in trials})
    fitted = attempt(family._fit, data, **trials)
    # With every alpha given, the fit only checks the rows and reads off n.
    sample = family._fit(data, alpha=np.ones(data.size), **trials)
    others = {name: value for name, value in sample._arguments().items() if name != "alpha"}
    weight = data.blocks.reduce(lambda block: float(block.counts.sum()), float.__add__)
    summary = _CountTally(data) if family.discrete else _MeanLogs(data, weight, fitted)
    typical = dict(zip(names, summary.typical.tolist(), strict=True))

    def default_prior(name: str) -> LogNormal:
        if not family.discrete:
            require_fit(fitted, name)
        return LogNormal(math.log(typical[name]), WIDTH)

    if not isinstance(fitted, FitError):
        fitted = fitted._also_noted(data.note)
    return IndependentRows(
        layout=Layout(family, names, others, "alpha"),
        blocks=[block_in(POSITIVE, name, fixed, typical[name]) for name in names],
        typical=summary.typical,
        weight=weight,
        note=f"{sample.note} {data.note}".strip(),
        best=None if fixed else fitted,
        log_likelihood=summary,
        score=summary.score,
        cost=summary.cost,
        loglik=summary.of_member,
        default_prior=default_prior,
        given=lambda more: concentration_rows(family, data, {**known, **more}),
        improper=lambda flat: LEVELS_OFF * (family.discrete and len(flat) == len(names)),
    )


def _entries(
    owner: str, data: Vectors, names: tuple[str, ...], known: Mapping[str, object]
) -> dict[str, float]:
    require_known(owner, known, ["alpha", *names])
    entries = {name: value for name, value in known.items() if name != "alpha"}
    if "alpha" in known:
        whole = POSITIVE.check(owner, "alpha", split_names(known["alpha"], data.names)[0])
        if np.shape(whole) not in ((), (len(names),)):
            raise ParameterError(f"Fix alpha at one number, or at {len(names)}: one a column.")
        entries = dict(zip(names, np.broadcast_to(whole, len(names)), strict=True)) | entries
    return {name: float(POSITIVE.check(owner, name, value)) for name, value in entries.items()}


def log_orderings(data: Vectors) -> float:
    """The sum of the logs of the rows' multinomial coefficients."""

    def of_block(block: Batch) -> float:
        each = evaluate(log_gamma, block.x + 1).sum(axis=1)
        return float(block.counts @ (evaluate(log_gamma, block.x.sum(axis=1) + 1) - each))

    return data.blocks.reduce(of_block, float.__add__)


class _MeanLogs:
    """The mean log of each share is sufficient."""

    def __init__(self, data: Vectors, weight: float, fitted: Dirichlet | FitError) -> None:
        self._logs, self._weight, self.cost = data.means(log_shares), weight, 1e-7 * data.size
        guess = typical_concentrations(1e3 * np.exp(self._logs))
        self.typical = guess if isinstance(fitted, FitError) else np.asarray(fitted.alpha)

    def __call__(self, alpha: Floats) -> Floats:
        # The density at the geometric means, scaled to sum to 1, has no large terms to cancel.
        log_total = np.logaddexp.reduce(self._logs)
        at_centre = Dirichlet(alpha.T).logpdf(np.exp(self._logs - log_total))
        return np.asarray(self._weight * (at_centre + log_total * (alpha - 1).sum(axis=0)))

    def score(self, alpha: Floats) -> Floats:
        rises = evaluate(digamma_rise, alpha, alpha.sum(axis=0) - alpha)
        return np.asarray(self._weight * (rises + self._logs[:, None]))

    def of_member(self, member: Dirichlet) -> float:
        return float(self(member.alpha[:, None])[0])


class _CountTally:
    """A tally of each column is sufficient, with one of the totals last, which counts against."""

    def __init__(self, data: Vectors) -> None:
        from scipy.sparse import csr_array

        tally = data.blocks.reduce(tally_counts, Tally.merge)
        self._counts, columns = np.divmod(tally.values, data.size + 1)
        self._columns, self.cost = columns.astype(np.intp), 1e-7 * len(columns)
        weights = np.where(columns == data.size, -tally.weights, tally.weights)
        self._by_column = csr_array((weights, (self._columns, np.arange(len(columns)))))
        self._totals, self._constant = (self._by_column @ self._counts)[:-1], log_orderings(data)
        self.typical = typical_concentrations(self._totals)

    def _sums(self, function: Callable[[Value, Value], Value], alpha: Floats) -> Floats:
        """Each column's weighted sum of ``function(alpha, count)``, a few points at a time."""
        shapes, counts = np.vstack([alpha, alpha.sum(axis=0)]), self._counts[:, None]
        blocks = ranges(alpha.shape[1], max(1, _BLOCK // len(counts)))
        terms = (evaluate(function, shapes[self._columns, a:b], counts) for a, b in blocks)
        return np.hstack([self._by_column @ block for block in terms])

    def __call__(self, alpha: Floats) -> Floats:
        return np.asarray(self._sums(log_rising, alpha).sum(axis=0) + self._constant)

    def score(self, alpha: Floats) -> Floats:
        sums = self._sums(digamma_rise, alpha)
        return np.asarray(sums[:-1] + sums[-1])

    def of_member(self, member: DirichletMultinomial | Multinomial) -> float:
        if isinstance(member, DirichletMultinomial):
            return float(self(member.alpha[:, None])[0])
        return float(self._totals @ np.log(member.p) + self._constant)  # The multinomial limit.
