"""Censoring, truncation and extra zeros, for every family that takes them, against SciPy."""

import pickle

import mpmath as mp
import numpy as np
import pytest
from scipy import stats

import credo
from credo.data.read import as_chunks
from credo.families.modifiers.ranges import draw_between
from credo.families.registry import find_family
from credo.numerics.autodiff.graph import derivative, symbol
from credo.numerics.autodiff.program import run
from credo.regression.problem import OutcomeOptions, build_model
from credo.regression.roles import Roles
from tests.regression import worlds

TRUTH = {"Intercept": 0.9, "x": 0.5, "sigma": 0.8, "df": 4.0, "shape": 1.7, "precision": 6.0}
TRUTH["zero"] = 0.3
WITH_TAILS = [name for name in worlds.ALL if find_family(name).has_tails]
FROM_ZERO = [name for name in WITH_TAILS if find_family(name).support.low == 0]
OUTCOMES = {
    "right": "censored(y, high=b)",
    "left": "censored(y, low=a)",
    "interval": "interval(first, last)",
    "truncated": "truncated(y, low=a, high=b)",
    "entry": "surv(until, seen, entry=a)",
}
CASES = [
    (family, kind)
    for family in WITH_TAILS
    for kind in OUTCOMES
    if (family, kind) != ("normal", "entry") and (family, kind) != ("student", "entry")
]
CASES += [(family, "hurdle") for family in FROM_ZERO] + [
    ("poisson", "inflated"),
    ("negbinomial", "inflated"),
]
COMPILED = [
    ("gamma", "right"),
    ("normal", "interval"),
    ("weibull", "entry"),
    ("poisson", "inflated"),
]
COMPILED += [("lognormal", "truncated"), ("negbinomial", "hurdle"), ("loglogistic", "left")]


def observe(family, kind, truth, x, rng):
    """Rows as the modifier leaves them. The bounds do not depend on the truth."""
    low, high = worlds.outcome(family, TRUTH, np.zeros(1)).ppf([0.25, 0.8])
    discrete, rows = find_family(family).support.discrete, worlds.outcome(family, truth, x)
    least, most = rows.sf(low - discrete * (kind != "entry")), rows.sf(high)
    ends = {"truncated": (most, least), "entry": (0, least), "hurdle": (0, rows.sf(0))}
    y = rows.isf(rng.uniform(*ends.get(kind, (0, 1)), len(x)))
    if kind in ("hurdle", "inflated"):
        y *= rng.random(len(x)) > truth["zero"]
    table = {"x": x, "y": y, "a": np.full(len(x), low), "b": np.full(len(x), high)}
    table |= {"until": np.minimum(y, high), "seen": y <= high}
    exact = np.arange(len(x)) % 4 == 0
    first = np.select([exact, y < low, y <= high], [y, np.nan, low], high + discrete)
    return table | {
        "first": first,
        "last": np.select([exact, y < low, y <= high], [y, low - discrete, high], np.nan),
    }


def true_densities(family, kind, truth, table):
    rows, (y, low, high) = worlds.outcome(family, truth, table["x"]), map(table.get, "yab")
    step = find_family(family).support.discrete
    density = (rows.pmf if step else rows.pdf)(y)
    inside, zero = rows.cdf(high) - rows.cdf(low - step), truth.get("zero", 0)
    between = rows.cdf(np.nan_to_num(table["last"], nan=np.inf))
    between -= rows.cdf(np.nan_to_num(table["first"], nan=-np.inf) - step)
    return np.log(
        {
            "right": np.where(y >= high, rows.sf(high - step), density),
            "left": np.where(y <= low, rows.cdf(low), density),
            "interval": np.where(table["first"] == table["last"], density, between),
            "truncated": density / inside,
            "entry": np.where(y <= high, density, rows.sf(high)) / rows.sf(low),
            "hurdle": np.where(y == 0, zero, (1 - zero) * density / rows.sf(0)),
            "inflated": zero * (y == 0) + (1 - zero) * density,
        }[kind]
    )


def arguments(family, kind):
    zeros = None if kind in OUTCOMES else kind
    return f"{OUTCOMES.get(kind, 'y')} ~ x", {"family": family, "zeros": zeros}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("family", "kind"), CASES)
