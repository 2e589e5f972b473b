import numpy as np
import pytest
from formulaic import model_matrix
from scipy.interpolate import CubicSpline

from credo.errors import DataError
from credo.formula.learn import knots
from tests.formula.matrices import example, in_pieces, learn, printed

DATA = example()


def knots_of(design):
    (spline,) = design.to_fields()["transforms"].values()
    return spline["knots"]


@pytest.mark.parametrize("term", ["poly(x, 4)", "scale(x)", "poly(log(z), 2)"])
def test_learned_functions_match_formulaic_on_old_and_new_rows(term):
    design, expected, new = learn(f"y ~ {term}", DATA), model_matrix(term, DATA), example(9, seed=1)
    np.testing.assert_allclose(printed(design, DATA), expected, atol=1e-12)
    np.testing.assert_allclose(printed(design, new), model_matrix(expected, new), atol=1e-12)


def test_learned_functions_nest():
    design = learn("scale(y) ~ poly(exp(scale(z)), 2)", DATA)
    data = DATA.assign(e=np.exp((DATA.z - DATA.z.mean()) / DATA.z.std()))
    np.testing.assert_allclose(printed(design, DATA), model_matrix("poly(e, 2)", data), atol=1e-12)


@pytest.mark.parametrize("size", [1, 2, 5])
def test_a_spline_is_natural_cubic_and_linear_beyond_the_data(size):
    design = learn(f"y ~ spline(x, {size})", DATA)
    places = np.quantile(DATA.x, np.linspace(0, 1, size + 1))
    np.testing.assert_allclose(knots_of(design), places)
    curves = CubicSpline(places, np.tri(size + 1, size, -1), bc_type="natural")
    x = np.linspace(-20, 30, 400)
    inside = np.clip(x, places[0], places[-1])
    expected = curves(inside) + (x - inside)[:, None] * curves(inside, 1)
    np.testing.assert_allclose(printed(design, {"x": x})[:, 1:], expected, atol=1e-10)


def test_a_spline_is_the_same_whichever_way_its_axis_runs():
    before, after = (learn("y ~ spline(x, 5)", DATA.assign(x=x)) for x in (DATA.x, 9 - DATA.x / 7))
    np.testing.assert_allclose(after.sd[:0:-1], before.sd[1:])


@pytest.mark.parametrize("bins", [64, 512])
def test_knots_are_exact_when_the_values_outnumber_the_bins(monkeypatch, bins):
    monkeypatch.setattr(knots, "MOST_BINS", bins)
    data = example(3000)
    data["x"] = np.sinh(8 * (data.x - 5))
    design = learn("y ~ spline(x, 6)", in_pieces(data, [1, 700, 700]), weights=["k"])
    expected = np.quantile(np.repeat(data.x, data.k), np.linspace(0, 1, 7))
    np.testing.assert_allclose(knots_of(design), expected, rtol=1e-9)


def test_weights_that_are_shares_give_ordinary_knots():
    design = learn("y ~ spline(x, 4)", DATA.assign(w=1 / len(DATA)), weights=["w"])
    np.testing.assert_allclose(knots_of(design), np.quantile(DATA.x, np.linspace(0, 1, 5)))


@pytest.mark.parametrize("seed", range(20))
def test_tied_values_still_give_a_full_spline(seed):
    rng = np.random.default_rng(seed)
    x = np.repeat(np.arange(7.0), np.ceil(rng.lognormal(1, 2, 7)).astype(int))
    size = int(rng.integers(2, 7))
    design = learn(f"y ~ spline(x, {size})", {"y": x, "x": x})
    assert np.linalg.matrix_rank(printed(design, {"x": x})) == size + 1


@pytest.mark.parametrize("term", ["poly(k, 3)", "spline(k, 3)"])
def test_a_basis_needs_enough_values(term):
    with pytest.raises(DataError, match="at least 4"):
        learn(f"y ~ {term}", DATA)
