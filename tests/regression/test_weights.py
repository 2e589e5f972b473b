"""The three kinds of weight, against R's survey package, lm and glm."""

import numpy as np
import pandas as pd
import pytest

import credo
from credo.adapters.sklearn import CredoClassifier, CredoRegressor
from credo.data.chunks.base import Chunks
from credo.data.table import as_table
from tests.regression import worlds

BIRTHS = worlds.r_table("MASS", "birthwt").assign(w=lambda b: b.age / 7, psu=np.arange(189) % 7)
CARS = worlds.r_table("datasets", "cars").assign(w=lambda cars: 1 / cars.speed)
SURVEY = {"weights": "w", "weights_are": "sampling"}
PRECISE = {"weights": "w", "weights_are": "precisions"}
CLUSTERED = SURVEY | {"strata": "race", "clusters": "psu"}


def values(mapping, count=None):
    return np.array(list(mapping.values()))[:count]


@pytest.mark.parametrize(
    ("design", "linear", "logistic", "freedom"),
    [
        (
            SURVEY,
            [237.1170502, 1.618310906, 112.6125309],
            [0.84867247, 0.006363625, 0.33626861],
            188,
        ),
        (
            SURVEY | {"strata": "race"},
            [233.8419216, 1.601680777, 111.929233],
            [0.84174627, 0.006321794, 0.33551889],
            186,
        ),
        (
            CLUSTERED,
            [235.7991898, 1.626620661, 97.26278916],
            [0.91634989, 0.007204245, 0.36509843],
            18,
        ),
    ],
)
def test_errors_are_svyglms(design, linear, logistic, freedom):
    pieces = Chunks([as_table(BIRTHS[k::3]) for k in range(3)], tuple(BIRTHS))
    for outcome, errors in (("bwt", linear), ("low", logistic)):
        for data in (BIRTHS, pieces):
            fit = credo.regress(f"{outcome} ~ lwt + smoke", data, method="mle", **design)
            np.testing.assert_allclose(values(fit.sd, 3), errors, rtol=2e-6)
    assert f"{freedom} degrees of freedom" in fit.summary()
    assert "total 627" in fit.summary()
    np.testing.assert_allclose(np.sqrt(fit.cov.diagonal()), logistic, rtol=2e-6)


@pytest.mark.parametrize("method", ["map", "posterior"])
def test_no_answer_depends_on_the_unit_of_the_weights(method, tmp_path):
    for formula, design in (
        ("low ~ spline(lwt, 3) + smoke", CLUSTERED),
        ("bwt ~ lwt", {"weights": "w", "weights_are": "precisions"}),
    ):
        one, other = (
            credo.regress(formula, BIRTHS.assign(w=BIRTHS.w * unit), method=method, rng=0, **design)
            for unit in (2.0**-20, 2.0**14)
        )
        other.save(tmp_path / "fit.credo")
        loaded = credo.load(tmp_path / "fit.credo")
        np.testing.assert_allclose(values(one.sd, 2), values(loaded.sd, 2), rtol=1e-6)
        np.testing.assert_allclose(values(one.coef, 2), values(loaded.coef, 2), rtol=1e-6)


def test_a_surveys_posterior_covers_the_populations_values():
    """Rows are sampled by their outcome, in clusters that share an error."""
    rng, levels = np.random.default_rng(0), []
    for _ in range(60):
        psu = np.arange(1600) % 24
        x = rng.normal(size=24)[psu] + rng.normal(size=1600)
        y = 1 + 2 * x + rng.normal(size=24)[psu] + (noise := rng.normal(size=1600))
        chance = np.where(noise > 0, 0.5, 0.1)
        table = pd.DataFrame({"x": x, "y": y, "psu": psu, "w": 1 / chance})[
            rng.random(1600) < chance
        ]
        fit = credo.regress("y ~ x", table, clusters="psu", rng=rng, **SURVEY)
        levels.append([np.mean(fit.draws["Intercept"] < 1), np.mean(fit.draws["x"] < 2)])
    worlds.assert_uniform(np.array(levels))


def test_a_level_with_one_row_keeps_the_models_uncertainty():
    table = BIRTHS.assign(g=np.where(np.arange(189) == 3, "b", "a"))
    fit = credo.regress("bwt ~ g", table, rng=0, **SURVEY)
    assert fit.sd["g[b]"] > 0.8 * fit.coef["sigma"]
    assert "Too few sampling units" in fit.summary()


def test_precisions_are_lms_and_glms_weights():
    options = {"weights": "w", "weights_are": "precisions", "method": "mle"}
    fit = credo.regress("dist ~ speed", CARS, **options)
    np.testing.assert_allclose(values(fit.coef), [-12.967292381, 3.632941064, 3.812984741])
    np.testing.assert_allclose(values(fit.sd, 2), [4.8787595035, 0.3453194059])
    assert fit.loglik == pytest.approx(-203.3971585)
    assert fit.interval("speed") == pytest.approx((2.938629864, 4.327252264))
    fit = credo.regress("dist ~ speed", CARS, family="gamma", **options)
    np.testing.assert_allclose(values(fit.coef), [1.6437841191, 0.1288231197, 53.53297], rtol=1e-6)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("bwt ~ lwt", {"weights": "w"}, "may not be counts.*weights_are="),
        ("bwt ~ lwt", {"weights_are": "sampling"}, "Name that column"),
        ("bwt ~ lwt", {"weights": "age", "strata": "race"}, 'need weights_are="sampling"'),
        ("bwt ~ lwt", SURVEY | {"strata": "age"}, "only one row in the stratum"),
        ("bwt ~ (1 | psu)", SURVEY, "clusters="),
        ("ftv ~ lwt", PRECISE | {"family": "poisson"}, "poisson family takes no"),
        ("bwt ~ lwt", {"weights": "ftv", "weights_are": "precisions"}, "positive.*row 1"),
    ],
)
def test_unclear_or_impossible_weights_are_refused(formula, options, message):
    with pytest.raises(credo.CredoError, match=message):
        credo.regress(formula, BIRTHS, **options)


def test_the_command_takes_a_survey_design(cli, tmp_path):
    BIRTHS.to_csv(path := tmp_path / "births.csv", index=False)
    design = [
        "--weights",
        "w",
        "--weights-are",
        "sampling",
        "--strata",
        "race",
        "--clusters",
        "psu",
    ]
    status, out, _ = cli("fit", path, "low ~ lwt + smoke", "--method", "mle", *design)
    assert (status, "design-based" in out, "0.37" in out) == (0, True, True)


def test_the_adapters_rescale_weights_that_are_not_whole():
    x, y = CARS[["speed"]], CARS.dist
    plain = CredoRegressor(method="mle").fit(x, y).regression_
    for weight in (1 / 50, 1234.5):
        weighted = CredoRegressor(method="mle").fit(x, y, np.full(50, weight)).regression_
        assert weighted.sd["speed"] == pytest.approx(plain.sd["speed"])


def test_the_classifier_keeps_a_declared_order():
    y = pd.cut(CARS.dist, [0, 25, 50, 200], labels=["low", "mid", "high"])
    for given in (y, y.array):
        model = CredoClassifier(family="ordinal-logit", method="mle").fit(CARS[["speed"]], given)
        assert model.regression_.coef["speed"] > 0.3
        assert model.predict(pd.DataFrame({"speed": [4, 25]})).tolist() == ["low", "high"]
