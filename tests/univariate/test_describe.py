"""``describe``, the commands and the plots."""

import json

import numpy as np
import pytest
from matplotlib import pyplot

import credo


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.mark.parametrize(
    "truth",
    [
        credo.LogNormal(1, 0.8),
        credo.StudentT(3, 5, 2),
        credo.Beta(2, 0.7),
        credo.NegativeBinomial(2, mean=3),
        credo.Binomial(8, 0.7),
        credo.Bernoulli(0.2),
    ],
    ids=repr,
)
def test_the_true_family_ranks_first(truth):
    found = credo.describe(truth.sample(3000, rng=0))
    assert type(found.best) is type(truth)
    assert "fits best" in found.summary()


def test_rounded_measurements_are_scored_by_mass():
    x = np.round(credo.Normal(170, 20).sample(2000, rng=0))
    fit, loglik, *_ = credo.describe(x).candidates[0]
    assert type(fit) is credo.Normal
    assert loglik == pytest.approx(np.log(fit.cdf(x + 0.5) - fit.cdf(x - 0.5)).sum())


def test_a_poor_best_fit_is_called_poor():
    x = credo.Mixture([credo.Normal(mean, 1) for mean in (0, 9, 18, 27)]).sample(500, rng=0)
    assert "fits poorly" in credo.describe(x).summary()


def test_describe_command(cli, tmp_path):
    start = ["describe", "examples/penguins.csv", "--column"]
    saved, picture = tmp_path / "mass.credo", tmp_path / "mass.svg"
    status, out, _ = cli(*start, "body_mass_g", "--save", saved, "--plot", picture)
    assert (status, out.strip()) == (0, repr(credo.load(saved)))
    assert "2 rows with missing values" in out
    assert "body_mass_g" in picture.read_text()
    aics = [fit["aic"] for fit in json.loads(cli(*start, "body_mass_g", "--json").out)["fits"]]
    assert aics == sorted(aics)
    for column, message in [("species", "Adelie"), ("body_mas", '"body_mass_g"')]:
        status, _, err = cli(*start, column)
        assert (status, message in err) == (2, True)


def test_prior_command(cli):
    out = cli("prior", "Log-Normal", "--low", 10, "--high", 1000, "--prob", 0.9, "--json").out
    assert json.loads(out)["median"] == pytest.approx(100)
    assert "2.5% below -2, and 2.5% above 5" in cli("prior", "t", "--low", -2, "--high", 5).out
    status, _, err = cli("prior", "beta", "--low", 2, "--high", 5)
    assert (status, "between 0 and 1" in err) == (2, True)


def test_plots_show_the_density_and_the_data():
    d = credo.Gamma(3, rate=2)
    ax = d.plot(d.sample(500, rng=0))
    x, height = ax.lines[0].get_data()
    np.testing.assert_allclose(height, d.pdf(x))
    bars, edges, _ = ax.patches[0].get_data()
    assert bars @ np.diff(edges) == pytest.approx(1, abs=0.01)
    assert credo.Poisson(2).plot().lines[0].get_xdata()[:3].tolist() == [0, 1, 2]
    assert [line.get_label() for line in credo.Beta([1, 2], 3).plot().lines] == ["a = 1", "a = 2"]
    assert credo.Gamma(0.3, rate=1).plot().get_ylim()[1] < 50  # The pole does not set the scale.


def test_a_saved_description_holds_no_rows(tmp_path):
    values = np.random.default_rng(0).normal(size=200)
    credo.describe(values).save(path := tmp_path / "d.credo")
    assert sum(value.tobytes() in path.read_bytes() for value in values) <= 2  # The bars' ends.
    assert credo.load(path).plot().has_data()
