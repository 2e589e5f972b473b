"""A posterior as a sum of parts, each drawn apart and weighed by bridge sampling."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from credo.distributions.continuous.flat import Flat
from credo.distributions.core.univariate import Univariate
from credo.errors import ParameterError, quoted
from credo.estimation.independent_rows import IndependentRows
from credo.estimation.priors import NamedPriors
from credo.estimation.search import by_piece, find_optima, log_constant, no_mode
from credo.inference.answer import Answer
from credo.inference.bridge import log_integral
from credo.inference.diagnostics.verdict import Diagnostics
from credo.inference.evidence import Evidence
from credo.inference.fit import Optimum
from credo.inference.hmc.mode_jumps import weighty
from credo.inference.hmc.sampler import Effort
from credo.numerics.arrays import Floats

_DRAWS, _CHAINS = 8192, 4


class Part(NamedTuple):
    """Columns of ``draws`` of the parameters, and the integral of the density they are from."""

    draws: Floats
    log_mass: float
    error: float = 0.0
    diagnostics: Diagnostics = Diagnostics("exact")

    def answer(self) -> Answer:
        return Answer(self.draws.reshape(len(self.draws), -1, _CHAINS), self.diagnostics)

    def evidence(self, default_priors: bool) -> Evidence:
        return Evidence("", self.log_mass, self.error, default_priors, self.diagnostics)


def evidence(
    rows: IndependentRows, priors: NamedPriors, effort: Effort, rng: np.random.Generator
) -> Evidence:
    require_proper(rows, priors)
    if len(rows.fixed) == len(rows.blocks):
        return fixed_part(rows, rows.fixed).evidence(False)
    optima = find_optima(rows, priors.by_name, True)
    if optima[0].mode.ending != "converged":
        raise no_mode(rows, "posterior", optima[0])
    return integrated(rows, priors, optima, effort, rng).evidence(bool(priors.defaults))


def require_proper(rows: IndependentRows, priors: NamedPriors) -> None:
    if flat := [name for name, prior in priors.by_name.items() if isinstance(prior, Flat)]:
        raise ParameterError(
            f"The evidence needs proper priors, but that of {quoted(flat)} is flat. Give a proper "
            "one, or compare models with loo()."
        )
    if sum(name.startswith("cor[") for name in rows.layout.names) > 1:
        raise ParameterError(
            "Several correlations limit one another, so their priors have no known total. For the "
            "evidence, use credo.Belief with a conjugate prior."
        )


def fixed_part(rows: IndependentRows, fixed: Mapping[str, float]) -> Part:
    values = [fixed[name] for name in rows.layout.names]
    return Part(np.array(values)[:, None], rows.loglik(rows.layout.member(values)))


def integrated(
    rows: IndependentRows,
    priors: NamedPriors,
    optima: Sequence[Optimum],
    effort: Effort,
    rng: np.random.Generator,
) -> Part:
    """The posterior that has these ``optima``, from each of its pieces."""
    constant = log_constant(rows, optima[0])
    if not rows.layout.are_ends:  # Those bounds are the likelihood's, and leave the priors whole.
        for block in rows.blocks:
            prior = priors.by_name[block.name]
            if isinstance(prior, Univariate) and not isinstance(prior, Flat):
                constant -= math.log(prior.probability(block.low, block.high))
    parts = []
    for own in by_piece(optima):
        target, modes = own[0].target, weighty([each.mode for each in own])
        answer, (value, error) = log_integral(target, modes, effort, rng, "importance")
        points = answer.centred.reshape(len(answer.centred), -1)
        draws = own[0].reader(target.parameters.to_natural)(points)
        parts.append(Part(draws, value + constant, error, answer.diagnostics))
    return mixed(parts, effort, rng)[0]


def mixed(parts: Sequence[Part], effort: Effort, rng: np.random.Generator) -> tuple[Part, Floats]:
    """The sum, by systematic draws, and each part's share of it.

    It has the checks of its largest part, or of a failed one that counts.
    """
    logs = np.array([part.log_mass for part in parts])
    shares = np.exp(logs - (whole := float(np.logaddexp.reduce(logs))))
    failed = [not part.diagnostics.ok for part in parts] * (shares > 1e-4)
    count = _CHAINS * math.ceil(max(effort.draws, _DRAWS) / _CHAINS)
    chosen, counts = np.unique(
        shares.cumsum().searchsorted((np.arange(count) + 0.5) / count), return_counts=True
    )
    pools = (rng.permutation(parts[at].draws, axis=1) for at in chosen)
    draws = [pool.take(range(own), 1, mode="wrap") for pool, own in zip(pools, counts, strict=True)]
    error = float(np.linalg.norm(shares * [part.error for part in parts]))
    checks = parts[int(np.argmax(shares + failed))].diagnostics
    return Part(rng.permutation(np.hstack(draws), axis=1), whole, error, checks), shares
