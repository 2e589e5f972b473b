"""What must hold for every distribution of one number. New families are found by themselves.

Each random check has a false-alarm rate below 1 in 10,000, and all are seeded.
"""

import math
import pickle
from importlib import import_module
from itertools import pairwise
from pkgutil import walk_packages

import numpy as np
import pytest
from scipy import integrate

import credo
from credo import Mixture, Transformed, Truncated
from credo.distributions.core.domains import WholeNumbers
from credo.distributions.core.family import Parametric
from credo.distributions.derived.compound import Compound
from credo.numerics.autodiff.graph import derivative, symbol
from credo.numerics.autodiff.program import run

MODULES = [
    import_module(found.name)
    for found in walk_packages(credo.distributions.__path__, "credo.distributions.")
]
CLASSES = {kind for module in MODULES for kind in vars(module).values() if isinstance(kind, type)}
PUBLIC = sorted((kind for kind in CLASSES if kind.__name__ in credo.__all__), key=repr)
FAMILIES = [kind for kind in PUBLIC if issubclass(kind, Parametric)]
NO_CLOSED_TAILS = {
    "Beta",
    "Cauchy",
    "ChiSquared",
    "Gamma",
    "HalfCauchy",
    "InverseGamma",
    "StudentT",
}
NO_CLOSED_TAILS |= {"BetaBinomial", "Binomial", "NegativeBinomial", "Poisson"}
LEVELS = np.array([0.001, 0.03, 0.2, 0.45, 0.7, 0.93, 0.999])


def member(family, nudge=1.0):
    """Ordinary values from each parameter's domain, which rise so that a low is below its high."""

    def value(place, domain):
        if isinstance(domain, WholeNumbers):
            return 20
        return (0.35 if domain.high == 1 else 5.5 + 1.25 * place) * nudge

    pairs = enumerate(family.parameters.items())
    return family(**{name: value(place, domain) for place, (name, domain) in pairs})


COMPOUNDS = [
    credo.Normal(1, 1) + credo.Exponential(rate=2),
    credo.Binomial(5, 0.3) + credo.Binomial(7, 0.6),
    Truncated(credo.Normal(1, 2), 0, 3),
    Truncated(credo.Gamma(2, rate=1), low=900),
    Truncated(credo.Poisson(4), 1, 9),
    Transformed(credo.Beta(2, 5), "logit"),
    Transformed(credo.Gamma(7, rate=2), "reciprocal", shift=3, scale=-2),
    Transformed(credo.Exponential(rate=2), shift=1, scale=-3),
    Mixture([credo.Normal(0, 1), credo.Logistic(4, 0.5)], [0.7, 0.3]),
    Mixture([credo.Poisson(0), credo.Binomial(12, 0.4)], [0.25, 0.75]),
]
every = pytest.mark.parametrize("d", [*map(member, FAMILIES), *COMPOUNDS], ids=repr)
every_family = pytest.mark.parametrize("family", FAMILIES, ids=lambda kind: kind.__name__)


def total(d, f):
    """∫ f × density, by a route that shares nothing with ``expect``."""
    if d.discrete:
        k = np.arange(400.0)
        return float(np.sum(d.pmf(k) * f(k)))
    edges = [d.support[0], *d.quantile(LEVELS), d.support[1]]
    if isinstance(d, credo.LogNormal):  # Its tail spans too many orders for plain quadrature.
        edges = np.exp(d.log_mean + d.log_sd * np.arange(-8, 22, 0.25))
    pieces = pairwise(edges)
    return sum(integrate.quad(lambda x: d.pdf(x) and d.pdf(x) * f(x), *ends)[0] for ends in pieces)


def test_the_battery_leaves_nothing_out():
    assert len(FAMILIES) >= 22
    assert {type(d) for d in COMPOUNDS} == {kind for kind in PUBLIC if issubclass(kind, Compound)}


