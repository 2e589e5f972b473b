"""Effective draws per second, for Credo and for nutpie, by one measure."""

import logging
import math
import statistics
import warnings

import numpy as np
from threadpoolctl import threadpool_limits

import credo
from benchmarks.harness import Row, timed


def least_ess(draws):
    """The smallest bulk ESS, by ArviZ, over arrays of shape (chains, draws, ...)."""
    import arviz

    with warnings.catch_warnings(action="ignore"):
        ess = arviz.ess(arviz.convert_to_dataset(dict(enumerate(draws))), method="bulk")
    return min(float(np.nanmin(values)) for values in ess.values())


def credo_rate(formula, frame, **options):
    """The median over seeds, for the whole warm call."""
    credo.regress(formula, frame, rng=0, **options)
    rates = []
    for seed in (1, 2, 3):
        seconds, fit = timed(lambda seed=seed: credo.regress(formula, frame, rng=seed, **options))
        assert fit.diagnostics.ok, fit.diagnostics.verdict
        rates.append(least_ess([np.array(each) for each in fit.draws.values()]) / seconds)
    return statistics.median(rates)


def nutpie_rate(model, names):
    """The better of its two adaptations: four chains of 1,000 draws, with compiling left out."""
    import nutpie

    logging.getLogger("pymc").setLevel(logging.ERROR)
    # Each chain has a core, so further BLAS threads would only get in its way.
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1, "blas"):
        compiled = nutpie.compile_pymc_model(model)
        options = {"cores": 2, "progress_bar": False, "save_warmup": False, "seed": 1}
        nutpie.sample(compiled, draws=5, tune=5, chains=2, **options)
        rates = []
        for low_rank in (False, True):
            options["low_rank_modified_mass_matrix"] = low_rank
            seconds, trace = timed(lambda: nutpie.sample(compiled, draws=1000, chains=4, **options))
            rates.append(least_ess([trace.posterior[name].to_numpy() for name in names]) / seconds)
    return max(rates)


def rate_row(case, ours, theirs, target):
    return Row(case, ours, theirs, "nutpie", "ESS/s", target, more_is_better=True)


def mean_row(case, rows, target):
    """The geometric means of some rows."""
    ours, theirs = (math.prod(row[i] for row in rows) ** (1 / len(rows)) for i in (1, 2))
    return rate_row(case, ours, theirs, target)
