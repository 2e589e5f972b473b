"""Saved files that every later version must open, and the answers that they must give.

``python -m tests.archive.kept`` writes those that are missing. It never replaces one, as a file
that a released version wrote is the evidence: to cover a new type or format, add a name.
"""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np

import credo
from credo import covariances
from tests.lda.corpora import themed_texts

FOLDER = Path(__file__).parent / "fixtures"

_random = np.random.default_rng(0)
_x, _site = np.arange(60) / 10, np.arange(60) % 5
_y = 1 + np.sin(_x) + 0.5 * _site + _random.normal(0, 0.3, 60)
ROWS = {
    "x": _x,
    "g": list("abc") * 20,
    "site": _site,
    "day": np.datetime64("2020-01-01") + np.arange(60),
    "y": _y,
    "won": np.where(_y + _random.normal(size=60) > 2, "yes", "no"),
    "grade": np.digitize(_y + _random.normal(size=60), [1.5, 2.5]),
    "count": _random.poisson(np.exp(_y / 2)),
    "tries": np.full(60, 20),
    "w": 1 + np.arange(60) % 2,
}
TEXTS = ["Cats purr and cats nap.", "Stocks fell as bonds rose.", ""] * 3
_MATRIX = [[2.0, 0.5], [0.5, 1.0]]


def _regress(formula, **keywords):
    return lambda: credo.regress(formula, ROWS, rng=0, **keywords)


def _estimate(family, column, **keywords):
    return lambda: credo.estimate(family, ROWS, column=column, rng=0, **keywords)


DISTRIBUTIONS = [
    credo.Bernoulli(0.3),
    credo.Beta(2, 5),
    credo.BetaBinomial(10, 2, 3),
    credo.Binomial(10, 0.3),
    credo.Categorical({"sun": 0.7, "rain": 0.3}),
    credo.Cauchy(1, 2),
    credo.ChiSquared(3),
    credo.Combined(credo.Normal(0, 1), "+", credo.Uniform(0, 2)),
    credo.Dirichlet({"sand": 2, "silt": 3, "clay": 6}),
    credo.DirichletMultinomial(8, [1, 2, 3]),
    credo.Exponential(rate=2),
    credo.Flat(),
    credo.Gamma(3, rate=2),
    credo.Geometric(0.3),
    credo.HalfCauchy(2),
    credo.HalfNormal(2),
    credo.InverseGamma(4, scale=2),
    credo.InverseWishart(7, _MATRIX),
    credo.Laplace(1, 2),
    credo.LogLogistic(3, 2),
    credo.LogNormal(1, 0.5),
    credo.Logistic(1, 2),
    credo.Lomax(4, scale=2),
    credo.Mixture([credo.Normal(0, 1), credo.Gamma(3, rate=1)], [0.3, 0.7]),
    credo.Multinomial(8, [0.2, 0.3, 0.5]),
    credo.MultivariateNormal({"a": 1, "b": 2}, _MATRIX),
    credo.MultivariateStudentT(5, [1, 2], precision=_MATRIX),
    credo.NegativeBinomial(3, 0.4),
    credo.Normal([0, 1], 2),
    credo.NormalGamma(1, 2, 3, rate=4),
    credo.NormalInverseGamma([1, 2], 2, 3, 4),
    credo.NormalInverseWishart([1, 2], 3, 7, _MATRIX),
    credo.NormalWishart([1, 2], 3, 7, _MATRIX),
    credo.Poisson(4),
    credo.StudentT(5, 1, 2),
    credo.Tabulated([0.5, 2, 3], [0.2, 0.3, 0.5]),
    credo.Transformed(credo.Beta(2, 6), "logit"),
    credo.Truncated(credo.Normal(1, 2), low=0),
    credo.Uniform(-1, 3),
    credo.Weibull(1.5, 2),
    credo.Wishart(4, _MATRIX),
]
MAKERS = {type(each).__name__: lambda each=each: each for each in DISTRIBUTIONS} | {
    "ABTest": lambda: credo.ab(ROWS, "won", by="g"),
    "Belief": lambda: credo.Belief(credo.Normal, half_life=50).update(ROWS, column="y", by="g"),
    "Belief-linear": lambda: credo.Belief("linear").update(ROWS, column="y", x=["x"]),
    "Description": lambda: credo.describe(ROWS, column="count"),
    "Estimate": _estimate(credo.Normal, "y"),
    "Estimate-function": lambda: credo.estimate(
        lambda a, k, x: credo.Normal(a * np.sin(k * x), 2),
        ROWS,
        column="y",
        priors={"a": credo.Normal(0, 3), "k": {1: 0.5, 2: 0.5}},
        rng=0,
    ),
    "Estimate-mle": _estimate(credo.NegativeBinomial, "count", method="mle"),
    "GaussianProcess": lambda: credo.GaussianProcess().fit("day", "y", data=ROWS),
    "Mixture-fitted": lambda: credo.Mixture.fit(ROWS, range(1, 3), column="y", rng=0),
    "ProbabilityTable": lambda: credo.ProbabilityTable.from_data(ROWS, ["won", "site"]),
    "Regression": _regress("won ~ x", priors={"x": credo.Normal(0, 1)}, weights="w"),
    "Regression-exact": _regress("y ~ x", priors=credo.NormalInverseGamma([0, 0], 0.1, 2, 1)),
    "Regression-groups": _regress("y ~ x + (1 | site)"),
    "Regression-mle": _regress("grade ~ spline(x, 3) + g", family="ordinal-logit", method="mle"),
    "Shrinkage": lambda: credo.shrink(ROWS, "count", trials="tries"),
    "StudentTProcess": lambda: credo.StudentTProcess(
        covariances.Matern32() + covariances.Linear()
    ).fit(["x", "site"], "y", data=ROWS),
    "TopicChoice": lambda: credo.choose_k(themed_texts(8), [2, 3], rng=0),
    "TopicModel": lambda: credo.topics(TEXTS, k=2, weights=[1, 2, 1] * 3, rng=0),
}