@every
def test_moments_and_entropy_match_quadrature(d):
    assert total(d, lambda x: 1.0) == pytest.approx(1, rel=1e-8)
    entropy = total(d, lambda x: -np.maximum(d.logpdf(x), -1e9))
    assert d.entropy() == pytest.approx(entropy, rel=1e-7)
    assert d.expect(lambda x: x) == pytest.approx(d.mean, rel=1e-9, nan_ok=True)
    if math.isfinite(d.mean):
        assert d.mean == pytest.approx(total(d, lambda x: x), rel=1e-7)
        assert d.var == pytest.approx(total(d, lambda x: (x - d.mean) ** 2), rel=1e-7)
        assert d.sd**2 == pytest.approx(d.cov)
    assert d.logpdf(d.mode) >= d.logpdf(d.quantile(np.linspace(0.001, 0.999, 60))).max() - 1e-12


@every
def test_tails_agree_with_the_density_and_each_other(d):
    x = d.quantile(LEVELS)
    if d.discrete:
        between = d.pmf(np.arange(x[1], x[5] + 1)).sum()
    else:
        between = integrate.quad(d.pdf, x[1], x[2], points=d.quantile([0.05, 0.1]))[0]
    assert d.probability(x[1], x[5 if d.discrete else 2]) == pytest.approx(between, rel=1e-8)
    np.testing.assert_allclose(d.cdf(x) + d.sf(x), 1, rtol=1e-12)
    np.testing.assert_allclose(np.exp(d.logcdf(x)), d.cdf(x), rtol=1e-12)
    np.testing.assert_allclose(np.exp(d.logsf(x)), d.sf(x), rtol=1e-12)


@every
def test_quantile_inverts_cdf(d):
    x = d.quantile(LEVELS)
    if d.discrete:
        assert np.all((d.cdf(x) >= LEVELS) & (d.cdf(x - 1) < LEVELS))
        np.testing.assert_array_equal(d.quantile(d.cdf(x)), x)
    else:
        np.testing.assert_allclose(d.cdf(x), LEVELS, rtol=1e-9)
    np.testing.assert_allclose(d.quantile(1 - LEVELS, upper=True), x, rtol=1e-9)
    np.testing.assert_allclose(d.interval(0.94), d.quantile([0.03, 0.97]), rtol=1e-9)
    assert d.quantile([0, 1]).tolist() == [d.quantile(0), d.quantile(1)] == list(d.support)


@every
def test_numbers_arrays_and_tables_agree_even_at_the_edges(d):
    low, high = d.support
    x = [math.nan, -math.inf, math.inf, low - 1, high + 1, low, high, 2.5, *d.quantile(LEVELS)]
    cases = [(name, x) for name in ("logpdf", "cdf", "sf", "logcdf", "logsf")]
    for name, points in [*cases, ("quantile", [math.nan, 0, 1, 1e-200, *LEVELS])]:
        method = getattr(d, name)
        single = [method(float(point)) for point in points]
        assert {type(value) for value in single} == {float}
        assert np.isnan(single).tolist() == [True] + [False] * (len(points) - 1)
        np.testing.assert_allclose(method(points), single, rtol=1e-11)
        np.testing.assert_allclose(method(np.tile(points[-8:], 50))[:8], single[-8:], rtol=1e-11)
    assert d.pdf([-math.inf, math.inf, low - 1, high + 1]).tolist() == [0] * 4
    assert d.cdf([-math.inf, low - 1, high, math.inf]).tolist() == [0, 0, 1, 1]
    assert d.cdf([]).shape == d.quantile([]).shape == d.logpdf([]).shape == (0,)


@every
@pytest.mark.parametrize("bulk", [False, True])
def test_draws_follow_the_cdf(d, bulk, monkeypatch):
    size = 20_000
    if bulk:  # Small pieces take the route of many draws, without the wait for compiling.
        monkeypatch.setattr(credo.distributions.core.base, "_NUMBERS_A_PIECE", 4096)
    draws, x = d.sample(size, rng=1), d.quantile(LEVELS)
    share, expected = (draws[:, None] <= x).mean(axis=0), d.cdf(x)
    assert np.all(abs(share - expected) <= 4.9 * np.sqrt(expected * (1 - expected) / size) + 1e-12)
    assert (draws.dtype.kind == "i") == d.discrete
    np.testing.assert_array_equal(d.sample(size, rng=1), draws)
    assert type(d.sample(rng=0)) is (int if d.discrete else float)


