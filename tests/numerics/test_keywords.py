import pytest

import credo


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: credo.Normal(0, sigma=1), 'Normal has no keyword "sigma"'),
        (lambda: credo.Normal(0, 1).sample(3, seed=1), 'no keyword "seed"'),
        (lambda: credo.Gamma(3, 2), r"It takes \(shape, rate=, scale=\)"),
        (lambda: credo.Beta(1), "missing 1 required"),
        (lambda: credo.GaussianProcess().fit([1], [1], weight=[1]), 'Did you mean "weights"'),
        (lambda: credo.covariances.Matern52(lenght=1), 'Did you mean "length"'),
        (lambda: credo.impute({"x": [1]}, column="x"), 'Did you mean "columns"'),
    ],
)
def test_a_call_that_does_not_fit_is_bad_input(call, message):
    with pytest.raises(credo.ParameterError, match=message):
        call()


def test_a_fault_in_the_users_own_function_is_left_as_it_is():
    with pytest.raises(TypeError, match="len"):
        credo.Normal(0, 1).expect(lambda x: len(1))
