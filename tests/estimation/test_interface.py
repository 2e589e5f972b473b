"""Tables, summaries, plots, saving and bad input."""

import json
import math
import pickle
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib import pyplot

import credo
from credo.data.chunks.base import Chunks
from credo.data.table import as_table
from credo.statistics.condense import condense
from credo.statistics.dataset import Observations

X = np.random.default_rng(0).standard_t(3, 600)
COUNTS = [0, 3, 1, 7, 2, 2]


@pytest.fixture(scope="module")
def sampled():
    return credo.estimate(credo.Gamma, np.exp(X[:30]), priors={"shape": credo.Uniform(0, 9)}, rng=0)


def test_arrays_tables_files_and_chunks_agree(tmp_path):
    weights = np.arange(600) % 3
    table = pl.DataFrame({"x": [*X, None], "w": [*weights, 1]})
    table.write_csv(tmp_path / "x.csv")
    chunks = Chunks([as_table(part) for part in table.iter_slices(170)], table.columns)
    expected = credo.estimate(credo.StudentT, X, weights, method="mle")
    for data in (table, table.to_pandas(), tmp_path / "x.csv", chunks):
        fit = credo.estimate(credo.StudentT, data, "w", column="x", method="mle")
        assert fit.coef == pytest.approx(expected.coef, rel=1e-7)
        assert fit.sd == pytest.approx(expected.sd, rel=1e-6)
        assert "1 row with a missing value" in fit.summary()


def test_condensed_rows_are_few_and_keep_a_smooth_sum():
    x = np.random.default_rng(1).standard_cauchy(40_000)
    values, weights = condense(Observations.read(x), 0.0, 1.0, 1 / 32)
    assert len(values) < 1200
    assert weights @ np.log1p((values - 0.3) ** 2) == pytest.approx(
        np.log1p((x - 0.3) ** 2).sum(), rel=1e-8
    )


def test_the_summary_and_the_record(sampled):
    for text in ("Gamma distribution", "Uniform(0, 9)", "LogNormal(", "* Default", "Trustworthy"):
        assert text in sampled.summary()
    assert "10%" in sampled.summary(0.8)
    record = json.loads(json.dumps(sampled.record()))
    assert record["coef"] == sampled.coef
    assert record["upper"]["rate"] == sampled.table()["upper"][1] == sampled.interval("rate")[1]
    assert record["diagnostics"]["ok"]
    with pytest.raises(TypeError):
        sampled.coef["rate"] = 1


def test_a_label_stays_text():
    fit = credo.estimate(credo.Categorical, ["<b>", "\x1b[2J"], rng=0)
    assert "<b>" not in fit._repr_html_()
    assert "\x1b" not in repr(fit)


def test_a_posterior_saves_whole(sampled, tmp_path, cli):
    joint = credo.estimate(credo.MultivariateNormal, X.reshape(-1, 2), rng=0)
    for fit in (sampled, joint, credo.estimate(credo.Multinomial, {"a": [1], "b": [4]}, rng=0)):
        fit.save(tmp_path / "fit.credo")
        for loaded in (credo.load(tmp_path / "fit.credo"), pickle.loads(pickle.dumps(fit))):
            assert repr(loaded.summary(0.5)) == repr(fit.summary(0.5))
        np.testing.assert_array_equal(loaded.predictive.mean, fit.predictive.mean)
    assert "p[a]" in cli("show", str(tmp_path / "fit.credo")).out


def test_a_saved_point_estimate_holds_no_rows(tmp_path):
    credo.estimate(credo.Logistic, X, method="mle").save(tmp_path / "fit.credo")
    assert sum(part.file_size for part in zipfile.ZipFile(tmp_path / "fit.credo").infolist()) < 3000
    loaded = credo.load(tmp_path / "fit.credo")
    for use in (lambda: loaded.test(loc=0), lambda: loaded.interval("loc", 0.5)):
        with pytest.raises(credo.ParameterError, match="holds no rows"):
            use()


def test_a_damaged_estimate_is_refused(sampled):
    fields = sampled._fields()
    fields["answer"]["errors"] = np.zeros(5)
    with pytest.raises(ValueError, match="do not match"):
        credo.Estimate._restore(fields)


def test_plots(sampled):
    point = credo.estimate(credo.Poisson, COUNTS, method="mle")
    shares = credo.estimate(credo.Categorical, COUNTS, method="map")
    for fit, panels in (
        (sampled, 3),
        (point, 2),
        (pickle.loads(pickle.dumps(point)), 2),
        (shares, 1),
    ):
        figure = fit.plot()
        assert len(figure.axes) == panels
        assert all(ax.has_data() for ax in figure.axes)
        pyplot.close(figure)


