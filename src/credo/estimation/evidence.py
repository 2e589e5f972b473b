"""The evidence of independent rows, by bridge sampling over each piece of their posterior."""

import math
from collections.abc import Sequence

import numpy as np

from credo.distributions.continuous.flat import Flat
from credo.distributions.core.univariate import Univariate
from credo.errors import ParameterError, quoted
from credo.estimation.independent_rows import IndependentRows
from credo.estimation.priors import NamedPriors
from credo.estimation.search import by_piece, find_optima, halves, log_constant, no_mode
from credo.inference.bridge import log_integral
from credo.inference.diagnostics.verdict import Diagnostics
from credo.inference.evidence import Evidence
from credo.inference.hmc.mode_jumps import weighty
from credo.inference.hmc.sampler import Effort


def evidence(
    rows: IndependentRows, priors: NamedPriors, effort: Effort, rng: np.random.Generator
) -> Evidence:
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
    layout, defaults = rows.layout, bool(priors.defaults)
    if len(rows.fixed) == len(rows.blocks):
        loglik = rows.loglik(layout.member([rows.fixed[name] for name in layout.names]))
        return Evidence("", loglik, 0.0, False, Diagnostics("exact"))
    optima = find_optima(rows, priors.by_name, True)
    if optima[0].mode.ending != "converged":
        raise no_mode(rows, "posterior", optima[0])
    constant = log_constant(rows, optima[0])
    if not layout.are_ends:  # Those bounds are the likelihood's, and leave the priors whole.
        for block in rows.blocks:
            if isinstance(prior := priors.by_name[block.name], Univariate):
                constant -= math.log(prior.probability(block.low, block.high))
    parts = []
    for own in halves(rows, priors.by_name, optima) or by_piece(optima):
        modes = weighty([each.mode for each in own])
        answer, (value, error) = log_integral(own[0].target, modes, effort, rng, "importance")
        parts.append(Evidence("", value + constant, error, defaults, answer.diagnostics))
    return total(parts, [0.0] * len(parts))


def total(parts: Sequence[Evidence], log_weights: Sequence[float]) -> Evidence:
    """The weighted sum, with the checks of its largest part, or of a failed one that counts."""
    logs = np.add([part.log_evidence for part in parts], log_weights)
    shares = np.exp(logs - (whole := float(np.logaddexp.reduce(logs))))
    failed = [not part.diagnostics.ok for part in parts] * (shares > 1e-4)
    judged = parts[int(np.argmax(shares + failed))]
    error = float(np.linalg.norm(shares * [part.error for part in parts]))
    return Evidence("", whole, error, judged.default_priors, judged.diagnostics)
