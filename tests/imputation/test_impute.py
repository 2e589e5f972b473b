import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import credo
from credo import MultivariateStudentT
from credo.data.chunks.base import Chunks
from credo.data.table import as_table

COV = np.array([[1, 0.8, 0.3], [0.8, 1, 0.5], [0.3, 0.5, 1]])


def with_gaps(df, rows, seed, share=0.25):
    rng = np.random.default_rng(seed)
    x = MultivariateStudentT(df, [1, 2, 3], COV).sample(rows, rng)
    return x, np.where(rng.random(x.shape) < share, np.nan, x)


def table(x):
    return dict(zip("abcdefgh", x.T, strict=False))


def test_one_column_of_gaps_gets_the_interval_of_a_regression():
    import statsmodels.api as sm

    x = with_gaps(np.inf, 25, 6)[0]
    x[24, 2] = np.nan
    x[24, :2] = x[:24, :2].mean(axis=0)
    fit = sm.OLS(x[:24, 2], sm.add_constant(x[:24, :2])).fit()
    want = fit.get_prediction([1, *x[24, :2]]).summary_frame(alpha=0.2).iloc[0]
    got = credo.impute(table(x), prob=0.8).select("c", "c_lower", "c_upper").row(24)
    assert_allclose(got, want[["mean", "obs_ci_lower", "obs_ci_upper"]], 1e-6)


@pytest.mark.parametrize(("df", "family", "rows"), [(np.inf, "normal", 30), (3, "student", 150)])
def test_intervals_cover_the_hidden_values(df, family, rows):
    shares = []
    for seed in range(40):
        whole, x = with_gaps(df, rows, seed)
        filled = credo.impute(table(x), family=family, prob=0.9)
        low, high = (filled.select(f"^._{end}$").to_numpy() for end in ("lower", "upper"))
        shares.append(((low <= whole) & (whole <= high))[x != x].mean())
    assert abs(np.mean(shares) - 0.9) < 4 * stats.sem(shares)


def test_draws_follow_the_exact_posterior_predictive():
    y = np.array([0.3, 1.9, -0.4, 2.2, 1.0, np.nan, np.nan])
    draws = np.array([frame["y"][5:] for frame in credo.impute({"y": y}, draws=400, rng=0)])
    exact = stats.t(4, np.nanmean(y), np.nanstd(y, ddof=1) * np.sqrt(1.2))
    assert stats.kstest(draws[:, 0], exact.cdf).pvalue > 1e-4
    assert stats.spearmanr(*draws.T).statistic > 0  # They share the unknown mean.


def test_a_frame_keeps_its_kind_index_text_and_known_cells():
    frame = pd.read_csv("examples/penguins.csv").set_axis(range(344, 0, -1))
    columns = ["species", "body_mass_g", "flipper_length_mm"]
    filled = credo.impute(frame, columns)
    pd.testing.assert_frame_equal(filled[frame.columns].where(frame.notna()), frame)
    means = frame.groupby("species").body_mass_g.transform("mean")[frame.body_mass_g.isna()]
    # The ridge is worth about a row of each species, of which these two have over 120.
    pulls = (filled.body_mass_g[means.index] - means) / (frame.body_mass_g.mean() - means)
    assert pulls.between(0, 2 / 120).all()


def test_sums_constants_and_chunks():
    whole, x = with_gaps(np.inf, 60, 7, 0.1)
    x[:, 1:] = whole[:, 1:]
    columns = table(x) | {"total": whole.sum(axis=1), "one": np.where(x[:, 0] > 0, 1.0, np.nan)}
    filled = credo.impute(columns)
    assert_allclose(filled["a"], whole[:, 0], atol=1e-5)
    assert (filled["one"] == 1).all()
    rows = as_table(columns)
    chunks = Chunks(
        [rows.take(cut) for cut in (slice(0, 1), slice(1, 1), slice(1, 60))], rows.names
    )
    assert_allclose(credo.impute(chunks).to_numpy(), filled.to_numpy(), atol=1e-5)


def test_the_command_fills_draws_and_explains(cli, tmp_path):
    done = cli("impute", "examples/penguins.csv", "--columns", "species,body_mass_g")
    assert pl.read_csv(io.StringIO(done.out))["body_mass_g"].null_count() == done.status == 0
    assert '2 in "body_mass_g"' in done.err
    cli("impute", "examples/penguins.csv", "--draws", 3, "-o", tmp_path / "draws.parquet")
    draws = pl.read_parquet(tmp_path / "draws.parquet")
    assert draws["body_mass_g"][3::344].n_unique() == draws["draw"].max() == 3
    wrong = cli("impute", "examples/penguins.csv", "--columns", "body_mass")
    assert wrong.status == 2
    assert 'Did you mean "body_mass_g"' in wrong.err