FLAT = credo.Flat()
REFUSED = [
    (X, credo.Normal, {}, "first argument is a family"),
    (credo.Normal(0, 1), X, {}, "Give the family itself"),
    (credo.Wishart, X, {}, "credo.Belief"),
    (credo.Normal, X, {"method": "MLE"}, 'Did you mean "mle"'),
    (credo.Normal, X, {"priors": {"sigma": 1}}, 'no parameter "sigma"'),
    (credo.Normal, X, {"prior": {"sd": 1}}, 'Did you mean "priors"'),
    (credo.Normal, X, {"unbiased": True}, 'no parameter "unbiased"'),
    (credo.Normal, X, {"sd": -1}, "must be positive"),
    (credo.Normal, X, {"sd": 1, "priors": {"sd": FLAT}}, "both a keyword and in priors"),
    (credo.Normal, X, {"sd": 1, "priors": {"precision": FLAT}}, "each settles the other"),
    (credo.Normal, X, {"mean": 0, "sd": 1}, "Every parameter is fixed"),
    (credo.Normal, X, {"priors": credo.NormalInverseGamma(0, 1, 1, 1)}, "credo.Belief"),
    (credo.Normal, X, {"priors": {"sd": credo.Poisson(1)}}, "sd must be positive"),
    (credo.Normal, X, {"priors": {"sd": credo.Uniform(-2, -1)}}, "has no probability"),
    (credo.Normal, X, {"priors": {"sd": credo.HalfNormal(1)}, "method": "mle"}, "uses no prior"),
    (credo.Normal, X, {"columns": ["x"]}, "takes column="),
    (credo.Normal, X, {"weights": np.full(600, 1e12)}, "scale them down"),
    (credo.Normal, [], {}, "no row"),
    (credo.Normal, [1, math.nan], {}, "nan at position 1"),
    (credo.Normal, [2, 2], {"method": "mle"}, "constant"),
    (credo.Normal, [2, 2], {}, "a prior of your own"),
    (credo.Normal, [1, 2], {"priors": {"mean": FLAT, "sd": FLAT}}, "more than 2 rows"),
    (credo.Exponential, [0, 0], {"priors": {"rate": FLAT}}, 'rising as "rate"'),
    (credo.StudentT, X, {"priors": {"df": FLAT}}, "levels off"),
    (credo.Gamma, X, {}, "must be positive"),
    (credo.Uniform, [1, 5], {"priors": {"high": credo.Uniform(0, 4)}}, "has no probability"),
    (credo.Binomial, COUNTS, {}, "Give n="),
    (credo.Binomial, COUNTS, {"n": 5}, "7 at position 3"),
    (credo.Binomial, COUNTS, {"priors": {"n": credo.Uniform(7, 20)}}, "Give n="),
    (credo.Categorical, COUNTS, {"priors": {"p[0]": credo.Beta(1, 1)}}, "one prior together"),
    (credo.Categorical, COUNTS, {"priors": {"p": credo.Dirichlet([1, 1])}}, "2 entries"),
    (credo.Categorical, ["a"], {}, "only one category"),
    (credo.Dirichlet, [[0.2, 0.8], [0.5, 0.5]], {"priors": {"alpha[2]": FLAT}}, "no parameter"),
    (credo.Dirichlet, np.full((2, 250), 0.004), {}, "at most 200 columns"),
    (credo.MultivariateNormal, [[1, 2], [3, math.nan], [2, 2]], {}, "every cell"),
    (credo.MultivariateNormal, [[1, 2], [2, 4], [3, 6]], {}, "credo.Belief"),
    (credo.MultivariateNormal, [[1, 2], [2, 4], [3, 6.0001]], {}, "nearly determine"),
]


@pytest.mark.parametrize(("family", "x", "options", "message"), REFUSED)
def test_bad_input(family, x, options, message):
    with pytest.raises(credo.CredoError, match=message):
        credo.estimate(family, x, **options)


def test_questions_that_an_estimate_cannot_answer(sampled):
    point = credo.estimate(credo.Normal, X, method="mle", sd=1)
    for ask, message in [
        (lambda: sampled.loglik, "no one log likelihood"),
        (lambda: sampled.test(shape=1), 'needs method="mle"'),
        (lambda: sampled.interval("rat"), 'Did you mean "rate"'),
        (lambda: point.draws, "no draws"),
        (point.test, "Give the values"),
        (lambda: point.test(sd=2), "fixed already"),
        (lambda: point.test(mean=math.nan), "finite"),
        (lambda: point.interval("mean", 95), "prob must"),
    ]:
        with pytest.raises(credo.ParameterError, match=message):
            ask()


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_table_is_the_kind_of_frame_that_went_in(kind):
    frame = kind({"x": [1.0, 2.0, 6.0]})
    table = credo.estimate(credo.Normal, frame, method="mle").table()
    assert type(table) is type(frame)
    assert np.asarray(table["estimate"])[0] == 3
