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


def test_the_default_shrinks_a_wide_table_and_says_so(tmp_path):
    fit, (_, new) = credo.regress("y ~ .", wide(50, SPARSE)[1], rng=0), wide(500, SPARSE, 1)
    score, text = fit.score(new), str(fit.summary())
    assert fit.diagnostics.ok
    assert score.rmse < 1.35  # The noise is 1, and the mean alone gives 2.9.
    assert score.coverage > 0.88
    assert "too many slopes" in text
    assert text.index("\nx0 ") < text.index("\nx2 ") < text.index("60 more")
    fit.save(tmp_path / "wide.credo")
    assert str(credo.load(tmp_path / "wide.credo").summary()) == text


def test_a_named_slope_and_fixed_defaults_are_not_shrunk():
    table = wide(150, SPARSE[:40])[1]
    named = credo.regress("y ~ .", table, method="map", priors={"x5": credo.Flat()})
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
