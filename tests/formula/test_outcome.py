import pickle

import mpmath
import numpy as np
import pytest

from credo.data.table import as_table
from credo.formula.design import Design
from tests.formula.matrices import example, learn

DATA = example(12)
MEAN, SD = DATA.y.mean(), DATA.y.std()
TRANSFORMS = {
    "log(y)": mpmath.log,
    "log(y + 1)": lambda y: mpmath.log(y + 1),
    "log1p(y)": mpmath.log1p,
    "log10(y / 3)": lambda y: mpmath.log10(y / 3),
    "log2(50 - y)": lambda y: mpmath.log(50 - y, 2),
    "sqrt(y)": mpmath.sqrt,
    "1 / y": lambda y: 1 / y,
    "-1 / sqrt(y)": lambda y: -1 / mpmath.sqrt(y),
    "y / 100": lambda y: y / 100,
    "I(2 * 3 / y / 4 * 5)": lambda y: 7.5 / y,
    "1 - 4 - y - 2": lambda y: -5 - y,
    "y^2": lambda y: y**2,
    "I((y - 3)^3)": lambda y: (y - 3) ** 3,
    "(y^(1/4) - 1) / 0.25": lambda y: (y**0.25 - 1) * 4,
    "0.5^y": lambda y: 0.5**y,
    "exp(-y)": lambda y: mpmath.exp(-y),
    "scale(y)": lambda y: (y - MEAN) / SD,
}


@pytest.mark.parametrize("outcome", TRANSFORMS)
def test_a_monotone_outcome_has_its_inverse_and_jacobian(outcome):
    design = Design.from_fields(learn(f"{outcome} ~ x", DATA).to_fields())
    transform, exact = pickle.loads(pickle.dumps(design.outcome_transform)), TRANSFORMS[outcome]
    encoded = design.encode(as_table(DATA), fitting=True)
    y, z = encoded.original, encoded.outcome.values
    slopes = np.array([float(mpmath.diff(exact, value)) for value in DATA.y])
    assert transform.column == "y"
    np.testing.assert_allclose(z, [float(exact(value)) for value in DATA.y], rtol=1e-12)
    np.testing.assert_allclose(transform.forward(y), z, rtol=1e-12)
    np.testing.assert_allclose(transform.inverse(z), DATA.y, rtol=1e-12)
    np.testing.assert_allclose(transform.log_jacobian(y), np.log(abs(slopes)), atol=1e-12)
    assert transform.logarithmic == ("log" in outcome)
    back = transform.inverse(np.linspace(-40, 40, 161))[:: 1 if slopes[0] > 0 else -1]
    assert (back[1:] >= back[:-1]).all()


@pytest.mark.parametrize(
    "outcome",
    ["y", "C(k)", "sin(y)", "y > 3", "I(y / z)", "y + y^2", "I((y - 3)^2)", "1 / (y - 3)", "0 * y"],
)
def test_other_outcomes_have_no_transform(outcome):
    assert learn(f"{outcome} ~ x", DATA).outcome_transform is None
