import mpmath
import numpy as np
import pytest

import credo


def by_mpmath(x, y, weights, prior):
    """The textbook update in 80 digits: means, unit sds, shape, scale and log evidence."""
    with mpmath.workdps(80):
        x, y, w = (
            mpmath.matrix(x.tolist()),
            mpmath.matrix(y.tolist()),
            mpmath.diag(weights.tolist()),
        )
        loc = mpmath.matrix(prior.loc.tolist())
        kappa = mpmath.matrix(
            (prior.kappa * np.eye(len(loc)) ** (np.ndim(prior.kappa) == 0)).tolist()
        )
        unit = (kappa + x.T * w * x) ** -1
        mean = unit * (kappa * loc + x.T * w * y)
        squares = (y.T * w * y + loc.T * kappa * loc - mean.T * unit**-1 * mean)[0]
        rows = float(weights.sum())
        shape, scale = prior.shape + rows / 2, prior.scale + squares / 2
        evidence = (
            mpmath.log(mpmath.det(kappa) * mpmath.det(unit)) / 2
            + prior.shape * mpmath.log(prior.scale)
            - shape * mpmath.log(scale)
            + mpmath.loggamma(shape)
            - mpmath.loggamma(prior.shape)
            - rows / 2 * mpmath.log(2 * mpmath.pi)
        )
        sds = [mpmath.sqrt(unit[j, j]) for j in range(len(loc))]
        return np.array([*mean], float), np.array(sds, float), shape, float(scale), float(evidence)


def problem(kind):
    rng = np.random.default_rng(3)
    a, b, c = rng.normal(size=(3, 40))
    g, y = rng.choice(["p", "q", "r"], 40), rng.normal(size=40) + a - 2 * b
    if kind == "far":
        b, c, y = b + 1e9, c - 3e8, y + 1e9
    if kind == "collinear":
        c = a + b + 1e-7 * c
    columns = {"Intercept": a**0, "a": a, "b": b, "c": c, "g[q]": g == "q", "g[r]": g == "r"}
    table = {"y": y, "a": a, "b": b, "c": c, "g": g, "w": rng.uniform(0.2, 3, 40), "o": np.cos(a)}
    return table, np.column_stack(list(columns.values()))


@pytest.mark.parametrize("kind", ["plain", "far", "collinear"])
@pytest.mark.parametrize("kappa", [1e-14, 0.5, np.eye(6) + 0.3])
@pytest.mark.parametrize("intercept", [True, False])
def test_a_belief_matches_the_textbook_in_high_precision(kind, kappa, intercept):
    table, x = problem(kind)
    prior = credo.NormalInverseGamma(np.linspace(-1, 1, 6), kappa, 2, 3)
    mean, sds, shape, scale, evidence = by_mpmath(x, table["y"], table["w"], prior)
    belief = credo.Belief("linear", prior=prior, intercept=intercept)
    belief = belief.update(table["y"], table["w"], x=x[:, intercept:])
    tolerance = 1e-12 if kind == "plain" else 1e-6
    assert abs((belief.posterior.loc - mean) / sds).max() < tolerance
    np.testing.assert_allclose(
        belief.posterior.sd.mean, sds * np.sqrt(scale / (shape - 1)), tolerance
    )
    assert belief.log_evidence == pytest.approx(evidence, rel=tolerance)


