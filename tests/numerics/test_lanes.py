import os
import subprocess
import sys

import numpy as np
import pytest

from credo.numerics.compiling import jitable
from credo.numerics.elementwise import COMPILE_FROM, evaluate
from credo.numerics.primitives import (
    anywhere,
    at_least,
    copysign,
    exp,
    expm1,
    floor,
    log,
    log1p,
    polynomial,
    sqrt,
    where,
)
from credo.numerics.threads import parallel_map, using_threads

EDGES = [0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 5e-324, 2.3e-308, 1.7e308, 709.78, -745.1, -720]


@jitable
def elementary(x):
    return exp(x), expm1(x), log(x), log1p(x)


@jitable
def mixed(x, y):
    result = 0.0
    if anywhere(~(x <= 2) & (y != 0.0)):
        result += where((x > 2) & (y != 0), sqrt(abs(x)) / y, 0)
    return result - copysign(floor(at_least(x, -1.5)), -y) + polynomial(x, (1.0, 2.0, 0.5))


def test_compiled_functions_match_numpy_everywhere():
    rng = np.random.default_rng(0)
    sizes = 10 ** rng.uniform(-320, 308, COMPILE_FROM)
    x = np.concatenate([sizes, -sizes, rng.uniform(-750, 750, 99_999), rng.normal(size=99_999)])
    x = np.concatenate([x, EDGES])
    with np.errstate(all="ignore"):
        for got, want in zip(evaluate(elementary, x, outputs=4), elementary(x), strict=True):
            np.testing.assert_allclose(got, want, rtol=5e-16, atol=5e-324)


@pytest.mark.parametrize("y", [2.0, np.array([[-1.0], [0.0], [3.0]])])
def test_small_and_large_inputs_agree(y):
    x = np.random.default_rng(1).normal(size=COMPILE_FROM + 3)
    np.testing.assert_allclose(
        evaluate(mixed, x, y)[..., -999:], evaluate(mixed, x[-999:], y), 0, 1e-14
    )


def test_an_error_in_any_piece_reaches_the_caller():
    with using_threads(2), pytest.raises(ZeroDivisionError):
        parallel_map(lambda piece: 1 / (piece - 70), range(100))


def test_editing_a_formula_in_another_file_refreshes_the_cache(tmp_path):
    header = "from credo.numerics.compiling import jitable, loop\n"
    (tmp_path / "outer.py").write_text(
        header + "from inner import inner\n@loop\ndef outer(x):\n    return inner(x)\n"
        "print(outer(1.0), sum(outer._compiled.stats.cache_hits.values()))"
    )

    def run(addend):
        (tmp_path / "inner.py").write_text(
            header + f"@jitable\ndef inner(x):\n    return x + {addend}"
        )
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        command = [sys.executable, "outer.py"]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    assert [run(1), run(1), run(2)] == [["2.0", "0"], ["2.0", "1"], ["3.0", "0"]]
