"""Shortest intervals, information, and what notebooks and plots show."""

import math

import numpy as np
import pytest
from matplotlib import pyplot
from scipy import special, stats

import credo
from credo import Normal
from tests.archive.kept import DISTRIBUTIONS
from tests.lda.corpora import themed_texts


def test_shortest_intervals():
    low, high = credo.Gamma(3, rate=2).hdi(0.9)
    assert np.diff(stats.gamma.cdf([low, high], 3, scale=0.5)) == pytest.approx(0.9, rel=1e-12)
    assert low**2 * math.exp(-2 * low) == pytest.approx(high**2 * math.exp(-2 * high), rel=1e-9)
    assert credo.Exponential(rate=1).hdi() == pytest.approx((0, math.log(20)))
    assert credo.Beta(3, 1).hdi(0.875) == pytest.approx((0.5, 1))
    assert np.ravel(Normal([0, 5], 1).hdi()) == pytest.approx(
        [-1.959964, 3.040036, 1.959964, 6.959964]
    )
    assert credo.Poisson(2).hdi(0.9) == (0, 4)
    assert credo.Binomial(10, 0.9).hdi(0.7) == (9, 10)
    assert credo.hdi([0, 10, 11, 12, 30], 0.6) == (10, 12)
    fit = credo.estimate(credo.Poisson, [1, 1], priors={"rate": credo.Gamma(1, rate=1e-9)}, rng=0)
    assert fit.hdi("rate", 0.9) == pytest.approx((low, high), abs=0.1)


@pytest.mark.parametrize(
    ("d", "expected"),
    [
        (Normal(3, var=4), [[0.25, 0], [0, 0.5]]),
        (credo.Binomial(10, 0.2), [[10 / 0.16]]),
        (credo.Poisson([1, 4]), [[[1]], [[0.25]]]),
        (credo.Gamma(3, rate=2), [[special.polygamma(1, 3), -0.5], [-0.5, 0.75]]),
        (credo.Cauchy(1, 2), np.eye(2) / 8),
        (credo.Laplace(1, 2), np.eye(2) / 4),
        (credo.Geometric(0.5), [[8]]),
    ],
    ids=lambda each: type(each).__name__,
)
def test_fisher_information(d, expected):
    assert d.fisher_information() == pytest.approx(np.array(expected), rel=1e-9, abs=1e-10)


def test_information_in_bits_and_between_coordinates():
    assert credo.Bernoulli(0.5).entropy(base=2) == pytest.approx(1)
    joint = credo.MultivariateNormal(
        {"a": 0, "b": 0, "c": 0}, [[4, 1.2, 0], [1.2, 1, 0], [0, 0, 1]]
    )
    assert joint.mutual_information("a", ["b", "c"]) == pytest.approx(-0.5 * math.log(0.64))
    p, q = (credo.ProbabilityTable("x", cells) for cells in ({0: 0.5, 2: 0.5}, {2: 0.75, 0: 0.25}))
    assert (p.var("x"), p.entropy(base=2)) == pytest.approx((1, 1))
    assert p.kl(q) == pytest.approx(0.5 * math.log(4 / 3))
    assert p.kl(credo.ProbabilityTable("x", {0: 1.0})) == math.inf
    with pytest.raises(credo.ParameterError, match="support"):
        credo.Uniform(0, 1).fisher_information()


@pytest.mark.parametrize("d", DISTRIBUTIONS, ids=lambda each: type(each).__name__)
def test_every_distribution_has_a_notebook_view(d):
    assert "<strong>" in d._repr_html_()
    assert "<table>" in d._repr_html_() or isinstance(d, credo.Flat)


def test_overlays_share_a_range_that_shows_every_curve():
    ax = Normal(0, 1).plot(label="prior")
    Normal(20, 2).plot(ax=ax, label="posterior")
    assert [text.get_text() for text in ax.get_legend().texts] == ["prior", "posterior"]
    assert len({(line.get_xdata()[0], line.get_xdata()[-1]) for line in ax.lines}) == 1
    assert 4 < credo.StudentT([0.1, 1, math.inf]).plot().get_xlim()[1] < 30
    assert credo.MultivariateNormal([0, 0], [[4, 0], [0, 0.25]]).plot().get_aspect() == 1
    pyplot.close("all")


def test_the_joint_posterior_s_widest_region_holds_its_share():
    fit = credo.estimate(credo.Gamma, credo.Gamma(5, rate=1).sample(30, rng=0), rng=0)
    draws = np.column_stack([each.ravel() for each in fit.draws.values()])
    outer = fit.plot_joint("shape", "rate").collections[-1].get_paths()[0].to_polygons()
    edge = type(fit.plot_joint("shape", "rate").collections[-1].get_paths()[0])(max(outer, key=len))
    assert edge.contains_points(draws).mean() == pytest.approx(0.95, abs=0.015)
    pyplot.close("all")


def test_a_document_s_words_take_their_topics_colours():
    model = credo.topics(themed_texts(40), k=2, rng=0)
    (first, *_), (second, *_) = model.top_words()
    texts = model.plot_document(f"The {first.upper()}, and {second}.").texts
    colours = {text.get_text(): text.get_color() for text in texts}
    assert len({colours["The"], colours[first.upper()], colours[second]}) == 3
    assert colours["The"] == colours["and"]
    pyplot.close("all")


def test_the_mean_of_a_narrow_indicator():
    d = credo.Normal(0, 1)
    assert d.expect(lambda x: (x > 0.3) & (x < 0.305)) == pytest.approx(d.probability(0.3, 0.305))