def test_the_traced_density_and_its_gradient_are_scipys(family, kind):
    rng = np.random.default_rng(0)
    table, (formula, options) = (
        observe(family, kind, TRUTH, rng.normal(size=60), rng),
        arguments(family, kind),
    )
    problem = build_model(formula, as_chunks(table), OutcomeOptions(**options), Roles())
    own, [(_, outcome)] = problem.model.family, problem.chunks.each(lambda chunk: chunk)
    names = [each.name for each in own.parameters]
    given = own.data(outcome) | {"eta": TRUTH["Intercept"] + TRUTH["x"] * table["x"]}
    inputs = [symbol(name) for name in ("eta", *names)]
    density = own.log_density(symbol("y"), *inputs, **{name: symbol(name) for name in own.columns})
    given = {symbol(name): value for name, value in (TRUTH | given).items()}
    value, *gradient = run([density, *(derivative(density, each) for each in inputs)], given)
    np.testing.assert_allclose(
        value, true_densities(family, kind, TRUTH, table), rtol=1e-9, atol=1e-12
    )
    for name, found in zip(["Intercept", *names], gradient, strict=True):
        up, down = (
            true_densities(family, kind, TRUTH | {name: TRUTH[name] + h}, table)
            for h in (1e-5, -1e-5)
        )
        np.testing.assert_allclose(found, (up - down) / 2e-5, rtol=1e-6, atol=1e-7)

    # Simulated outcomes have the mean and the tails that predictions and checks use.
    values = [np.full((1, 4000), value) for value in (1.1, *map(TRUTH.get, names))]
    known = {name: column[:1, None] for name, column in outcome.known.items()}
    draws, distribution = own.simulate(values, known, rng), own.outcome(values, known)
    middle = np.quantile(draws, 0.6, method="nearest")
    share = distribution.cdf(middle).item(0)
    assert abs(np.mean(draws <= middle) - share) < 4 * 0.5 / 4000**0.5
    assert share + distribution.sf(middle).item(0) == pytest.approx(1)
    if kind not in OUTCOMES and own.centre == "mean":
        assert abs(draws.mean() - own.mean(values).item(0)) < 4 * draws.std() / 4000**0.5


@pytest.mark.parametrize(
    ("family", "y", "side", "others", "exact"),
    [
        ("normal", 60.0, 1, [1.0], lambda: mp.ncdf(-60)),
        (
            "student",
            -1e6,
            -1,
            [1.0, 80.0],
            lambda: mp.betainc(40, 0.5, 0, 80 / mp.mpf(80 + 10**12), True) / 2,
        ),
        ("gamma", 900.0, 1, [3.0], lambda: mp.gammainc(3, 2700, mp.inf, True)),
        ("gamma", 1e-200, -1, [3.0], lambda: mp.gammainc(3, 0, mp.mpf(3e-200), True)),
        ("poisson", 400.0, 1, [], lambda: mp.gammainc(401, 0, 1, True)),
        ("negbinomial", 5000.0, 1, [2.0], lambda: mp.betainc(5001, 2, 0, mp.mpf(1) / 3, True)),
        ("weibull", 1e-200, -1, [3.0], lambda: mp.mpf(1e-200) ** 3),
        ("loglogistic", 1e200, 1, [3.0], lambda: mp.mpf(1e200) ** -3),
        ("beta", 1e-100, -1, [20.0], lambda: mp.betainc(10, 10, 0, mp.mpf(1e-100), True)),
    ],
)
def test_tails_past_the_smallest_double_are_exact(family, y, side, others, exact):
    with np.errstate(all="ignore"):
        found = find_family(family).log_tail(np.float64(y), float(side), 0.0, *others)
    assert found == pytest.approx(float(mp.log(exact())), rel=1e-12)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("family", "kind"), COMPILED)
def test_a_whole_analysis(family, kind, tmp_path):
    rng = np.random.default_rng(1)
    table, (formula, options) = (
        observe(family, kind, TRUTH, rng.normal(size=400), rng),
        arguments(family, kind),
    )
    best = credo.regress(formula, table, method="mle", **options)
    assert best.loglik == pytest.approx(true_densities(family, kind, dict(best.coef), table).sum())
    fit = credo.regress(formula, table, rng=0, **options)
    assert fit.diagnostics.ok
    assert max(abs(fit.coef[name] - TRUTH[name]) / sd for name, sd in fit.sd.items()) < 3.5
    assert fit.loo().elpd == pytest.approx(best.loglik - len(best.coef), abs=1)
    assert fit.check().fired == []
    fit.save(tmp_path / "fit.credo")
    for copy in (credo.load(tmp_path / "fit.credo"), pickle.loads(pickle.dumps(fit))):
        assert repr(copy) == repr(fit)
        assert copy.predict({"x": [0.5]}).equals(fit.predict({"x": [0.5]}))
    assert pickle.loads(pickle.dumps(fit.model.family)) == fit.model.family


