import numpy as np
import pytest
from scipy import integrate, special, stats

import credo
from credo.analysis.prior_draws import JointPrior


def agrees(evidence, truth):
    assert evidence.error < 0.03
    assert abs(evidence.log_evidence - truth) < 4 * evidence.error + 1e-6


def test_evidence_is_the_conjugate_closed_form(simulate):
    data = simulate("normal", 40).assign(a=lambda rows: 50 + 20 * rows.a)
    design = np.c_[np.ones(40), data.a, data.g == "q", data.g == "r"]
    priors = {"Intercept": credo.Normal(5, 10), "coef": credo.Normal(0, 2), "sigma": 1.3}
    covariance = design @ np.diag([100, 4, 4, 4]) @ design.T + 1.3**2 * np.eye(40)
    truth = stats.multivariate_normal(np.full(40, 5), covariance).logpdf(data.y)
    agrees(credo.regress("y ~ a + g", data, priors=priors, rng=0).evidence(), truth)

    prior = credo.NormalInverseGamma(np.zeros(4), 0.01, 2.0, 3.0)
    scale = 1.5 * (np.eye(40) + design @ design.T / 0.01)
    truth = stats.multivariate_t(np.zeros(40), scale, 4).logpdf(data.y)
    agrees(credo.regress("y ~ a + g", data, priors=prior, rng=0).evidence(), truth)


def test_default_priors_and_a_truncated_one_are_normalised(simulate):
    data = simulate("normal", 25).assign(y=lambda rows: 1000 * rows.y)
    y, sy, x = data.y, data.y.std(), (data.a - data.a.mean()) / data.a.std()
    spread = (2.5 * sy) ** 2 * (1 + np.outer(x, x))
    sigmas = np.linspace(300, 4000, 400)
    logs = [
        stats.multivariate_normal.logpdf(y - y.mean(), cov=spread + s * s * np.eye(25))
        for s in sigmas
    ]
    cases = {
        None: stats.expon(0, sy),
        credo.Normal(500, 1000): stats.truncnorm(-0.5, np.inf, 500, 1000),
    }
    for prior, density in cases.items():
        truth = special.logsumexp(logs + density.logpdf(sigmas)) + np.log(sigmas[1] - sigmas[0])
        priors = None if prior is None else {"sigma": prior}
        agrees(credo.regress("y ~ a", data, priors=priors, rng=0).evidence(), truth)


def test_cut_points_alone_give_the_dirichlet_multinomial():
    counts = np.array([7, 2, 11, 5])
    fit = credo.regress(
        "y ~ 1", {"y": range(4), "n": counts}, family="ordinal-logit", weights="n", rng=0
    )
    truth = (
        special.gammaln(counts + 1).sum() + special.gammaln(4) - special.gammaln(counts.sum() + 4)
    )
    agrees(fit.evidence(), truth)


def test_unlike_priors_on_cut_points_are_normalised_over_their_order():
    data = {"y": range(3), "n": [4, 3, 5]}
    priors = {"cut[1]": credo.Normal(0, 1), "cut[2]": credo.Normal(0.5, 2)}
    fit = credo.regress("y ~ 1", data, family="ordinal-logit", weights="n", priors=priors, rng=0)
    low, high = np.meshgrid(*[np.linspace(-8, 8, 801)] * 2)
    first, second = special.expit(low), special.expit(high)
    likelihood = first**4 * (second - first).clip(0) ** 3 * (1 - second) ** 5
    mass = (likelihood * stats.norm.pdf(low) * stats.norm.pdf(high, 0.5, 2)).sum() * 0.02**2
    agrees(fit.evidence(), np.log(mass / stats.norm.cdf(0.5 / 5**0.5)))


def test_a_bounded_prior_and_an_offset():
    data = {"y": [3, 0, 5, 2], "t": [1.0, 0.5, 2.0, 1.0]}
    priors = {"Intercept": credo.Uniform(0, 1)}
    fit = credo.regress("y ~ offset(log(t))", data, family="poisson", priors=priors, rng=0)
    mass, _ = integrate.quad(
        lambda b: stats.poisson.pmf(data["y"], np.exp(b) * np.array(data["t"])).prod(), 0, 1
    )
    agrees(fit.evidence(), np.log(mass))


def test_group_effects_are_integrated_out(simulate):
    data = simulate("normal", 60, groups=10)
    same, x = np.equal.outer(*[data.site.to_numpy()] * 2), data.a.to_numpy()
    priors = {"Intercept": credo.Normal(10, 3), "a": credo.Normal(0, 1), "sigma": 1.0}
    priors["sd(Intercept|site)"] = credo.HalfNormal(2)
    taus, rest = np.linspace(0.005, 5.995, 600), 9 + np.outer(x, x) + np.eye(60)
    logs = [stats.multivariate_normal.logpdf(data.y - 10, cov=rest + t * t * same) for t in taus]
    truth = special.logsumexp(logs + stats.halfnorm.logpdf(taus, 0, 2)) + np.log(0.01)
    agrees(credo.regress("y ~ a + (1 | site)", data, priors=priors, rng=0).evidence(), truth)


def test_evidence_is_the_likelihood_averaged_over_draws_from_the_priors(simulate):
    data = simulate("logistic", 9, groups=3).assign(a=lambda rows: rows.a + 2)
    fit = credo.regress("y ~ a + (1 + a + b | site)", data, rng=0)
    centred = JointPrior(fit.priors).sample(100_000, np.random.default_rng(0))
    draws = dict(zip(fit.model.names, fit.model.printed(centred), strict=True))
    likelihood = 1.0
    for y, a, b, _, site in data.itertuples(index=False):
        own = [draws[f"{name}|site[{site}]"] for name in ("Intercept", "a", "b")]
        eta = draws["Intercept"] + own[0] + (draws["a"] + own[1]) * a + own[2] * b
        likelihood = likelihood * special.expit(eta if y else -eta)
    found, error = fit.evidence(), stats.sem(likelihood) / likelihood.mean()
    assert (
        abs(found.log_evidence - np.log(likelihood.mean())) < 4 * np.hypot(error, found.error) < 0.2
    )


def test_flat_priors_have_no_evidence(simulate):
    fit = credo.regress("y ~ a", simulate("normal"), priors={"a": credo.Flat()}, rng=0)
    with pytest.raises(credo.ParameterError, match=r'proper priors.*"a"'):
        fit.evidence()


def test_many_rows_give_an_evidence_within_its_error():
    """They take the Gaussian route. The truth is importance sampling from the same Gaussian."""
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(60_000), rng.normal(size=(60_000, 12))])
    y = 1.0 * (0.1 * x.sum(axis=1) + rng.logistic(size=len(x)) > 0)
    data, prior = {f"x{j}": x[:, j] for j in range(1, 13)} | {"y": y}, credo.Normal(0, 2)
    fit = credo.regress("y ~ .", data, priors={"Intercept": prior, "coef": prior}, rng=0)
    chances = special.expit(x @ (mean := np.array([*fit.coef.values()])))
    gaussian = stats.multivariate_normal(mean, np.linalg.inv(x.T * (chances * (1 - chances)) @ x))
    eta = x @ (points := gaussian.rvs(100, random_state=1)).T
    joint = y @ eta - np.logaddexp(0, eta).sum(axis=0) + stats.norm(0, 2).logpdf(points).sum(axis=1)
    ratios, found = joint - gaussian.logpdf(points), fit.evidence()
    assert found.diagnostics.route == "gaussian"
    error = np.hypot(found.error, ratios.std() / 10)
    assert abs(float(found) - special.logsumexp(ratios, b=0.01)) < 3 * error
