"""Default priors give way, and the user's own are obeyed and checked."""

import numpy as np
import pytest

import credo

FAR = [
    (credo.StudentT(60, 3, 2), "df", 20, {}),
    (credo.NegativeBinomial(3000, 0.97), "r", 4, {}),
    (credo.BetaBinomial(50, 4000, 2000), "a", 60, {"n": 50}),
]


@pytest.mark.parametrize(("truth", "name", "weight", "known"), FAR, ids=["df", "r", "a"])
@pytest.mark.parametrize("method", ["map", "posterior"])
def test_a_default_gives_way_to_data_that_settle_a_parameter(
    truth, name, weight, known, method, tmp_path
):
    x = truth.quantile((np.arange(20_000) + 0.5) / 20_000)
    weights = np.full(len(x), weight)
    best = credo.estimate(type(truth), x, weights, method="mle", **known)
    # These likelihoods level off, so a prior can only be nearly flat.
    level = {each: credo.Exponential(rate=0.01 / value) for each, value in best.coef.items()}
    fit, flat = (
        credo.estimate(type(truth), x, weights, method=method, priors=priors, rng=0, **known)
        for priors in (None, level)
    )
    for each, value in flat.coef.items():
        assert fit.coef[each] == pytest.approx(value, abs=0.3 * best.sd[each])
    fit.save(tmp_path / "fit.credo")
    assert credo.load(tmp_path / "fit.credo").record()["priors"][name].endswith(", widened *")


@pytest.mark.parametrize("unit", [1e-80, 1.0, 1e80])
def test_a_default_sd_follows_a_mean_that_the_user_holds_far_away(unit):
    x = unit * np.random.default_rng(0).normal(size=400)
    prior = credo.Normal(1000 * unit, unit)
    fit = credo.estimate(credo.Normal, x, priors={"mean": prior}, rng=0)
    flat = credo.estimate(credo.Normal, x, priors={"mean": prior, "sd": credo.Flat()}, rng=0)
    assert fit.priors["mean"] == prior
    assert fit.coef["sd"] == pytest.approx(flat.coef["sd"], abs=0.3 * flat.sd["sd"])


def test_ordinary_tables_keep_their_defaults():
    rng = np.random.default_rng(1)
    truths = (
        credo.Normal(1, 2),
        credo.Gamma(2, rate=3),
        credo.StudentT(4),
        credo.NegativeBinomial(3, 0.3),
    )
    for truth in truths:
        for rows in (5, 15, 60, 1000):
            fit = credo.estimate(type(truth), truth.sample(rows, rng=rng), method="map")
            assert "widened" not in fit.summary()


@pytest.mark.parametrize(
    ("name", "prior", "conflict"),
    [
        ("mean", credo.Normal(5, 0.5), True),
        ("mean", credo.Normal(1, 0.5), False),
        ("mean", credo.Normal(0.2, 0.001), False),
        ("mean", credo.Uniform(1, 2), True),
        ("sd", credo.Exponential(rate=100), True),
        ("sd", credo.HalfCauchy(0.1), False),
    ],
)
def test_the_summary_says_when_a_prior_conflicts_with_the_data(name, prior, conflict):
    x = credo.Normal(0, 1).quantile((np.arange(100) + 0.5) / 100)
    fit = credo.estimate(credo.Normal, x, priors={name: prior}, rng=0)
    assert (f'Your prior on "{name}" conflicts with the data' in fit.summary()) == conflict
