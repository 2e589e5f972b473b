"""Traced derivatives against mpmath's, on NumPy and in a compiled loop."""

import mpmath as mp
import numpy as np
import pytest

from credo.numerics.autodiff import functions as f
from credo.numerics.autodiff.graph import derivative, symbol, terms
from credo.numerics.autodiff.program import Program, run
from credo.numerics.compiling import loop_over
from credo.numerics.primitives import at_least, exp, expm1, log, log1p, sqrt, where
from credo.numerics.simd.vectors import WIDTH, ahead, window

X, Y = symbol("x"), symbol("y")


def stirling(x):
    return mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2


CASES = {
    "arithmetic": (
        lambda x: (x**3 - 2 / x) * exp(-x) / sqrt(1 + x * x) + abs(x - 1) * expm1(x) + x**0.3,
        lambda x: (
            (x**3 - 2 / x) * mp.exp(-x) / mp.sqrt(1 + x * x) + abs(x - 1) * mp.expm1(x) + x**0.3
        ),
        [0.2, 3.0],
    ),
    "logs": (lambda x: log(x) * log1p(x), lambda x: mp.log(x) * mp.log1p(x), [1e-9, 2.0, 1e9]),
    "log_gamma": (f.log_gamma, mp.loggamma, [1e-3, 0.7, 3.3, 1e8]),
    "stirling": (f.stirling_remainder, stirling, [0.01, 2.0, 1e4, 1e9]),
    "log_logistic": (
        f.log_logistic,
        lambda x: -mp.log1p(mp.exp(-x)),
        [-90.0, -1.0, 0.0, 2.0, 90.0],
    ),
    "log_normal_cdf": (f.log_normal_cdf, lambda x: mp.log(mp.ncdf(x)), [-30.0, 0.0, 1.0, 4.0]),
    "log_ratio": (lambda x: f.log_ratio(x, 1 + x), mp.log1p, [-0.9, -1e-13, 1e-20, 5.0]),
    "log_normal_interval": (
        lambda x: f.log_normal_interval(x, 2 * x - 30, 30 - x),
        lambda x: mp.log(mp.ncdf(x) - mp.ncdf(2 * x - 30)),
        [-20.0, 0.5, 14.0, 20.0],
    ),
}


@loop_over
def compiled(program):
    def apply_program(x, out):
        program(window(ahead(x, 0), WIDTH, 1), window(ahead(out, 0), WIDTH, len(out)))

    return apply_program


def three_orders(function):
    first = derivative(value := function(X), X)
    return [value, first, derivative(first, X)]


def test_values_and_two_derivatives_match_mpmath():
    nodes = [node for function, _, _ in CASES.values() for node in three_orders(function)]
    program = Program([[X]], [nodes])
    for index, (name, (_, exact, points)) in enumerate(CASES.items()):
        x, on_lanes = np.resize(points, WIDTH), np.empty((len(nodes), WIDTH))
        compiled(program)(x, on_lanes)
        with mp.workdps(150):
            want = [[float(mp.diff(exact, mp.mpf(at), n)) for at in points] for n in range(3)]
        for found in (on_lanes, np.array(program.run(x))):
            got = found[3 * index : 3 * index + 3, : len(points)]
            np.testing.assert_allclose(got, want, rtol=1e-10, err_msg=name)


def test_equal_expressions_are_one_node():
    assert exp(-X * Y) is np.exp(Y * -X)
    assert log(exp(X)) is X
    assert derivative(exp(X) + Y, X) is exp(X)


def test_a_branch_that_is_not_taken_may_be_nan():
    gradient = derivative(where(X > 0, sqrt(X), 3 * at_least(X, -2.0)), X)
    [found] = run([gradient], {X: np.array([-4.0, -1.0, 0.0, 4.0])})
    assert found.tolist() == [0, 3, 3, 0.25]


def test_a_term_in_brackets_stays_whole():
    assert [term.key for term in terms(X - Y + (X + 1))] == [X.key, (-Y).key, (X + 1).key]


def test_what_cannot_be_traced_is_named():
    with pytest.raises(TypeError, match="arccos"):
        np.arccos(X)
    with pytest.raises(TypeError, match="where"):
        max(X, Y)
