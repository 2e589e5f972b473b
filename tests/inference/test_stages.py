"""Where points are dear, the Gaussian's check stops early, and decides as the whole one does."""

import numpy as np
import pytest

from credo.inference.laplace import gaussian_error
from credo.numerics.linalg.curvature import Curvature
from credo.numerics.optimize.newton import Mode

MODE = Mode(np.zeros(1), 0.0, Curvature.dense(np.eye(1)).factor(), "converged", np.zeros(1))


class Skewed:
    """One cubic direction, the hardest to see in few draws. The sd of z³ is √15."""

    def __init__(self, error, cost):
        self.skew, self.cost, self.points = error / 15**0.5, cost, 0

    def values(self, points):
        self.points += points.shape[1]
        return self.skew * points[0] ** 3 - points[0] ** 2 / 2


def verdicts(target, runs):
    errors = [gaussian_error(target, MODE, np.random.default_rng(seed)) for seed in range(runs)]
    return np.array(errors) <= 0.05


@pytest.mark.parametrize("error", [0.02, 0.05, 0.15])
def test_stopping_early_changes_under_one_verdict_in_500(error):
    staged, whole = (verdicts(Skewed(error, cost), 1500) for cost in (1.0, 0.0))
    assert not (whole & ~staged).any()
    assert (staged != whole).mean() < 1 / 500


@pytest.mark.parametrize(("error", "passed"), [(1e-4, True), (10.0, False)])
def test_plain_cases_take_a_quarter_of_the_points(error, passed):
    assert (verdicts(target := Skewed(error, 1.0), 20) == passed).all()
    assert target.points == 20 * 16
