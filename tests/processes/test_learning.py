"""Learning the hyperparameters, and what users pass and get back."""

import io
import json
import tracemalloc
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as peer

import credo
from credo import GaussianProcess, StudentTProcess, covariances
from credo.numerics.threads import using_threads
from credo.processes.algebra import Scales, Term
from credo.processes.covariances import (
    Constant,
    Linear,
    Matern32,
    Matern52,
    Noise,
    Periodic,
    SquaredExponential,
)
from credo.processes.evidence import MarginalLikelihood
from credo.processes.hyperparameters import Axis
from credo.processes.posterior import Hyperposterior

KINDS = [getattr(covariances, name) for name in covariances.__all__]
KINDS = [kind for kind in KINDS if issubclass(kind, Term) and not kind.__abstractmethods__]


def surface(rows, inputs=2, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 5, (rows, inputs))
    return x, np.sin(x[:, 0]) * (1 + x[:, -1]) + 0.2 * rng.normal(size=rows)


def evidence(covariance, x, y, df=np.inf):
    scales = Scales([Axis(values, i) for i, values in enumerate(x.T)], [""] * x.shape[1], 1.0)
    return Hyperposterior(MarginalLikelihood(covariance._scaled_to(scales), x, y, df, 1e-3, 1.0))


@pytest.mark.parametrize(("rows", "df"), [(12, 4.0), (200, np.inf)])
@pytest.mark.parametrize("kind", KINDS)
def test_gradients_match_finite_differences(kind, rows, df):
    other = Matern52(credo.Uniform(1, 3), inputs=0) + Constant(credo.Gamma(2, rate=2))
    target = evidence(kind() * other + Noise(), *surface(rows), df)
    point = np.random.default_rng(1).normal(0.3, 0.2, (target.parameters.size, 1))
    steps = 1e-5 * np.eye(len(point))
    want = (target.values(point + steps) - target.values(point - steps)) / 2e-5
    assert_allclose(target.expand(point[:, 0]).gradient, want, 1e-6, 1e-6)
    assert_allclose(target.gradient(np.hstack([0 * point, point]))[1][:, 1], want, 1e-6, 1e-6)


@pytest.mark.parametrize("rows", [40, 300])
def test_the_maximum_is_scikit_learns(rows):
    x, y = surface(rows)
    gp = GaussianProcess(SquaredExponential(), mean=0).fit(x, y)
    other = GaussianProcessRegressor(1.0 * peer.RBF([1, 1]) + peer.WhiteKernel()).fit(x, y)
    assert gp.log_evidence == pytest.approx(other.log_marginal_likelihood_value_, abs=1e-4)
    assert_allclose(gp.predict_mean(x + 0.1), other.predict(x + 0.1), atol=1e-3)


def test_a_search_does_not_rebound_from_the_walls_of_irrelevant_inputs(monkeypatch):
    expand, points = MarginalLikelihood.expand, []
    monkeypatch.setattr(
        MarginalLikelihood, "expand", lambda *own: points.append(own) or expand(*own)
    )
    for seed in range(5):
        gp = GaussianProcess(SquaredExponential()).fit(*surface(60, 6, seed), method="mle")
        assert max(gp.covariance.terms[0].length) > 100
    assert len(points) < 5 * 50


@pytest.mark.parametrize("kind", [GaussianProcess, StudentTProcess])
def test_defaults_ignore_units_offsets_and_order(kind):
    x, y = np.arange(6.0), np.array([1.0, 3, 2, 5, 4, 6])
    plain, scaled = (kind().fit(x, unit * y, method="mle") for unit in (1, 1000))
    assert_allclose(scaled.predict(2.5).mean, 1000 * plain.predict(2.5).mean, 1e-9)
    assert_allclose(scaled.predict(2.5).sd, 1000 * plain.predict(2.5).sd, 1e-9)
    assert scaled.log_evidence == pytest.approx(plain.log_evidence - 6 * np.log(1000), 1e-9)
    x, y = surface(270)
    moved = x * [1e-30, 86_400] + [0, 1.7e9]
    want, got = kind().fit(x, y), kind().fit(moved[::-1], 1e-40 * (y[::-1] + 1e4), threads=1)
    assert_allclose(1e40 * got.predict(moved[:9]).mean - 1e4, want.predict(x[:9]).mean, 0, 1e-7)
    assert_allclose(1e40 * got.predict(moved[:9]).sd, want.predict(x[:9]).sd, 1e-7)


