"""Box probabilities, against integrals over a common factor."""

import math

import numpy as np
import pytest
from scipy import special, stats

from credo import MultivariateNormal, MultivariateStudentT

FACTOR = np.linspace(-24, 24, 2401)


def of_loadings(loadings):
    return np.where(np.eye(loadings.shape[-1]), 1, loadings[..., None] * loadings[..., None, :])


def exact(loadings, low, high):
    """Given the factor, the coordinates are independent."""
    own = np.sqrt(1 - loadings**2)[:, None]
    a, b = ((end[:, None] - np.outer(loadings, FACTOR)) / own for end in (low, high))
    masses = special.ndtr(np.minimum(b, -a)) - special.ndtr(np.minimum(a, -b))
    return masses.prod(axis=0) @ stats.norm.pdf(FACTOR) * 0.02


@pytest.mark.parametrize(("size", "error"), [(2, 1e-8), (3, 1e-8), (5, 4e-4), (9, 4e-4)])
@pytest.mark.parametrize("width", [math.inf, 1.5])
def test_a_batch_of_normal_boxes(size, error, width):
    rng = np.random.default_rng(size)
    count = 60 if size < 4 else 4
    loadings = np.tanh(rng.normal(size=(count, size))).clip(-0.99, 0.99)
    high = rng.normal(size=(count, size)) * (2.5 if size < 4 else 1)
    d, low = MultivariateNormal(0, of_loadings(loadings)), high - width
    expected = list(map(exact, loadings, low, high))
    np.testing.assert_allclose(d.probability(low, high), expected, rtol=error)
    np.testing.assert_allclose(d.probability(-high, -low), expected, rtol=error)


@pytest.mark.parametrize("size", [4, 5, 6])
def test_a_few_coordinates_get_many_digits(size):
    loadings, x = np.linspace(-0.7, 0.8, size), np.linspace(1, -1, size)
    expected = exact(loadings, x - math.inf, x)
    assert MultivariateNormal(0, of_loadings(loadings)).cdf(x) == pytest.approx(expected, 1e-8)


@pytest.mark.parametrize(("size", "error"), [(2, 1e-8), (3, 1e-8), (7, 4e-4)])
@pytest.mark.parametrize("df", [1, 9])
def test_student_boxes(df, size, error):
    loadings, x = np.linspace(-0.6, 0.9, size), np.linspace(-4, 2, size)
    roots = np.exp(np.arange(-24, 3, 0.125))
    parts = [exact(loadings, x - math.inf, x * root) for root in roots]
    expected = parts @ (stats.chi(df, scale=df**-0.5).pdf(roots) * roots) * 0.125
    found = MultivariateStudentT(df, 0, of_loadings(loadings)).cdf(x)
    assert found == pytest.approx(expected, rel=error, abs=0)


def test_boxes_that_are_empty_whole_or_absent():
    d = MultivariateNormal(0, of_loadings(np.array([0.5, -0.5, 0.9])))
    assert (d.probability(), d.probability(1, 1), d.cdf([0, -math.inf, 0])) == (1, 0, 0)
    assert d.cdf(np.empty((0, 3))).shape == (0,)
    assert d.probability(0, 1e-9) == pytest.approx(1e-27 * d.pdf([0, 0, 0]), rel=1e-5, abs=0)


@pytest.mark.parametrize("gap", [1e-4, 1e-7, 1e-10])
def test_the_sliver_between_nearly_opposite_coordinates(gap):
    """Sheppard's orthant, which a Student-t shares, and one coordinate's own range."""
    cov, orthant = of_loadings(np.array([1, gap - 1, 0])), math.acos(1 - gap) / (2 * math.pi)
    assert MultivariateNormal(0, cov).cdf([0, 0, 0]) == pytest.approx(orthant / 2, rel=1e-5)
    assert MultivariateStudentT(5, 0, cov[:2, :2]).cdf([0, 0]) == pytest.approx(orthant, rel=1e-5)
    found = MultivariateNormal(0, cov[:2, :2]).cdf([7.7, -7.6])
    assert found == pytest.approx(
        special.ndtr(-7.6) - special.ndtr(-7.7), rel=max(100 * gap, 4e-4), abs=0
    )


@pytest.mark.parametrize(("size", "end"), [(2, -50), (5, -50), (12, -8)])
def test_a_corner_far_out_in_the_tail(size, end):
    factor = np.linspace(-80, 0, 4001)
    logs = size * special.log_ndtr(end * 2**0.5 - factor) + stats.norm.logpdf(factor)
    found = MultivariateNormal(0, 0.5 + 0.5 * np.eye(size)).logcdf(np.full(size, end))
    assert found == pytest.approx(special.logsumexp(logs, b=0.02), abs=1e-3)


def test_a_far_student_box_that_the_correlations_oppose():
    loadings, x = np.array([0.9, -0.9, 0.8, -0.8, 0.5, 0.7]), np.full(6, -9.0)
    roots = np.exp(np.arange(-4, -0.5, 0.05))
    parts = [exact(loadings, x - math.inf, x * root) for root in roots]
    expected = parts @ (stats.chi(30, scale=30**-0.5).pdf(roots) * roots) * 0.05
    found = MultivariateStudentT(30, 0, of_loadings(loadings)).cdf(x)
    assert found == pytest.approx(expected, rel=1e-3, abs=0)


def test_tails_so_heavy_that_a_box_shrinks_to_rounding():
    d = MultivariateStudentT(0.05, 0, of_loadings(np.array([0.6, -0.5, 0.8, 0.3, 0.5])))
    high = np.array([3.0, -2, 1, 4, 2])
    low, cut = (np.array([-math.inf, -3, -math.inf, 3, -math.inf]), [3, -3, 1, 4, 2])
    rest = d.probability([-math.inf, -math.inf, *low[2:]], [high, cut])
    assert d.probability(low, high) == pytest.approx(rest[0] - rest[1], rel=0.01)
