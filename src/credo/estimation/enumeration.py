"""Discrete priors, by Bayes' rule over each of their values, with the rest integrated out."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from credo.distributions.core.univariate import Univariate
from credo.distributions.derived.tabulated import Tabulated
from credo.distributions.multivariate.categorical import Categorical
from credo.errors import FitError, LimitError, ParameterError, quoted
from credo.estimation.evidence import evidence, total
from credo.estimation.independent_rows import IndependentRows
from credo.estimation.priors import NamedPriors
from credo.estimation.result import Estimate
from credo.estimation.search import find_optima, log_constant, no_mode
from credo.estimation.solve import solve
from credo.inference.answer import Answer
from credo.inference.diagnostics.verdict import Diagnostics
from credo.inference.evidence import Evidence
from credo.inference.hmc.sampler import Effort
from credo.inference.results import mean_and_sd
from credo.numerics.arrays import Floats

MOST_VALUES, MOST_VALUES_BESIDE_OTHERS = 20_000, 500
_TAIL, _NEGLIGIBLE = 1e-16, 16.0
_DRAWS, _CHAINS = 8192, 4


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
    table = np.array(
        [[(rows.fixed | case).get(n, math.nan) for case in cases] for n in layout.names]
    )
    if alone:
        rough = np.array([rows.loglik(layout.member(each)) for each in table.T.tolist()])
    else:
        given = [(rows.given(c), priors._replace(by_name={**priors.by_name, **c})) for c in cases]
        rough = np.array([_laplace(*each) for each in given])
    if not math.isfinite(top := (rough + log_priors).max()):
        raise FitError(f"The data are impossible at every value of {quoted([*discrete])}.")
    kept = np.flatnonzero(rough + log_priors > (-math.inf if alone else top - _NEGLIGIBLE)).tolist()
    _require_tails(discrete, values, cases, rough + log_priors - top)
    if alone:
        parts = [Evidence("", rough[at], 0.0, False, Diagnostics("exact")) for at in kept]
    else:
        parts = [evidence(*given[at], effort, rng) for at in kept]
    whole, table = total(parts, log_priors[kept].tolist()), table[:, kept]
    shares = np.exp([part.log_evidence for part in parts] + log_priors[kept] - whole.log_evidence)

    def others_given(place: int) -> Answer:
        return solve(*given[kept[place]], "posterior", effort, rng).answer

    draws, checks = _mixed_draws(table, shares, effort, others_given, whole.diagnostics, rng)
    means = table @ shares
    moments = np.array([means, np.sqrt((table - means[:, None]) ** 2 @ shares)])
    moments = np.where(np.isnan(moments), mean_and_sd(draws), moments)
    median = layout.member(np.quantile(draws, 0.5, axis=1, method="lower").tolist())
    draws = rng.permutation(draws, axis=1).reshape(len(draws), -1, _CHAINS)
    answer = Answer(draws, checks, (rows.note,), moments=moments)
    posteriors = {
        name: _marginal(own, table[layout.names.index(name)], shares)
        for name, own in zip(discrete, values, strict=True)
    }
    priors = priors._replace(by_name={**priors.by_name, **discrete})
    fit = Estimate("posterior", answer, layout, median, priors, rows.weight)
    return replace(fit, probabilities=posteriors, _evidence=lambda rng: whole)


def _mixed_draws(
    table: Floats,
    shares: Floats,
    effort: Effort,
    others_given: Callable[[int], Answer],
    checks: Diagnostics,
    rng: np.random.Generator,
) -> tuple[Floats, Diagnostics]:
    """Systematic draws of the table's columns, with the continuous parameters in place of NaN."""
    count = _CHAINS * math.ceil(max(effort.draws, _DRAWS) / _CHAINS)
    chosen = np.searchsorted(shares.cumsum(), (np.arange(count) + 0.5) / count)
    draws = table[:, chosen]
    for place in np.unique(chosen).tolist() if np.isnan(table).any() else ():
        own, wanted = others_given(place), chosen == place
        pool = own.centred.reshape(len(draws), -1)
        picks = np.resize(rng.permutation(pool.shape[1]), wanted.sum())
        draws[:, wanted] = np.where(np.isnan(draws[:, wanted]), pool[:, picks], draws[:, wanted])
        checks = own.diagnostics if checks.ok and not own.diagnostics.ok else checks
    return draws, checks


def _marginal(values: Floats, in_cases: Floats, shares: Floats) -> Categorical:
    """The posterior of one parameter, given its value in each case and the cases' ``shares``."""
    masses = np.array([shares[in_cases == value].sum() for value in values])
    labels = [int(value) if value % 1 == 0 else value for value in values.tolist()]
    return Categorical(masses, labels)


def _laplace(rows: IndependentRows, priors: NamedPriors) -> float:
    """Laplace's approximation to the log evidence, which says which values need a closer look."""
    top = find_optima(rows, priors.by_name, True)[0]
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
