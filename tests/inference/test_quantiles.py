import numpy as np
import pytest

from credo.inference.diagnostics.ranks import COUNT_FROM, at_ranks
from credo.inference.results import quantiles

SHAPES = {
    "normal": lambda z: z,
    "far from 0": lambda z: 1e12 + z,
    "tiny": lambda z: 1e-200 * z,
    "huge": lambda z: 1e200 * z,
    "skewed": lambda z: np.exp(3 * z),
    "two clumps": lambda z: np.sign(z) + 1e-3 * z,
    "repeated": lambda z: np.round(z, 2),
    "few values": np.round,
    "constant": lambda z: 0 * z,
}


@pytest.mark.parametrize("size", [1024, 4000, 1001])
@pytest.mark.parametrize("shape", SHAPES)
def test_counting_finds_what_sorting_does(shape, size):
    rows = SHAPES[shape](np.random.default_rng(0).normal(size=(COUNT_FROM // size, size)))
    rows, ranks = (
        np.concatenate([rows, -rows]),
        np.array([0, 1, 25, size // 2, size - 26, size - 2]),
    )
    wanted = np.sort(rows)[:, ranks[:, None] + [0, 1]]
    np.testing.assert_array_equal(at_ranks(rows, ranks), wanted)


def test_quantiles_are_numpys():
    draws = np.random.default_rng(0).gamma(9, size=(2, COUNT_FROM // 1024, 1024))
    levels = np.array([0, 0.025, 0.5, 0.975, 1])
    wanted = np.quantile(draws, levels, axis=-1)
    np.testing.assert_allclose(quantiles(draws, levels), wanted, rtol=1e-14)


def test_a_row_with_no_finite_mean_leaves_the_others_right():
    draws = np.random.default_rng(0).normal(size=(COUNT_FROM // 1000, 1024))
    draws[0], draws[1, 5] = np.nan, np.inf
    found = quantiles(draws.copy(), np.array(0.25))
    np.testing.assert_allclose(found, np.quantile(draws, 0.25, axis=-1), rtol=1e-13)