@pytest.mark.parametrize("family", ["normal", "student"])
def test_weights_in_an_imputation_are_repeated_rows(family):
    rng = np.random.default_rng(3)
    cells = rng.standard_t(4, (60, 3)) @ np.triu(np.ones((3, 3)))
    cells[rng.random(cells.shape) < 0.15] = np.nan
    weights = np.arange(60) % 4
    table, rows = dict(zip("abc", cells.T, strict=True)), np.arange(60).repeat(weights)
    copies = {name: column[rows] for name, column in table.items()}
    weighted = credo.impute(table | {"n": weights}, family=family, weights="n")
    assert weighted.height == 60
    assert np.isfinite(weighted.to_numpy()).all()
    np.testing.assert_allclose(
        weighted.drop("n")[rows].to_numpy(), credo.impute(copies, family=family), rtol=1e-5
    )
    draws = credo.impute(table | {"n": weights}, family=family, weights="n", draws=100, rng=0)
    gaps = np.isnan(table["c"])
    drawn = np.array([each["c"].to_numpy()[gaps] for each in draws])
    errors = (drawn.mean(axis=0) - weighted["c"].to_numpy()[gaps]) / (drawn.std(axis=0) / 10)
    assert abs(errors).max() < 4.5


def customers(rows=1500, seed=0):
    """A whole table, and the same with a fifth of each column hidden."""
    rng = np.random.default_rng(seed)
    months, price = rng.integers(1, 73, rows), rng.uniform(20, 110, rows)
    whole = pd.DataFrame({"months": months, "price": price, "total": months * price})
    whole["left"] = 1 * (rng.random(rows) < 1 / (1 + np.exp(months / 12)))
    whole["lines"] = np.array([1, 2, 4])[np.digitize(price + rng.normal(0, 9, rows), [50, 90])]
    whole["calls"] = rng.poisson(price / 15)
    whole["share"], whole["debt"] = rng.beta(0.6, 0.6, rows), -rng.exponential(price)
    plans = np.array(["basic", "plus", "max"])
    whole["plan"] = plans[np.digitize(price + rng.normal(0, 6, rows), [45, 95])]
    return whole, whole.mask(rng.random(whole.shape) < 0.2)


@pytest.mark.parametrize("family", ["normal", "student"])
def test_every_value_is_one_that_its_column_could_hold(family):
    whole, frame = customers()
    frame = frame.drop(columns=["left", "lines"] * (family == "student"))
    filled = credo.impute(frame, family=family)
    ends = (
        filled.filter(like=end).rename(columns=lambda n: n[:-6]) for end in ("_lower", "_upper")
    )
    for each in (filled, *ends, *credo.impute(frame, family=family, draws=2, rng=0)):
        assert each.notna().all(axis=None)
        assert (each.total.min() > 0, each.debt.max() < 0, each.calls.min()) == (True, True, 0)
        assert each.share.between(0, 1).all()
        assert each.months.dtype == each.calls.dtype == np.int64
        for name in {"left", "lines", "plan"} & set(each):
            assert set(each[name]) == set(whole[name])
    gaps = frame.total.isna()
    assert 0.9 < whole.total.between(filled.total_lower, filled.total_upper)[gaps].mean() < 0.99
    assert credo.impute(frame, family=family, restrict=False).total_lower.min() < 0


def test_levels_are_filled_by_discriminant_analysis():
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    rng = np.random.default_rng(0)
    level = rng.choice(3, 6000, p=[0.6, 0.3, 0.1])
    x = rng.normal(size=(6000, 2)) + np.array([[0, 0], [1.5, 0], [0, 2]])[level]
    exact = LinearDiscriminantAnalysis().fit(x[300:], level[300:]).predict_proba(x[:300])
    names = [None] * 300 + ["abc"[at] for at in level[300:]]
    filled = credo.impute({"u": x[:, 0], "v": x[:, 1], "g": names})
    assert_allclose(filled["g_prob"][:300], exact.max(axis=1), atol=0.02)
    assert (filled["g"].to_numpy()[:300] == np.array([*"abc"])[exact.argmax(axis=1)]).mean() > 0.98
    assert filled["g"][300:].to_list() == names[300:]