def test_dates_in_any_spelling_are_days():
    days = [date(2024, 1, 1) + timedelta(days=3 * i) for i in range(30)]
    y = np.sin(np.arange(30) * 3 / 7 * 2 * np.pi) + surface(30)[1] / 30
    want = GaussianProcess(Periodic(7)).fit(3 * np.arange(30), y).predict(91).mean
    weekly = GaussianProcess(Periodic(timedelta(weeks=1)))
    for x in (days, np.array(days, "datetime64[s]"), pd.to_datetime(days), pl.Series("day", days)):
        gp = weekly.fit(x, y)
        assert_allclose(gp.predict([date(2024, 4, 1)]).mean, want, 1e-6)
    assert_allclose(gp.predict("2024-04-01").mean, want, 1e-6)
    with pytest.raises(credo.DataError, match='"day" must hold dates'):
        gp.predict([91])


def test_exact_flat_and_repeated_data():
    x = np.linspace(0, 10, 40)
    assert GaussianProcess().fit(x, np.sin(x)).predict(5).mean[0] == pytest.approx(np.sin(5), 1e-4)
    line = GaussianProcess(Linear()).fit(np.column_stack([x, 0 * x]), 2 * x + 1)
    assert line.predict([30, 7]).mean[0] == pytest.approx(61, 1e-6)
    noise = np.random.default_rng(0).normal(0, 0.5, 200)
    repeated = GaussianProcess().fit(np.arange(200) % 4, np.arange(200) % 4 + noise)
    assert_allclose(repeated.predict(range(4)).sd, 0.5, 5 / np.sqrt(400))
    counts = np.arange(40) % 3
    fixed = GaussianProcess(Matern52(1, 1) + Noise(0.5))
    assert (
        fixed.fit(x, x, weights=counts).log_evidence
        == fixed.fit(*[x.repeat(counts)] * 2).log_evidence
    )


@pytest.mark.parametrize("seed", range(4))
def test_a_ripple_is_found_beneath_a_trend(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, (90, 2))
    y = 1.5 * x[:, 1] + np.sin(3 * x[:, 0]) + 0.1 * rng.normal(size=90)
    assert GaussianProcess().fit(x, y).hyperparameters["Noise.sd"] < 0.2


def test_white_noise_is_not_taken_for_a_function():
    rng = np.random.default_rng(0)
    fits = [GaussianProcess().fit(range(40), rng.normal(size=40)) for _ in range(20)]
    assert min(gp.hyperparameters["Noise.sd"] for gp in fits) > 0.5


def test_mauna_loa_has_a_yearly_season_and_covers_held_out_months():
    co2 = pl.read_csv("examples/co2.csv", try_parse_dates=True).drop_nulls()
    hidden = np.random.default_rng(0).random(len(co2)) < 0.55
    gp = GaussianProcess().fit("date", "co2", data=co2.filter(~hidden))
    assert gp.hyperparameters["Periodic.period"] == pytest.approx(365.25, abs=0.5)
    low, high = gp.predict(co2.filter(hidden)).interval(0.9)
    truth = co2["co2"].to_numpy()[hidden]
    assert abs(((low < truth) & (truth < high)).mean() - 0.9) < 4 * 0.3 / np.sqrt(hidden.sum())
    assert (high - low).mean() < 1.5


def test_the_posterior_matches_quadrature(tmp_path):
    x, y = surface(9, 1)
    prior, grid = credo.Uniform(0.05, 2), np.linspace(0.05, 2, 300)
    blank = GaussianProcess(Matern52(1.5, 3) + Noise(prior), mean=0)
    gp = blank.fit(x[:8], y[:8], method="posterior", rng=0)
    assert gp.diagnostics.ok
    members = [
        GaussianProcess(Matern52(1.5, 3) + Noise(sd), mean=0).fit(x[:8], y[:8]) for sd in grid
    ]
    weights, draws = (
        special.softmax([member.log_evidence for member in members]),
        gp.draws["Noise.sd"],
    )
    assert abs(draws.mean() - weights @ grid) < 5 * draws.std() / np.sqrt(gp.diagnostics.bulk_ess)
    densities = np.array([member.predict(x[8]).pdf(y[8])[0] for member in members])
    error = np.sqrt(np.cov(densities, aweights=weights) / 128)
    assert abs(gp.predict(x[8]).pdf(y[8])[0] - weights @ densities) < 5 * error
    # Leaving out a row that was just added must give back the prediction of it.
    grown = gp.update(x[8], y[8])
    assert grown.loo().pdf(y)[8] == pytest.approx(gp.predict(x[8]).pdf(y[8])[0], 1e-9)
    grown.save(tmp_path / "gp.credo")
    assert_allclose(grown.predict_mean(x + 0.1), grown.predict(x + 0.1).mean, 1e-9)
    again = credo.load(tmp_path / "gp.credo")
    assert_allclose(again.sample(x, 3, rng=0), grown.sample(x, 3, rng=0), 1e-6)
    assert "Trustworthy" in again.summary()
    with pytest.raises(credo.FitError, match="too far"):
        gp.update(x.repeat(9), 30 * stats.norm.rvs(size=81, random_state=0))