@pytest.mark.parametrize("kind", ["plain", "far", "collinear"])
@pytest.mark.parametrize("kappa", [1e-14, np.eye(6) + 0.3])
def test_regress_takes_the_exact_route_with_weights_and_an_offset(kind, kappa):
    table, x = problem(kind)
    table["o"] = table["o"].round()
    prior = credo.NormalInverseGamma(np.linspace(-1, 1, 6), kappa, 2, 3)
    mean, sds, shape, scale, evidence = by_mpmath(x, table["y"] - table["o"], table["w"], prior)
    fit = credo.regress(
        "y ~ a + b + c + g + offset(o)",
        table,
        priors=prior,
        weights="w",
        weights_are="frequencies",
        rng=0,
    )
    assert fit.diagnostics.route == "exact"
    coef, sd = (np.array([*values.values()]) for values in (fit.coef, fit.sd))
    assert abs((coef[:-1] - mean) / sds).max() < 1e-6
    np.testing.assert_allclose(sd[:-1], sds * np.sqrt(scale / (shape - 1)), 1e-6)
    sigma = credo.Transformed(credo.InverseGamma(shape, scale=scale), "sqrt")
    np.testing.assert_allclose([coef[-1], sd[-1]], [sigma.mean, sigma.sd], 1e-6)
    assert fit.answer.log_evidence == pytest.approx(evidence, rel=1e-7)
    draws = np.array([values.ravel() for values in fit.draws.values()])
    assert (abs(draws.mean(axis=1) - coef) < 4.5 * sd / np.sqrt(draws.shape[1])).all()
    np.testing.assert_allclose(draws.std(axis=1), sd, rtol=0.06)


@pytest.mark.parametrize("formula", ["y ~ a * b", "y ~ 0 + g + I(3 * a)", "y ~ 0 + a + b"])
def test_the_prior_is_on_the_printed_coefficients(formula):
    table, _ = problem("plain")
    a, b, g = (table["a"] + 5, table["b"] - 2, table["g"])
    columns = {
        "y ~ a * b": [a**0, a, b, a * b],
        "y ~ 0 + g + I(3 * a)": [g == "p", g == "q", g == "r", 3 * a],
        "y ~ 0 + a + b": [a, b],
    }[formula]
    x, table = np.column_stack(columns), table | {"a": a, "b": b}
    prior = credo.NormalInverseGamma(np.arange(len(columns)), 2.0, 2, 3)
    mean, _, shape, scale, evidence = by_mpmath(x, table["y"], np.ones(40), prior)
    fit = credo.regress(formula, table, priors=prior, method="map")
    sigma = np.sqrt(scale / (shape + 1 + len(columns) / 2))
    np.testing.assert_allclose([*fit.coef.values()], [*mean, sigma], rtol=1e-10)
    assert fit.answer.log_evidence == pytest.approx(evidence, rel=1e-11)
    assert fit.loglik == pytest.approx(credo.Normal(x @ mean, sigma).logpdf(table["y"]).sum())


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ a + b", {}, '3 coefficients are "Intercept", "a" and "b"'),
        ("y ~ a", {"family": "student"}, "student family"),
        ("y ~ a", {"se": "w"}, "known standard errors"),
        ("y ~ a + (1 | g)", {}, "group terms"),
        ("y ~ a", {"method": "mle"}, "no prior"),
    ],
)
def test_a_model_that_is_not_conjugate_is_refused(formula, options, message):
    prior = credo.NormalInverseGamma([0, 0], 1, 2, 3)
    with pytest.raises(credo.ParameterError, match=message):
        credo.regress(formula, problem("plain")[0], priors=prior, **options)


def test_a_saved_fit_keeps_its_closed_form(tmp_path):
    prior = credo.NormalInverseGamma({"a": 1, "Intercept": 0}, np.diag([50.0, 1]), 2, 3)
    fit = credo.regress("y ~ a", table := problem("plain")[0], priors=prior, rng=0)
    fit.save(tmp_path / "fit.credo")
    loaded = credo.load(tmp_path / "fit.credo")
    assert (loaded.coef, loaded.sd, loaded.posterior) == (fit.coef, fit.sd, fit.posterior)
    ordered = credo.NormalInverseGamma([0, 1], np.diag([1, 50.0]), 2, 3)
    belief = credo.Belief("linear", prior=ordered).update(table, column="y", x="a")
    np.testing.assert_allclose(belief.posterior.loc, loaded.posterior.loc, rtol=1e-12)
    np.testing.assert_allclose(belief.posterior.kappa, loaded.posterior.kappa, rtol=1e-12)
