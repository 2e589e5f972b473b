"""The evidence, Bayes factors and discrete priors, against closed forms and Bayes' rule."""

import math

import numpy as np
import pytest
from scipy import integrate, special, stats

import credo
from credo import Normal

X = np.array([0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0])


def agrees(found, exact):
    value = getattr(found, "log_evidence", None) or found.log_value
    return found.ok and abs(value - exact) < 4 * found.error + 1e-9 < 0.1


def over(log_density, *ends):
    return (
        math.log(integrate.quad(lambda t: math.exp(log_density(t) + 20), *ends, points=[0])[0]) - 20
    )


@pytest.mark.parametrize(
    "prior",
    [
        Normal(1, 2),
        credo.Uniform(-1, 1),
        credo.Cauchy(0, 0.01),
        credo.Laplace(0, 0.3),
        credo.Mixture([Normal(0, 0.01), Normal(0, 3)]),
    ],
    ids=repr,
)
def test_the_evidence_under_any_proper_prior(prior):
    fit = credo.estimate(Normal, X, sd=2, priors={"mean": prior}, rng=0)
    ends = np.clip(prior.support, -8, 8)
    assert agrees(
        fit.evidence(), over(lambda m: prior.logpdf(m) + Normal(m, 2).logpdf(X).sum(), *ends)
    )


def test_a_point_null_beside_an_unknown_sd():
    # A normal prior on an sd is its positive half, and so twice as high.
    fit = credo.estimate(Normal, X, priors={"mean": Normal(0, 1), "sd": Normal(0, 3)}, rng=0)

    def given(spread):
        def density(sd):
            cov = (sd**2 + 1e-6) * np.eye(10) + spread
            return stats.multivariate_normal.logpdf(X, cov=cov) + stats.halfnorm.logpdf(sd, 0, 3)

        return over(density, 0, 20)

    assert agrees(fit.evidence(), given(1.0))
    assert agrees(factor := fit.bayes_factor(mean=0), given(1.0) - given(0.0))
    assert "as probable under" in factor.summary()
    null = credo.estimate(Normal, X, priors={"mean": 0, "sd": Normal(0, 3)}, rng=0)
    assert agrees(fit.bayes_factor(null), given(1.0) - given(0.0))
    with pytest.raises(credo.ParameterError, match="same values"):
        fit.bayes_factor(credo.estimate(Normal, X + 1, rng=0))


def test_closed_forms():
    fit = credo.estimate(
        credo.Uniform, [1.0, 3.0], low=0, priors={"high": credo.Uniform(0, 10)}, rng=0
    )
    assert agrees(fit.evidence(), math.log((1 / 3 - 1 / 10) / 10))
    fit = credo.estimate(credo.Multinomial, [[1, 2, 4]], priors=credo.Dirichlet([1, 2, 3]), rng=0)
    assert agrees(fit.evidence(), stats.dirichlet_multinomial.logpmf([1, 2, 4], [1, 2, 3], 7))
    fit = credo.estimate(credo.Binomial, [9], n=10, priors={"p": credo.Beta(1, 1)}, rng=0)
    assert agrees(fit.bayes_factor(p=0.5), math.log(1024 / 110))


def test_flat_priors_and_point_estimates_have_no_evidence():
    with pytest.raises(credo.ParameterError, match="proper"):
        credo.estimate(Normal, X, priors={"mean": credo.Flat()}, rng=0).evidence()
    with pytest.raises(credo.ParameterError, match="needs a posterior"):
        credo.estimate(Normal, X, method="mle").evidence()


def test_a_family_s_loo_is_that_of_its_exact_predictive():
    fit = credo.estimate(Normal, X, sd=2, priors={"mean": credo.Flat()}, rng=0)
    exact = stats.norm.logpdf(X, (X.sum() - X) / 9, 2 * math.sqrt(10 / 9))
    assert fit.loo().pointwise == pytest.approx(exact, abs=0.04)


def test_a_discrete_prior_gives_bayes_rule_exactly(tmp_path):
    chances, prior = np.array([0, 0.5, 0.8, 1]), np.array([0.1, 0.6, 0.2, 0.1])
    fit = credo.estimate(
        credo.Bernoulli, [1, 1, 1], priors={"p": dict(zip(chances, prior, strict=True))}, rng=0
    )
    joint = prior * chances**3
    assert fit.probabilities["p"].pmf(chances) == pytest.approx(joint / joint.sum())
    assert fit.coef["p"] == pytest.approx(joint @ chances / joint.sum())
    assert float(fit.evidence()) == pytest.approx(math.log(joint.sum()))
    assert float(fit.bayes_factor(p=0.5)) == pytest.approx(8 * joint.sum())
    assert fit.diagnostics.route == "exact"
    fit.save(tmp_path / "fit.credo")
    assert repr(credo.load(tmp_path / "fit.credo")) == repr(fit)
    fit.plot()


def test_unknown_trials_beside_an_unknown_chance():
    y, n = np.array([4, 6, 5]), np.arange(6, 60)
    priors = {"n": credo.Poisson(8), "p": credo.Beta(2, 2)}
    fit = credo.estimate(lambda n, p: credo.Binomial(n, p), y, priors=priors, rng=0)
    logs = stats.poisson.logpmf(n, 8) + np.log(special.comb(n[:, None], y)).sum(axis=1)
    logs += special.betaln(17, 3 * n - 13) - special.betaln(2, 2)
    shares = special.softmax(logs)
    assert fit.probabilities["n"].pmf(n) == pytest.approx(shares, abs=0.003)
    assert fit.coef["p"] == pytest.approx(shares @ (17 / (3 * n + 4)), abs=0.005)
    assert agrees(fit.evidence(), special.logsumexp(logs))


def test_a_prior_that_was_cut_off_before_the_data_is_refused():
    with pytest.raises(credo.FitError, match="far beyond"):
        credo.estimate(Normal, [500.0], sd=1, priors={"mean": credo.Poisson(3)})