def test_a_point_estimate_s_intervals_cover_the_true_settings(tmp_path):
    x, truth = np.linspace(0, 30, 100), {"Matern32.sd": 2, "Matern32.length": 1.5, "Noise.sd": 0.4}
    inside, blank = [], GaussianProcess(Matern32(), mean=0)
    for y in GaussianProcess(Matern32(1.5, 2) + Noise(0.4)).sample(x, 100, noise=True, rng=0):
        gp = blank.fit(x, y)
        ends = np.array([gp.interval(name, 0.8) for name in truth]).T
        inside.append((ends[0] < [*truth.values()]) & ([*truth.values()] < ends[1]))
    assert_allclose(np.mean(inside, axis=0), 0.8, atol=3 * np.sqrt(0.8 * 0.2 / 100))
    gp.save(tmp_path / "gp.credo")
    assert str(credo.load(tmp_path / "gp.credo")) == str(gp)


def test_memory_is_a_matrix_or_two_whatever_the_hyperparameters():
    x, y = surface(1200, 12)
    target = evidence(Matern52() + Linear() + Noise(), x, y)
    tracemalloc.start()
    with using_threads(1):  # Each thread has tiles of its own.
        target.expand(np.zeros(target.parameters.size))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert target.parameters.size == 26
    assert peak < 3 * 8 * 1200**2


def test_tables_keep_their_names_index_and_missing_rows(tmp_path):
    frame = pd.read_csv("examples/penguins.csv")[:60].set_axis(range(60, 0, -1))
    inputs = ["bill_depth_mm", "flipper_length_mm"]
    tp = StudentTProcess(Matern52(inputs=inputs[0]) + Linear(), df=7).fit(
        inputs, "body_mass_g", data=frame
    )
    assert "59 (1 left out" in tp.summary()
    bands = tp.bands(frame[inputs[::-1]])
    pd.testing.assert_series_equal(
        bands["mean"].isna(), frame.body_mass_g.isna(), check_names=False
    )
    assert_allclose(bands["mean"].dropna(), tp.predict(tp.x).mean)
    assert [ax.get_xlabel() for ax in tp.plot().axes] == inputs
    tp.save(tmp_path / "tp.credo")
    again = credo.load(tmp_path / "tp.credo")
    assert repr(again) == repr(tp) == repr(again.fit(frame[inputs], frame.body_mass_g))