def calibration(family, kind, fits, rng):
    """The truth's place in each posterior, for truths that are drawn from the priors."""
    (formula, options), levels = arguments(family, kind), []
    while len(levels) < fits:
        truth, priors = worlds.draw_truth(family, rng)
        for name in ("Intercept", "x"):  # Near the bounds, so that SciPy's tails do not underflow.
            truth[name] = rng.normal(TRUTH[name], 0.2)
            priors[name] = credo.Normal(TRUTH[name], 0.2)
        if options["zeros"]:
            truth["zero"], priors["zero"] = rng.beta(4, 6), credo.Beta(4, 6)
        table = observe(family, kind, truth, rng.normal(0, 0.7, 40), rng)
        try:
            fit = credo.regress(formula, table, priors=priors, rng=rng, **options)
        except credo.DataError:  # A rule on the data alone leaves calibration as it is.
            continue
        assert fit.diagnostics.ok
        levels.append([np.mean(fit.draws[name] < value) for name, value in truth.items()])
    return np.array(levels)


@pytest.mark.parametrize(("family", "kind"), COMPILED)
def test_calibration(family, kind):
    worlds.assert_uniform(calibration(family, kind, 30, np.random.default_rng(2)))


@pytest.mark.parametrize("family", ["poisson", "normal", "gamma"])
def test_a_truncated_outcome_is_predicted_as_it_is_seen(family):
    table = worlds.sample_table(family)
    table = {name: column[table["y"] >= 1] for name, column in table.items()}
    problem = build_model(
        "truncated(y, low=1) ~ x", as_chunks(table), OutcomeOptions(family), Roles()
    )
    own = problem.model.family
    inputs = [np.full((1, 1), value) for value in (0.9, *(TRUTH[p.name] for p in own.parameters))]
    wanted = worlds.outcome(family, TRUTH, 0.0).expect(lb=1, conditional=True)
    assert own.mean(inputs).item() == pytest.approx(wanted)


@pytest.mark.parametrize("rows", [100, 20_000])
def test_draws_within_a_range_have_its_distribution(rows):
    """Many are first drawn again, and few come from quantiles."""
    rng = np.random.default_rng(0)
    means, (low, high) = rng.normal(size=rows), (-0.5, 2.0)
    draws = draw_between(
        lambda inputs, _: credo.Normal(*inputs, 1), [means], {}, (low, high), rng.normal(means), rng
    )
    levels = stats.truncnorm.cdf(draws, low - means, high - means, means)
    assert stats.kstest(levels, "uniform").pvalue > 1e-3


def test_no_extra_zeros_is_an_estimate_on_its_bound():
    table = {"y": np.tile([0, 1, 1, 2, 2, 3], 20)}
    fit = credo.regress("y ~ 1", table, family="poisson", zeros="inflated", method="mle")
    assert fit.coef == pytest.approx({"Intercept": np.log(1.5), "zero": 0})


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"family": "gamma"}, 'is 0 in row 2.*zeros="hurdle"'),
        ("I(y / 3) ~ x", {"family": "beta"}, "is 0 in row 2.*trials=.*censor"),
        ("y ~ x", {"family": "gamma", "zeros": "inflated"}, 'zeros="hurdle"'),
        ("x ~ y", {"family": "poisson", "zeros": "hurdle"}, "no zeros"),
        ("y ~ x", {"family": "normal", "zeros": "hurdle"}, "counts or positive"),
        ("y ~ x", {"zeros": "hurdle"}, "needs a family"),
        ("y ~ x; zero ~ x", {"family": "poisson"}, 'Add zeros="inflated"'),
        ("y ~ x", {"family": "beta-binomial"}, "needs trials="),
        ("censored(y, low=5) ~ x", {}, "censored in every row"),
        ("surv(x, y > 9) ~ 1", {"family": "weibull"}, "event"),
        ("surv(x, y > 0) ~ 1", {"family": "logistic"}, "cannot be censored"),
        ("interval(y, x) ~ 1", {"family": "cox"}, "surv"),
        ("surv(x, y > 0) ~ 1", {}, "5 different times"),
    ],
)
def test_bad_input_names_the_way_out(formula, options, message):
    with pytest.raises(credo.CredoError, match=message):
        credo.regress(formula, {"x": [1, 2, 3, 4, 5], "y": [1, 0, 2, 3, 1]}, **options)


def test_a_normal_fit_to_skewed_amounts_suggests_other_families():
    amounts = {"y": np.random.default_rng(0).lognormal(0, 1, 200)}
    assert 'family="gamma"' in credo.regress("y ~ 1", amounts, method="mle").summary()
    assert not credo.regress("y ~ 1", amounts, family="normal", method="mle").notes
    assert not credo.regress("log(y) ~ 1", amounts, method="mle").notes