def test_draws_keep_a_level_and_a_number_together_where_both_are_missing():
    rng = np.random.default_rng(0)
    big = rng.random(600) < 0.3
    frame = pd.DataFrame({"size": np.where(big, "big", "small"), "x": rng.normal(8 * big)})
    frame[:200] = None
    drawn = pd.concat(each[:200] for each in credo.impute(frame, draws=10, rng=0))
    assert drawn["size"].eq("big").mean() == pytest.approx(big[200:].mean(), abs=0.05)
    assert drawn["size"].eq("big").eq(drawn.x > 4).mean() > 0.99


def test_text_keeps_its_type_and_ids_are_named_and_left(caplog):
    x = np.arange(40.0)
    sizes = [None if at % 9 == 4 else "small" if at < 20 else "big" for at in range(40)]
    ids = [None, *(f"c{at}" for at in range(39))]
    frame = pl.DataFrame({"x": x, "size": sizes, "id": ids, "only": [None, "same"] * 20})
    frame = frame.with_columns(
        big=pl.col("size") == "big", listed=pl.col("size").cast(pl.Enum(["small", "big", "huge"]))
    )
    with caplog.at_level("INFO", "credo"):
        filled = credo.impute(frame)
    assert filled.select(frame.columns).schema == frame.schema
    assert filled.select("size", "big", "listed", "only").row(4) == (
        "small",
        False,
        "small",
        "same",
    )
    assert (filled["id"].null_count(), frame["size"].null_count()) == (1, 4)
    assert caplog.text.rstrip().endswith('"id".')
    kind = pd.CategoricalDtype(["small", "big"], ordered=True)
    ordered = credo.impute(pd.DataFrame({"x": x, "size": pd.Series(sizes, dtype=kind)}))
    assert (ordered["size"].dtype, ordered["size"][31]) == (kind, "big")
    doses = pd.Series(sizes).map({"small": 5, "big": 10}).astype("Int64").astype("category")
    assert credo.impute(pd.DataFrame({"x": x, "dose": doses}))["dose"][31] == 10


def test_text_that_is_never_beside_a_number_does_not_stop_the_numbers():
    table = {"x": range(40), "y": [*range(20), *[None] * 20], "why": [None] * 20 + ["a", "b"] * 10}
    assert credo.impute(table)["y"][39] == 39
    with pytest.raises(credo.FitError, match="No row holds both"):
        credo.impute(table, ["y", "why"])


def test_the_command_fills_text_alike_in_any_chunks(cli, tmp_path):
    customers(400)[1].to_csv(path := tmp_path / "t.csv", index=False)
    done = cli("impute", path)
    filled = pl.read_csv(io.StringIO(done.out))
    assert (done.status, sum(filled.null_count().row(0)), 'in "plan"' in done.err) == (0, 0, True)
    rows = as_table(path)
    cuts = slice(0, 1), slice(1, 1), slice(1, 400)
    chunked = credo.impute(Chunks([rows.take(cut) for cut in cuts], rows.names))
    assert chunked["plan"].equals(filled["plan"])
    assert_allclose(chunked["total"], filled["total"], rtol=1e-4)


def test_a_skewed_column_is_filled_from_its_logs():
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    y = np.exp(1.2 * x + 0.5 * rng.normal(size=4000))
    gone = rng.random(4000) < 1 / (1 + np.exp(-3 * (x - 1)))
    filled = credo.impute({"x": x, "y": np.where(gone, np.nan, y)}).filter(gone)
    low, mean, high = filled["y_lower", "y", "y_upper"].to_numpy().T
    covered = (low < y[gone]) & (y[gone] < high)
    assert covered.mean() == pytest.approx(0.95, abs=4 * (0.95 * 0.05 / gone.sum()) ** 0.5)
    # The fitted line's error at these rows is about 0.02 in the log.
    assert np.log(mean).mean() == pytest.approx(1.2 * x[gone].mean() + 0.125, abs=0.06)


def test_skewed_parts_of_a_total_keep_their_sum():
    a, b = np.exp(np.random.default_rng(0).normal(size=(2, 500)))
    filled = credo.impute({"a": a, "b": b, "total": np.where(np.arange(500) < 50, np.nan, a + b)})
    assert filled["total"].to_numpy() == pytest.approx(a + b, rel=1e-4)
