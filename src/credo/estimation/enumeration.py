"""Discrete priors, by Bayes' rule over each of their values, with the rest integrated out."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from credo.distributions.core.univariate import Univariate
from credo.distributions.derived.tabulated import Tabulated
from credo.distributions.multivariate.categorical import Categorical
from credo.errors import FitError, LimitError, ParameterError, quoted
from credo.estimation.evidence import fixed_part, integrated, mixed, require_proper
from credo.estimation.independent_rows import IndependentRows
from credo.estimation.priors import NamedPriors
from credo.estimation.result import Estimate
from credo.estimation.search import find_optima, log_constant, no_mode
from credo.inference.fit import Optimum
from credo.inference.hmc.sampler import Effort
from credo.numerics.arrays import Floats

MOST_VALUES, MOST_VALUES_BESIDE_OTHERS = 20_000, 500
_TAIL, _NEGLIGIBLE = 1e-16, 16.0


def split_discrete(priors: object, method: str) -> tuple[object, dict[str, Univariate]]:
    """The priors with each discrete one fixed at its likeliest value, and those that were."""
    if not isinstance(priors, Mapping):
        return priors, {}
    made = {key: Categorical(v) if isinstance(v, Mapping) else v for key, v in priors.items()}
    discrete = {
        key: v
        for key, v in made.items()
        if isinstance(v, Univariate) and v.discrete and not v.batch_shape
    }
    for name, prior in discrete.items():
        if method != "posterior":
            raise ParameterError(
                f"{quoted([name])} has a discrete prior, which needs the default method. The "
                "posterior's probabilities then show its mode."
            )
        values, logs = values_of(name, prior)
        made[name] = float(values[logs.argmax()])
    return made, discrete


def values_of(name: str, prior: Univariate) -> tuple[Floats, Floats]:
    """The values that a discrete prior allows, and the log of each one's probability."""
    if isinstance(prior, Categorical):
        if any(isinstance(label, str) for label in prior.labels or ()):
            raise ParameterError(f"The prior for {quoted([name])} must have numbers as its labels.")
        values, logs = prior._numbers, np.log(prior.p)
    elif isinstance(prior, Tabulated):
        values, logs = prior.values, np.log(prior.p)
    else:
        low, high = prior.support
        if high - low >= MOST_VALUES:
            low, high = prior.quantile(_TAIL), prior.quantile(_TAIL, upper=True)
        values = np.arange(low, min(high, low + MOST_VALUES) + 1)
        logs = prior.logpdf(values)
    return values[logs > -math.inf], logs[logs > -math.inf]


def enumerated(
    rows: IndependentRows,
    priors: NamedPriors,
    discrete: Mapping[str, Univariate],
    effort: Effort,
    rng: np.random.Generator,
) -> Estimate:
    """The posterior, given the ``rows`` and ``priors`` with the ``discrete`` parameters fixed."""
    layout, alone = rows.layout, len(rows.fixed) == len(rows.blocks)
    values, logs = zip(*(values_of(*each) for each in discrete.items()), strict=True)
    if math.prod(map(len, values)) > (most := MOST_VALUES if alone else MOST_VALUES_BESIDE_OTHERS):
        raise LimitError(
            f"The discrete priors allow more than {most:,} combinations of values. Narrow them, or "
            "use continuous ones."
        )
    combinations = product(*(own.tolist() for own in values))
    cases = [dict(zip(discrete, each, strict=True)) for each in combinations]
    log_priors = np.array([*map(sum, product(*logs))])
    if alone:
        parts = [fixed_part(rows, rows.fixed | case) for case in cases]
        rough = np.array([part.log_mass for part in parts]) + log_priors
    else:
        require_proper(rows, priors)
        given = [(rows.given(c), priors._replace(by_name={**priors.by_name, **c})) for c in cases]
        optima = [find_optima(own, named.by_name, True) for own, named in given]
        rough = np.array([*map(_laplace, (own for own, _ in given), optima)]) + log_priors
    if not math.isfinite(top := rough.max()):
        raise FitError(f"The data are impossible at every value of {quoted([*discrete])}.")
    _require_tails(discrete, values, cases, rough - top)
    kept = np.flatnonzero(rough > (-math.inf if alone else top - _NEGLIGIBLE)).tolist()
    found = (parts[j] if alone else integrated(*given[j], optima[j], effort, rng) for j in kept)
    parts = [
        part._replace(log_mass=part.log_mass + log_prior)
        for part, log_prior in zip(found, log_priors[kept], strict=True)
    ]
    whole, shares = mixed(parts, effort, rng)
    centres, sds = np.stack([(own.draws.mean(1), own.draws.std(1)) for own in parts], axis=-1)
    means = centres @ shares
    moments = np.array([means, np.sqrt((sds**2 + (centres - means[:, None]) ** 2) @ shares)])
    answer = replace(whole.answer(), notes=(rows.note,), moments=moments)
    median = layout.member(np.quantile(whole.draws, 0.5, axis=1, method="lower").tolist())
    posteriors = {
        name: _marginal(own, np.array([cases[j][name] for j in kept]), shares)
        for name, own in zip(discrete, values, strict=True)
    }
    integral = whole.evidence(bool(priors.defaults))
    priors = priors._replace(by_name={**priors.by_name, **discrete})
    fit = Estimate("posterior", answer, layout, median, priors, rows.weight)
    return replace(fit, probabilities=posteriors, _evidence=lambda rng: integral)


def _marginal(values: Floats, in_cases: Floats, shares: Floats) -> Categorical:
    """The posterior of one parameter, given its value in each case and the cases' ``shares``."""
    masses = np.array([shares[in_cases == value].sum() for value in values])
    labels = [int(value) if value % 1 == 0 else value for value in values.tolist()]
    return Categorical(masses, labels)


def _laplace(rows: IndependentRows, optima: Sequence[Optimum]) -> float:
    """Laplace's approximation to the log evidence, which says which values need a closer look."""
    top = optima[0]
    if top.mode.ending != "converged" and top.mode.value > -math.inf:
        raise no_mode(rows, "posterior", top)
    return top.mode.log_mass + log_constant(rows, top) if top.mode.value > -math.inf else -math.inf


def _require_tails(
    priors: Mapping[str, Univariate],
    values: Sequence[Floats],
    cases: Sequence[Mapping[str, float]],
    logs: Floats,
) -> None:
    """Refuse a posterior that reaches the values at which a long prior was cut off."""
    for (name, prior), own in zip(priors.items(), values, strict=True):
        cuts = set() if isinstance(prior, Categorical) else {own[0], own[-1]} - {*prior.support}
        if any(
            case[name] in cuts and log > -_NEGLIGIBLE for case, log in zip(cases, logs, strict=True)
        ):
            raise FitError(
                f"The data put {quoted([name])} far beyond what its prior expects. Widen it."
            )
