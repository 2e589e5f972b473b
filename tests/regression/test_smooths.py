"""Smooths, against mgcv, the exact smoothing spline, and known curves."""

import json

import numpy as np
import polars as pl
import pytest

import credo
from tests.regression.worlds import r_table

RNG = np.random.default_rng(0)
X, Z, NOISE = *RNG.random((2, 300)), RNG.standard_normal(300)
G, H = RNG.choice(list("abc"), 300), RNG.integers(15, size=300)
WAVE = np.sin(6 * X)
TABLE = {"x": X, "z": Z, "g": G, "h": H, "y": WAVE + 0.3 * NOISE}


def estimate(formula, **columns):
    return credo.regress(formula, TABLE | columns, method="mle")


def error(fit, truth):
    return np.sqrt(np.mean((fit.predict()["mean"].to_numpy() - truth) ** 2))


def test_the_motorcycle_curve_is_mgcvs():
    fit = credo.regress("accel ~ s(times)", r_table("MASS", "mcycle"), rng=0)
    found = fit.predict({"times": [10.04, 15.4, 19.288]})
    means, errors = np.array([-0.206, -32.304, -105.340]), np.array([7.485, 4.630, 6.273])
    assert fit.diagnostics.ok
    assert (abs(np.asarray(found["mean"]) - means) < 0.25 * errors).all()
    assert np.asarray(found["upper"] - found["lower"]) == pytest.approx(3.92 * errors, rel=0.12)
    assert "effective df" in fit.summary()
    assert "s(times)[1]" not in fit.summary()


def test_a_full_basis_gives_the_cubic_smoothing_spline():
    from scipy.interpolate import make_smoothing_spline
    from scipy.optimize import brentq

    x = np.arange(16.0)
    y = np.sin(x / 2) + 0.2 * NOISE[:16]
    priors = {"sigma": 0.2, "sd(s(x))": 1.0}
    fit = credo.regress("y ~ s(x)", {"x": x, "y": y}, method="mle", priors=priors)

    def excess(penalty):
        lines = (make_smoothing_spline(x, unit, lam=penalty)(x) for unit in np.eye(16))
        return np.trace([*lines]) - 1 - fit.edf["s(x)"]

    spline = make_smoothing_spline(x, y, lam=brentq(excess, 1e-3, 1e3))
    assert fit.predict()["mean"].to_numpy() == pytest.approx(spline(x), abs=1e-6)


def test_bands_cover_the_true_curve():
    shares = []
    for seed in range(25):
        noise = np.random.default_rng(seed).standard_normal(300)
        band = credo.regress("y ~ s(x)", {"x": X, "y": WAVE + 0.5 * noise}, rng=seed).predict()
        shares.append(
            np.mean((band["lower"].to_numpy() < WAVE) & (band["upper"].to_numpy() > WAVE))
        )
    assert abs(np.mean(shares) - 0.96) < 3 * np.std(shares) / 5


def test_the_basis_grows_unless_it_is_given():
    truth = np.sin(100 * X)
    grown, held = (estimate(f, y=truth + 0.3 * NOISE) for f in ("y ~ s(x)", "y ~ s(x, k=10)"))
    assert error(grown, truth) < 0.2
    assert not grown.notes
    assert "larger k" in held.notes[0]


def test_each_level_has_its_own_curve():
    truth = WAVE * (G == "a") + X * (G == "b")
    fit = estimate("y ~ s(x, by=g)", y=truth + 0.2 * NOISE)
    assert error(fit, truth) < 0.06
    assert fit.edf["s(x):g[a]"] > 5 > 3 > fit.edf["s(x):g[b]"]


def test_a_surface_does_not_depend_on_units_or_order():
    y = 2 * np.sin(4 * X * Z) + 0.2 * NOISE
    fit = estimate("y ~ s(x, z)", y=y)
    moved = estimate("y ~ s(x, z)", x=(1e6 + 37 * X)[::-1], z=1e-5 * Z[::-1], y=y[::-1])
    assert error(fit, y - 0.2 * NOISE) < 0.1
    assert moved.loglik == pytest.approx(fit.loglik, abs=1e-4)


