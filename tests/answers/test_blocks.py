import tracemalloc

import pytest

import credo
from credo.data.chunks.streaming import Streamed
from credo.data.table import as_table


def test_streamed_chunks_give_the_same_answers(fitted):
    fit, data = fitted("logistic")
    parts = [as_table(data[start:stop]) for start, stop in ((0, 1), (1, 1), (1, 200), (200, 300))]
    streamed = Streamed(lambda: iter(parts), len(parts), data.columns)
    assert fit.loo(streamed)["elpd"] == pytest.approx(fit.loo()["elpd"])
    assert fit.check(streamed)["p"] == pytest.approx(fit.check()["p"])
    assert fit.effects(data=streamed)["mean"] == pytest.approx(fit.effects()["mean"])


def test_a_long_table_never_holds_rows_by_draws(simulate):
    fit = credo.regress("y ~ a", simulate("logistic", 50_000), route="gaussian", rng=0)
    tracemalloc.start()
    scores, slope = fit.loo(), fit.effects("a")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50_000 * fit.draws["a"].size * 8 / 20
    assert scores.p_loo == pytest.approx(2, abs=0.2)
    chances = fit.predict()["mean"]
    truth = fit.coef["a"] * (chances * (1 - chances)).mean()
    assert slope["mean"] == pytest.approx([truth], rel=1e-3)