@every
def test_derivatives_are_those_of_the_log_density(d):
    if d.discrete:
        with pytest.raises(credo.ParameterError, match="whole values"):
            d.derivatives(1.0)
        return
    x = d.quantile(LEVELS[1:-1])
    step = 1e-5 * (d.quantile(LEVELS[1:-1] + 0.02) - x)
    first, second = d.derivatives(x)
    slope = (d.logpdf(x + step) - d.logpdf(x - step)) / (2 * step)
    bend = (d.derivatives(x + step)[0] - d.derivatives(x - step)[0]) / (2 * step)
    np.testing.assert_allclose(first, slope, rtol=1e-5, atol=1e-7)
    np.testing.assert_allclose(second, bend, rtol=1e-3, atol=1e-7)


@every
def test_it_saves_pickles_and_cannot_change(d, tmp_path):
    d.save(tmp_path / "d.credo")
    for copy in (credo.load(tmp_path / "d.credo"), pickle.loads(pickle.dumps(d))):
        assert (copy, hash(copy), repr(copy)) == (d, hash(d), repr(d))
    with pytest.raises(AttributeError):
        d.mean = 1


@every_family
def test_a_batch_is_its_members(family):
    members = [member(family), member(family, 1.1)]
    both = family(**{name: [d._arguments()[name] for d in members] for name in family.parameters})
    x = members[0].quantile(LEVELS)
    assert both.sample((3, 4), rng=0).shape == (3, 4, 2)
    for name, points in [("logpdf", x), ("cdf", x), ("logsf", x), ("quantile", LEVELS)]:
        expected = np.transpose([getattr(d, name)(points) for d in members])
        np.testing.assert_allclose(getattr(both, name)(points[:, None]), expected, rtol=1e-11)
    for measure in (lambda d: d.entropy(), lambda d: d.expect(np.tanh), lambda d: (d.sd, d.mode)):
        np.testing.assert_allclose(np.transpose(measure(both)), list(map(measure, members)), 1e-10)


@every_family
@pytest.mark.parametrize("method", ["logpdf", "logcdf", "logsf"])
def test_tracing_gives_the_same_values_and_their_derivatives(family, method):
    d, x = member(family), symbol("x")
    values, points = d._arguments(), d.quantile(LEVELS[:-2])
    symbols = {name: symbol(name) for name in values}
    given = {x: points} | {symbols[name]: value for name, value in values.items()}
    if method != "logpdf" and family.__name__ in NO_CLOSED_TAILS:
        with pytest.raises(TypeError, match=family.__name__):
            getattr(family(**symbols), method)(x)
        return
    node = getattr(family(**symbols), method)(x)
    for traced in (node, getattr(d, method)(x)):
        np.testing.assert_allclose(
            run([traced], given)[0], getattr(d, method)(points), 1e-11, 1e-14
        )
    for name in values.keys() - {"n"}:
        up, down = (
            getattr(family(**values | {name: values[name] + step}), method)(points)
            for step in (1e-7, -1e-7)
        )
        found = run([derivative(node, symbols[name])], given)[0]
        finite = np.isfinite(up)
        expected = (up[finite] - down[finite]) / 2e-7
        np.testing.assert_allclose((found + 0 * points)[finite], expected, 1e-5, 1e-6)


def test_other_spellings_of_parameters_trace():
    a, x = symbol("a"), symbol("x")
    for make in (
        lambda a: credo.Gamma(2, scale=a),
        lambda a: credo.Normal(0, precision=a),
        lambda a: credo.StudentT(math.inf, 0, a),
        lambda a: credo.NegativeBinomial(2, mean=a),
        lambda a: credo.NegativeBinomial(math.inf, mean=a),
    ):
        (found,) = run([make(a).logpdf(x)], {a: 1.5, x: 3.0})
        assert found == pytest.approx(make(1.5).logpdf(3), rel=1e-12)