def test_the_command_smooths_fills_and_forecasts(cli, tmp_path):
    ends = pd.date_range("2020-01-31", periods=30, freq="ME")
    sales = np.where(np.arange(30) == 4, np.nan, 50 + np.arange(30) + surface(30)[1] / 9)
    pd.DataFrame({"month": ends, "sales": sales}).to_csv(path := tmp_path / "s.csv", index=False)
    arguments = ("smooth", path, "--x", "month", "--y", "sales")
    done = cli(*arguments, "--ahead", 2, "--plot", tmp_path / "s.png")
    table = pl.read_csv(io.StringIO(done.out))
    assert table["month"][-2:].to_list() == ["2022-07-31", "2022-08-31"]
    assert_allclose(table["mean"][[4, 31]], [54, 81], atol=1)
    assert "1 left out" in done.err
    assert (tmp_path / "s.png").stat().st_size
    record = json.loads(cli(*arguments, "--df", 5, "--json", "--save", tmp_path / "s.credo").out)
    assert json.loads(cli("show", tmp_path / "s.credo", "--json").out) == record
    assert cli(*arguments[:-1], "sale").status == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: GaussianProcess().fit(*surface(10**5)), r"80.0 GB.*spline\("),
        (lambda: GaussianProcess().fit([1, 2, 3], [4, 4, 4]), "constant"),
        (lambda: GaussianProcess().fit([1, 2, 3], [4, 5]), "3 rows"),
        (lambda: GaussianProcess().fit([1, np.inf], [4, 5]), "inf in row 2"),
        (lambda: GaussianProcess().fit(["a", "b"], [4, 5]), "must hold numbers"),
        (lambda: GaussianProcess().fit([], []), "no row"),
        (lambda: GaussianProcess().fit(range(999), range(999), method="posterior"), "at most 300"),
        (lambda: GaussianProcess().fit(*surface(9)).predict([[1, 2, 3]]), "has 2 inputs"),
        (lambda: GaussianProcess().fit(*surface(9)).predict([1, np.nan]), "missing in row 1"),
        (lambda: GaussianProcess(Matern52([1, 2, 3])).fit(*surface(9)), "3 values of length"),
        (lambda: GaussianProcess(Matern52(inputs="x2")).fit(*surface(9)), 'no input "x2"'),
        (lambda: GaussianProcess(Matern52()).sample([1, 2]), "sd is not known"),
        (lambda: GaussianProcess("rbf"), "credo.covariances"),
        (lambda: Matern52(-1), "length must be positive"),
        (lambda: Noise(credo.Normal(0, 1)), "positive number"),
        (lambda: StudentTProcess(df=2), "above 2"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(credo.CredoError, match=message):
        call()


def test_the_predict_command_takes_a_saved_process(cli, tmp_path):
    x = np.arange(12.0)
    gp = credo.GaussianProcess().fit("x", "y", data={"x": x, "y": np.sin(x / 2)})
    gp.save(model := tmp_path / "gp.credo")
    (new := tmp_path / "new.csv").write_text("id,x\na,2.5\nb,\nc,13\n", encoding="utf-8")
    result = cli("predict", model, new, "--interval", "mean", "--prob", 0.8, "--keep")
    assert result.status == 0
    expected = gp.bands(new, noise=False, prob=0.8, keep=True)
    lines = [line.split(",") for line in result.out.splitlines()]
    assert lines[0] == expected.columns == ["id", "x", "mean", "lower", "upper"]
    assert float(lines[3][4]) == pytest.approx(expected["upper"][2])
    assert cli("predict", model, new, "--groups", "new").status == 2


def test_the_command_takes_a_season_for_each_period(cli, tmp_path):
    t = np.arange(110.0)
    truth = np.sin(2 * np.pi * t / 7) + 2 * np.cos(2 * np.pi * t / 25)
    y = truth[:100] + 0.05 * np.random.default_rng(0).normal(size=100)
    pl.DataFrame({"t": t[:100], "y": y}).write_csv(path := tmp_path / "y.csv")
    options = ("--period", 7, "--period", 25, "--ahead", 10, "-o", tmp_path / "out.csv", "--json")
    settings = json.loads(cli("smooth", path, "-x", "t", "-y", "y", *options).out)[
        "hyperparameters"
    ]
    assert (settings["Periodic#1.period"], settings["Periodic#2.period"]) == (25, 7)
    assert_allclose(pl.read_csv(tmp_path / "out.csv")["mean"][100:], truth[100:], atol=0.1)


def test_typed_months_carry_on_into_the_next_year(cli, tmp_path):
    months = pl.DataFrame({"t": range(202305, 202313), "y": [1.0, 3, 2, 5, 4, 6, 8, 7]})
    months.write_parquet(path := tmp_path / "y.parquet")
    assert "2024-01-01" in cli("smooth", path, "-x", "t", "-y", "y", "--ahead", 1).out


def test_a_saved_process_reads_new_rows_as_it_read_its_own(tmp_path):
    days = [f"{day:02}/02/2024" for day in range(1, 25)]
    gp = GaussianProcess().fit("day", "y", data={"day": days, "y": np.sin(np.arange(24) / 3)})
    gp.save(tmp_path / "gp.credo")
    means = credo.load(tmp_path / "gp.credo").predict_mean({"day": ["03/02/2024"]})
    assert means == pytest.approx(np.sin(2 / 3), abs=0.01)