def answers(thing):
    """What a user would ask of it, as a flat dict of numbers and text."""
    return dict(_flat("", _asked(thing)))


def _asked(thing):
    match thing:
        case credo.Flat():
            return {"logpdf": thing.logpdf(1.0)}
        case credo.Distribution():
            named = {name: getattr(thing, name, None) for name in ("names", "labels")}
            return {"mean": thing.mean, "var": thing.var, "ends": thing.interval(0.8), **named}
        case credo.ABTest():
            return {"best": thing.p_best, "lift": thing.lift, "loss": thing.expected_loss}
        case credo.Belief():
            return {"rows": thing.rows, "groups": thing.groups, "of": _asked(thing.posterior)}
        case credo.Description():
            return {"aic": [each.aic for each in thing.candidates], "best": _asked(thing.best)}
        case credo.Estimate():
            ends = {name: thing.interval(name) for name in thing.coef}
            return {"coef": thing.coef, "sd": thing.sd, "ends": ends}
        case credo.GaussianProcess() | credo.StudentTProcess():
            bands = thing.bands(ROWS)[:3].to_dict(as_series=False)
            return {"evidence": thing.log_evidence, "settings": thing.hyperparameters, **bands}
        case credo.ProbabilityTable():
            return {"p": thing.p, "levels": thing.levels}
        case credo.Regression():
            predicted = thing.predict(ROWS)[:3].to_dict(as_series=False)
            return {"coef": thing.coef, "sd": thing.sd, "ok": thing.diagnostics.ok, **predicted}
        case credo.Shrinkage():
            shrunk = thing.table(ROWS)[:3].select("shrunk", "lower", "upper")
            return {"mean": thing.mean, **shrunk.to_dict(as_series=False)}
        case credo.TopicChoice():
            return {**thing.record(), "words": thing.model.top_words(3)}
        case credo.TopicModel():
            new = thing.transform(["Cats nap as bonds rose."])
            return {"words": thing.top_words(), "own": thing.doc_topic[:3], "new": new}
    raise NotImplementedError(f"Say what to ask of a {type(thing).__name__}.")


def _flat(key, value):
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping | list | tuple):
        for name, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _flat(f"{key}/{name}", item)
    elif value is not None:
        yield key, value


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    listing = FOLDER / "answers.json"
    expected = json.loads(listing.read_bytes()) if listing.exists() else {}
    for name, make in MAKERS.items():
        if not (path := FOLDER / f"{name}.credo").exists():
            thing = make()
            thing.save(path)
            expected[name] = answers(thing)  # Those of the object that was never saved.
    lines = (f"{json.dumps(name)}: {json.dumps(own)}" for name, own in sorted(expected.items()))
    listing.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