@every_family
def test_kl_matches_quadrature(family):
    d, other = member(family), member(family, 1.1)
    if family is credo.Uniform:
        assert d.kl(other) == math.inf
        other = family(0, 20)

    def log_ratio(x):
        return np.maximum(d.logpdf(x), -1e9) - np.maximum(other.logpdf(x), -1e9)

    assert d.kl(other) == pytest.approx(total(d, log_ratio), rel=1e-6)
    assert d.kl(d) == pytest.approx(0, abs=1e-14)


@every_family
def test_fit_finds_a_maximum_near_the_truth_with_any_parameter_fixed(family):
    truth = member(family)
    x = truth.sample(3000, rng=3)
    known = {"n": 20} if "n" in family.parameters else {}
    for fixed in [known, *(known | {name: value} for name, value in truth._arguments().items())]:
        fit = family.fit(x, **fixed)
        found = {name: fit._arguments().get(name) or fit.p for name in family.parameters}
        assert found | fixed == found
        height = fit.logpdf(x).sum()
        assert -1e-9 <= height - truth.logpdf(x).sum() < 12  # Half a chi-square.
        for name in found.keys() - fixed.keys():
            for factor in (1 - 1e-5, 1 + 1e-5):
                moved = family(**found | {name: found[name] * factor}).logpdf(x).sum()
                # Between the two middle values, a Laplace's likelihood is level.
                assert moved < height + 1e-9 * (family is credo.Laplace and name == "loc")


@every_family
def test_weights_are_repeated_rows_in_any_order_and_container(family):
    x = member(family).sample(200, rng=4)
    weights = np.random.default_rng(4).integers(0, 4, len(x))
    known = {"n": 20} if "n" in family.parameters else {}
    expected = family.fit(np.repeat(x, weights)[::-1], **known)._arguments()
    assert family.fit(x, weights, **known)._arguments() == pytest.approx(expected, rel=1e-9)
    table = {"x": x, "rows": weights}
    assert family.fit(table, "rows", column="x", **known)._arguments() == pytest.approx(expected)


@every_family
def test_fits_and_intervals_do_not_depend_on_units_or_offsets(family):
    truth = member(family)
    if truth.discrete or family in (credo.Beta, credo.ChiSquared):
        return
    x = truth.sample(300, rng=5)
    expected = family.fit(x).quantile(LEVELS)
    for unit in (1e-200, 1e200):
        np.testing.assert_allclose(family.fit(x * unit).quantile(LEVELS), expected * unit, 1e-9)
    if truth.support[0] != 0:
        np.testing.assert_allclose(family.fit(x + 1e9).quantile(LEVELS) - 1e9, expected, atol=1e-4)


@every_family
@pytest.mark.parametrize("ends", [(0.02, 0.05), (1e-9, 0.999), (0.5, 0.5001)])
def test_between_leaves_equal_tails(family, ends):
    if family.discrete or len(family.parameters) == 1:
        with pytest.raises(credo.ParameterError):
            family.between(*ends)
        if not family.discrete:
            assert family.between(0, ends[1], prob=0.9).cdf(ends[1]) == pytest.approx(0.9)
        return
    prior = family.between(*ends, prob=0.9)
    assert (prior.cdf(ends[0]), prior.sf(ends[1])) == pytest.approx((0.05, 0.05), rel=1e-8)


@every_family
def test_bad_parameters_and_data_are_named(family):
    arguments = member(family)._arguments()
    for name in arguments:
        for bad, shown in [(math.nan, "nan"), ("a", "'a'"), ([arguments[name], -math.inf], "-inf")]:
            with pytest.raises(credo.ParameterError, match=f"{name} must .*{shown}"):
                family(**arguments | {name: bad})
    with pytest.raises(credo.DataError, match="nan at position 1"):
        family.fit([member(family).median, math.nan])
    with pytest.raises(credo.DataError, match="no row"):
        family.fit([])
    with pytest.raises(credo.ParameterError, match='no parameter "typo"'):
        family.fit([1], typo=1)
    with pytest.raises(credo.ParameterError, match=r"not 1\.5"):
        member(family).quantile(1.5)
