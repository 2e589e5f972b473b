"""Slopes whose shrinkage is learned, against quadrature, importance sampling and held-out rows."""

import numpy as np
import polars as pl
import pytest

import credo


def wide(rows, slopes, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((len(slopes), rows))
    table = {f"x{j}": column for j, column in enumerate(x)}
    return x, table | {"y": slopes @ x + rng.standard_normal(rows)}


SPARSE = np.append([2.0, -1.5, 1.0], np.zeros(77))


def test_a_ridge_against_quadrature():
    x, table = wide(15, np.full(70, 0.2))
    priors = {"coef": credo.Ridge(), "sigma": credo.HalfNormal(1), "sd(coef)": credo.HalfNormal(1)}
    fit = credo.regress("y ~ 0 + .", table, priors=priors, rng=0)
    x, grid = x / x.std(axis=1, ddof=1, keepdims=True), np.arange(0.005, 4, 0.01)
    values, vectors = np.linalg.eigh(x.T @ x)
    spreads = np.sqrt(grid[:, None, None] ** 2 + grid[:, None] ** 2 * values)
    density = credo.Normal(0, spreads).pdf(table["y"] @ vectors).prod(axis=2)
    density *= np.outer(*[credo.HalfNormal(1).pdf(grid)] * 2) * 0.01**2
    assert fit.diagnostics.ok
    for name, margin in (("sigma", density.sum(axis=1)), ("sd(coef)", density.sum(axis=0))):
        assert fit.coef[name] == pytest.approx(
            grid @ margin / margin.sum(), abs=0.12 * fit.sd[name]
        )
    assert fit.evidence().log_evidence == pytest.approx(np.log(density.sum()), abs=0.05)


def test_a_horseshoe_against_importance_sampling():
    x, table = wide(12, np.array([1.0, 0.0, 0.3]))
    priors = {"coef": credo.Horseshoe(), "sigma": 1.0}
    fit = credo.regress("y ~ 0 + .", table, priors=priors, rng=0)
    rng, unit = np.random.default_rng(1), fit.model.unit
    sds = abs(rng.standard_cauchy(100_000) * rng.standard_cauchy((3, 100_000))) * unit / 12**0.5
    slopes = rng.standard_normal(sds.shape) * (sds**-2 + (2.5 * unit) ** -2) ** -0.5
    slopes /= x.std(axis=1, ddof=1, keepdims=True)
    weights = np.exp(credo.Normal(slopes.T @ x, 1).logpdf(table["y"]).sum(axis=1))
    assert fit.diagnostics.ok
    for name, mean in zip(table, slopes @ weights / weights.sum(), strict=False):
        assert fit.coef[name] == pytest.approx(mean, abs=0.12 * fit.sd[name])
    assert fit.evidence().log_evidence == pytest.approx(np.log(weights.mean()), abs=0.08)


def mixed(fixed_sd=None):
    """A fit, and draws from its prior with the Gaussian of the rows that each of them gives."""
    x, table = wide(10, SPARSE[:22], seed=3)
    x[1] = table["x1"] = x[0] + 0.3 * x[1]
    table |= {"w": np.resize([0.5, 1.0, 2.0], 10)}
    priors = {"Intercept": credo.Normal(1, 2), "x21": credo.Normal(0.5, 1)}
    priors |= {"sigma": credo.LogNormal(0, 0.5)} | ({"sd(coef)": fixed_sd} if fixed_sd else {})
    options = {"weights": "w", "weights_are": "precisions", "draws": 12_000, "rng": 0}
    fit = credo.regress("y ~ . - w", table, priors=priors, **options)
    rng, unit, count = np.random.default_rng(1), fit.model.unit, 60_000
    sigma, sd = rng.lognormal(0, 0.5, count), rng.exponential(2 * unit / 21**0.5, count)
    sd = np.full(count, fixed_sd) if fixed_sd else sd
    large = rng.random((21, count)) < rng.beta(1, 2.1, count)
    large = large * unit * rng.choice([0.15, 0.225, 0.3375, 0.5], count)
    spreads = fit.model.design.sd[1:22, None] * (10 / 9) ** 0.5
    variances = np.vstack([(sd**2 + large**2) / spreads**2, np.ones(count)]).T
    covariance = 4 + (x.T * variances[:, None]) @ x
    precision = np.linalg.inv(covariance + sigma[:, None, None] ** 2 * np.diag(1 / table["w"]))
    scores = precision @ (misses := table["y"] - 1 - 0.5 * x[21])
    weights = np.exp((np.linalg.slogdet(precision)[1] - scores @ misses) / 2)
    means = np.column_stack([variances * (scores @ x.T) + 0.5 * (np.arange(22) == 21), sigma, sd])
    return fit, weights / weights.sum(), means, scores, precision.diagonal(axis1=1, axis2=2)


def test_the_default_mixture_against_importance_sampling():
    fit, weights, means, *_ = mixed()
    assert (fit.diagnostics.route, fit.diagnostics.ok) == ("gibbs", True)
    error = (1 / fit.diagnostics.bulk_ess + weights @ weights) ** 0.5
    names = [*(f"x{j}" for j in range(22)), "sigma", "sd(coef)"]
    for name, mean in zip(names, weights @ means, strict=True):
        assert fit.coef[name] == pytest.approx(mean, abs=4 * error * fit.sd[name]), name


def test_its_cross_validation_against_the_same():
    fit, weights, _, scores, precisions = mixed(fixed_sd=2.0)
    alone = credo.Normal(0, precisions**-0.5).pdf(scores / precisions)
    loo = fit.loo(rng=0, refits=0)
    assert loo.ok
    assert loo["elpd"] == pytest.approx(-np.log(weights @ (1 / alone)), abs=0.03)
    with pytest.raises(credo.ParameterError, match="Ridge"):
        fit.evidence()


def test_the_default_is_the_same_in_any_units_and_at_any_threads():
    table = wide(30, SPARSE[:25])[1]
    fit = credo.regress("y ~ .", table, rng=0, threads=1)
    assert fit.coef == credo.regress("y ~ .", table, rng=0, threads=2).coef
    moved = {"x0": 1e6 * table["x0"] + 1e9, "y": 1e-3 * table["y"] - 7}
    other = credo.regress("y ~ .", table | moved, rng=0)
    assert 1e9 * other.coef["x0"] == pytest.approx(fit.coef["x0"], abs=0.15 * fit.sd["x0"])


def test_an_exact_fit_among_many_slopes_is_found_and_noted():
    x, table = wide(40, SPARSE)
    fit = credo.regress("y ~ .", table | {"y": SPARSE @ x}, rng=0)
    assert fit.diagnostics.ok
    assert fit.coef["x1"] == pytest.approx(-1.5, abs=1e-5)
    assert "outcome exactly" in fit.notes[-1]


@pytest.mark.parametrize(
    ("slopes", "form"), [(np.full(40, 0.3), "a ridge."), (4.0 * np.eye(40)[0], "a horseshoe.")]
)
def test_classes_that_many_slopes_separate_get_a_prior_that_suits_them(slopes, form, tmp_path):
    table = wide(40, slopes, seed=1)[1]
    fit = credo.regress("y ~ .", table | {"y": 1 * (table["y"] > 0)}, rng=0)
    assert fit.diagnostics.ok
    assert form in fit.notes[0]
    fit.save(tmp_path / "fit.credo")
    assert str(credo.load(tmp_path / "fit.credo")) == str(fit)


def test_the_default_shrinks_a_wide_table_and_says_so(tmp_path):
    fit, (_, new) = credo.regress("y ~ .", wide(50, SPARSE)[1], rng=0), wide(500, SPARSE, 1)
    score, text = fit.score(new), str(fit.summary())
    assert fit.diagnostics.ok
    assert score.rmse < 1.35  # The noise is 1, and the mean alone gives 2.9.
    assert score.coverage > 0.92
    assert "too many slopes" in text
    assert text.index("\nx0 ") < text.index("\nx2 ") < text.index("60 more")
    fit.save(tmp_path / "wide.credo")
    assert str(credo.load(tmp_path / "wide.credo").summary()) == text


def test_a_named_slope_and_fixed_defaults_are_not_shrunk():
    table = wide(150, SPARSE[:40])[1]
    named = credo.regress("y ~ .", table, priors={"x5": credo.Flat()}, rng=0)
    assert named.sd["x5"] > 1.3 * named.sd["x6"]
    assert (
        "sd(coef)" not in credo.regress("y ~ .", table, method="map", default_priors="fixed").coef
    )


def test_a_horseshoe_from_the_command_line_beside_other_terms(cli, tmp_path):
    _, table = wide(200, SPARSE[:6])
    table |= {"y": 1 * (table["y"] > 0), "g": np.arange(200) % 8}
    pl.DataFrame(table).write_csv(data := tmp_path / "rows.csv")
    formula, path = "y ~ . - x5 + s(x5, k=6) + (1 | g)", tmp_path / "fit.credo"
    done = cli("fit", data, formula, "--prior", "coef=Horseshoe()", "--seed", "0", "--save", path)
    assert (done.status, "Horseshoe()" in done.out) == (0, True), done.err
    assert credo.load(path).plan.priors == {"coef": credo.Horseshoe()}


@pytest.mark.parametrize(
    ("formula", "priors", "method", "message"),
    [
        ("y ~ .", {"x0": credo.Ridge()}, "posterior", "all the slopes"),
        ("y ~ 1", {"coef": credo.Ridge()}, "posterior", "no slopes"),
        ("y ~ .", {"coef": credo.Ridge()}, "mle", "is a prior"),
        ("y ~ .", {"coef": credo.Horseshoe()}, "map", "no mode"),
    ],
)
def test_shrinkage_is_refused_where_it_means_nothing(formula, priors, method, message):
    with pytest.raises(credo.ParameterError, match=message):
        credo.regress(formula, wide(20, SPARSE[:3])[1], priors=priors, method=method)


def test_an_exact_fit_under_a_learned_scale_is_refused():
    x = np.random.default_rng(0).normal(size=(40, 100))
    table = {f"x{j}": column for j, column in enumerate(x)} | {"y": x[:3].sum(axis=0)}
    with pytest.raises(credo.FitError, match="no noise to shrink"):
        credo.regress("y ~ .", table, priors={"coef": credo.Ridge()})
