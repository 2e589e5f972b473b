import arviz
import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

import credo
from credo.adapters.arviz import to_arviz
from credo.adapters.sklearn import CredoClassifier, CredoRegressor


@parametrize_with_checks([CredoRegressor(), CredoClassifier()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_nan_beside_text_is_refused_in_any_frame():
    frame = pl.DataFrame({"a": [1, np.nan, 3, 4], "g": list("uvuv")}, strict=False)
    for x in (frame, frame.to_pandas(), frame.to_arrow()):
        with pytest.raises(credo.DataError, match="NaN"):
            CredoRegressor().fit(x, [1, 2, 4, 3])


def test_the_classifier_matches_scikit_learns(simulate):
    data = simulate("softmax")
    x = data[["a", "b"]]
    for y in (data.y, data.y == "u"):
        ours = CredoClassifier(method="mle").fit(x, y)
        theirs = LogisticRegression(C=np.inf, tol=1e-10).fit(x, y)
        np.testing.assert_allclose(ours.predict_proba(x), theirs.predict_proba(x), atol=1e-6)


def test_a_frame_may_have_text_and_a_formula(simulate):
    data = simulate("poisson")
    model = CredoRegressor("a * g", family="poisson", method="mle").fit(data[["a", "g"]], data.y)
    fit = credo.regress("y ~ a * g", data, family="poisson", method="mle")
    np.testing.assert_allclose(model.predict(data[["a", "g"]]), fit.predict()["mean"])
    lower, upper = model.predict_interval(data[["a", "g"]]).T
    assert ((lower <= data.y) & (data.y <= upper)).mean() > 0.93


def test_arviz_gets_the_draws_and_groups(fitted, reloaded):
    fit, data = fitted("poisson", "y ~ a + (1 | site)", groups=12)
    exported = to_arviz(fit)
    effect = exported.posterior["Intercept|site"].sel({"site level": "3"})
    np.testing.assert_array_equal(effect, fit.draws["Intercept|site[3]"])
    np.testing.assert_array_equal(exported.observed_data["y"], data.y)
    assert arviz.summary(exported, var_names="a", round_to=9)["mean"].item() == pytest.approx(
        fit.coef["a"]
    )
    assert "log_likelihood" not in to_arviz(reloaded(fit))