def test_a_cycle_repeats():
    fit = estimate("y ~ s(x, period=2 * pi)", x=20 * X, y=np.sin(20 * X) + 0.2 * NOISE)
    found = fit.predict({"x": 1 + 2 * np.pi * np.array([-5, 0, 40])})["mean"].to_numpy()
    assert np.ptp(found) < 1e-9
    assert found[0] == pytest.approx(np.sin(1), abs=0.1)


def test_smooths_in_a_second_parameter_and_beside_groups():
    truth = WAVE + np.sin(H * 2.0)
    table = TABLE | {"y": truth + 0.2 * np.exp(np.cos(5 * Z)) * NOISE}
    fit = credo.regress("y ~ s(x) + (1 | h); sigma ~ s(z)", table, rng=0)
    assert fit.diagnostics.ok
    assert error(fit, truth) < 0.06
    assert fit.edf["sigma/s(z)"] > 3
    assert len(fit.group_effects()) == 15


def test_many_rows_give_the_estimate_that_few_weighted_ones_do():
    x = np.linspace(0, 1, 50)
    events = np.random.default_rng(1).binomial(200, 0.5 + 0.4 * np.sin(6 * x))
    few = {"x": x, "y": events, "n": np.full(50, 200)}
    many = {"x": x.repeat(200), "y": 1 * (np.arange(200) < events[:, None]).ravel()}
    first, second = (
        credo.regress("y ~ s(x)", table, method="mle", trials=trials).predict(few)["mean"]
        for table, trials in ((few, "n"), (many, None))
    )
    assert first.to_numpy() == pytest.approx(second.to_numpy(), abs=1e-3)


def test_bands_widen_faster_than_a_line_beyond_the_data():
    band = estimate("y ~ s(x)").predict({"x": [1.0, 1.5, 3.0]})
    at_end, near, far = (band["upper"] - band["lower"]).to_list()
    assert far - at_end > 5 * (near - at_end) > 0


def test_the_evidence_with_known_scales_is_a_gaussian_density():
    priors = {"sigma": 0.3, "sd(s(x, period=1))": 0.7, "Intercept": credo.Normal(0, 1)}
    fit = credo.regress("y ~ s(x, period=1, k=8)", TABLE, priors=priors, rng=0)
    columns = fit.model.smooths[0].smooth.basis.columns([X])
    covariance = 1 + 0.49 * columns.T @ columns + 0.09 * np.eye(300)
    wanted = credo.MultivariateNormal(np.zeros(300), covariance).logpdf(TABLE["y"])
    assert fit.evidence().log_evidence == pytest.approx(wanted, abs=0.02)


def test_the_command_line_saves_a_smooth(cli, tmp_path):
    pl.DataFrame(TABLE).write_csv(data := tmp_path / "rows.csv")
    formula, path = "y ~ s(x, by=g) + s(z, period=1)", tmp_path / "fit.credo"
    done = cli("fit", data, formula, "--method", "mle", "--save", path, "--json")
    fit, loaded = estimate(formula), credo.load(path)
    assert json.loads(done.out)["smooths"]["s(x):g[a]"]["edf"] == loaded.edf["s(x):g[a]"]
    assert loaded.predict(TABLE).to_numpy() == pytest.approx(fit.predict().to_numpy(), abs=1e-4)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ s(h % 3)", "4 or more clearly different values"),
        ("y ~ s(g)", "needs numbers or dates"),
        ("y ~ s(h, period=1)", "points of the cycle"),
        ("y ~ s(x, period=365)", "cannot show the cycle"),
        ("y ~ s(x, 2 * x)", "lie on one line"),
        ("y ~ s(x, k=2)", "at least 3"),
        ("y ~ s(x, period=z)", "positive number"),
        ("y ~ s(x, 10)", "not a smooth"),
        ("y ~ s(x) * g", "by=g"),
        ("y ~ (s(x) | g)", "not a group term"),
        ("y ~ log(s(x))", "term of its own"),
        ("y ~ s(x, by=z)", "300 levels"),
        ("I(2 * x) ~ s(x)", "no noise"),
    ],
)
def test_bad_smooths_are_refused(formula, message):
    with pytest.raises(credo.CredoError, match=message):
        estimate(formula)
