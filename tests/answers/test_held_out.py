import json

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn import metrics

import credo
from credo.analysis.comparison import loo
from tests.answers.studies import table
from tests.regression import worlds


def test_a_refit_far_from_its_row_is_bridged():
    y = np.append(np.random.default_rng(0).normal(size=20), 30.0)
    priors = {"Intercept": credo.Normal(0, 5), "sigma": credo.Exponential(rate=1)}
    sigmas = np.linspace(0.3, 15, 1500)

    def log_evidence(y):
        n, variances = len(y), sigmas**2
        logs = stats.norm.logpdf(y.mean(), 0, np.sqrt(25 + variances / n)) - sigmas - np.log(n) / 2
        spread = -(n - 1) / 2 * np.log(2 * np.pi * variances) - n * y.var() / (2 * variances)
        return special.logsumexp(logs + spread)

    found = credo.regress("y ~ 1", {"y": y}, priors=priors, rng=0).loo()
    assert found.ok
    assert found["elpd"][20] == pytest.approx(log_evidence(y) - log_evidence(y[:20]), abs=0.5)


@pytest.mark.parametrize("limit", [0.7, -np.inf])
def test_leaving_groups_out_is_the_closed_form(limit, simulate, monkeypatch):
    """With a limit of -inf, the worst groups are refitted."""
    monkeypatch.setattr(loo, "most_reliable_shape", lambda draws: limit)
    data = simulate("normal", 96, groups=12).assign(w=lambda rows: 1 + rows.index % 2)
    priors = {"Intercept": credo.Normal(10, 3), "a": credo.Normal(0, 1), "sigma": 1.0}
    priors |= {"sd(Intercept|site)": credo.HalfNormal(2), "sd(a|site)": 0.4}
    priors |= {"cor(Intercept,a|site)": 0.0, "sd(Intercept|site:g)": 0.5}
    formula = "y ~ a + (1 + a | site) + (1 | site:g)"
    found = credo.regress(formula, data, weights="w", priors=priors, rng=0).loo(by="site", refits=2)
    data, taus = data.loc[data.index.repeat(data.w)], np.linspace(0.02, 3.98, 50)

    def log_evidence(rows):
        site, g, x = (np.array(rows[name].tolist()) for name in ("site", "g", "a"))
        same, products = site[:, None] == site, np.outer(x, x)
        rest = 9 + products + np.eye(len(x)) + same * (0.16 * products + 0.25 * (g[:, None] == g))
        roots = [np.linalg.cholesky(rest + t * t * same) for t in taus]
        logs = [
            stats.norm.logpdf(np.linalg.solve(r, rows.y - 10)) - np.log(r.diagonal()) for r in roots
        ]
        return special.logsumexp(np.sum(logs, axis=1) + stats.halfnorm.logpdf(taus, 0, 2))

    chosen, whole = np.argsort(-found["pareto_k"])[:2], log_evidence(data)
    truth = [whole - log_evidence(data[data.site != site]) for site in chosen]
    np.testing.assert_allclose(found["elpd"][chosen], truth, atol=0.15)
    assert found["group"].tolist() == [*map(str, range(12))]
    assert found.refitted == 2 or limit > 0


def test_leaving_groups_out_agrees_with_a_refit_and_quadrature(simulate):
    data = simulate("logistic", 400, groups=20)
    priors = {"Intercept": credo.Normal(0, 2), "a": credo.Normal(0, 2)}
    priors["sd(Intercept|site)"] = credo.Exponential(rate=1)
    fit = credo.regress("y ~ a + (1 | site)", data, priors=priors, rng=0)
    found, own = fit.loo(by="site"), data[data.site == 3]
    draws = credo.regress(fit.formula, data[data.site != 3], priors=priors, rng=0).draws
    start, slope, sd = (draws[name].ravel() for name in priors)
    eta, signs = start + np.outer(own.a, slope), 2 * own.y.to_numpy()[:, None] - 1
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    chances = [special.expit(signs * (eta + sd * z)).prod(axis=0).mean() for z in nodes]
    assert found["elpd"][3] == pytest.approx(np.log(weights @ chances / weights.sum()), abs=0.04)
    assert "known group" in fit.loo().summary()
    assert "known group" not in found.summary()
    both = credo.compare(fit, credo.regress("y ~ a", data, rng=0), by="site")
    assert both.loos[fit.formula].elpd == pytest.approx(found.elpd, abs=0.2)


@pytest.mark.parametrize("family", worlds.ALL)
def test_groups_of_one_row_are_rows_and_scores_are_scipys(family, world):
    fit, data = world(family)
    draws = [{name: own.flat[j] for name, own in fit.draws.items()} for j in range(0, 4000, 80)]
    x, y = data.x.to_numpy()[:1], data.y.to_numpy()[:1]
    chances = np.exp([worlds.log_likelihood(family, draw, x, y) for draw in draws])
    assert abs(np.exp(fit.score(data[:1]).log_score) - chances.mean()) < 4.2 * stats.sem(chances)
    assert fit.score(data).coverage > 0.91
    if family in worlds.ALL[:2]:
        found = fit.loo(data.assign(row=range(300)), by="row")
        np.testing.assert_allclose(found["elpd"], fit.loo()["elpd"], atol=0.05)


def test_a_transformed_outcome_is_compared_on_its_own_scale():
    rows = table("sleep")
    plain, logged = (
        credo.regress(f"{y} ~ Days", rows, rng=0) for y in ("Reaction", "log(Reaction)")
    )
    column = credo.regress("z ~ Days", rows.assign(z=np.log(rows.Reaction)), rng=0)
    jacobian = -np.log(rows.Reaction).sum()
    assert logged.loo().elpd == pytest.approx(column.loo().elpd + jacobian)
    assert float(logged.evidence()) == pytest.approx(float(column.evidence()) + jacobian)
    assert abs(float(logged.evidence()) - float(plain.evidence())) == pytest.approx(4.7, abs=0.2)
    assert credo.compare(plain, logged).best == "log(Reaction) ~ Days"
    assert logged.score(rows).rmse == pytest.approx(plain.score(rows).rmse, rel=0.01)


def test_scores_are_scikit_learns(simulate):
    data = simulate("logistic", 500, groups=10).assign(a=lambda rows: rows.a.round(1))
    fit = credo.regress("y ~ a + g + (1 | site)", data[data.site < 8][:200], rng=0)
    new = data[300:].assign(g=lambda rows: rows.g.mask(rows.index == 400, "unseen"))
    found, p = fit.score(new), fit.predict(new, new_levels="average")["mean"]
    assert found.auc == pytest.approx(metrics.roc_auc_score(new.y, p))
    assert found.brier == pytest.approx(metrics.brier_score_loss(new.y, p))
    assert found.log_score == pytest.approx(-metrics.log_loss(new.y, p), abs=0.002)
    confusion = metrics.confusion_matrix(new.y, p > 0.5)
    np.testing.assert_array_equal(found.confusion.iloc[:, 1:], confusion)
    top = new.y[p > np.quantile(p, 0.9, method="inverted_cdf")]
    assert found.lift["lift"][0] == pytest.approx(top.mean() / new.y.mean())
    assert found.calibration["observed"].iloc[-1] == pytest.approx(top.mean())
    assert len(found.plot().axes) == 2
    line = credo.regress("b ~ a", data[:300], method="mle")
    found, bounds = line.score(new), line.predict(new, interval="outcome")
    assert found.rmse == pytest.approx(metrics.root_mean_squared_error(new.b, bounds["mean"]))
    assert found.coverage == new.b.between(bounds.lower, bounds.upper).mean()


def test_trials_and_weights_score_as_their_rows():
    cells = pd.DataFrame({"x": [0, 1, 2, 3], "k": [1, 4, 5, 9], "n": [10, 10, 8, 10]})
    rows = pd.DataFrame(
        {"x": [*cells.x] * 2, "y": [1] * 4 + [0] * 4, "w": [*cells.k, *cells.n - cells.k]}
    )
    counted = credo.regress("k ~ x", cells, trials="n", method="mle").score(cells)
    weighted = credo.regress("y ~ x", rows, weights="w", method="mle").score(rows)
    assert [counted.auc, counted.brier] == pytest.approx([weighted.auc, weighted.brier])


def test_a_survey_is_averaged_by_its_weights_and_refuses_what_needs_a_likelihood(simulate):
    data = simulate("normal").assign(w=lambda rows: 1000 * np.exp(rows.a))
    fit = credo.regress("y ~ a + g", data, weights="w", weights_are="sampling", rng=0)
    truth = np.average(fit.predict()["mean"], weights=data.w)
    assert fit.means()["estimate"] == pytest.approx([truth])
    for ask in (fit.loo, fit.evidence, fit.check, lambda: fit.update(data)):
        with pytest.raises(credo.ParameterError, match="survey"):
            ask()


def test_a_papers_table_keeps_text_as_text(simulate, tmp_path):
    data = simulate("normal", 60, groups=6).replace({"q": "<b>5% & $|_"})
    fits = [credo.regress(f, data, method="mle") for f in ("y ~ a", "y ~ a + g + (1 | site)")]
    found = credo.paper_table(fits, uncertainty="sd")
    assert [row[0] for row in found.cells.rows[:5]] == ["Intercept", "a", "g[p]", "g[r]", "sigma"]
    assert found.cells.rows[1][1] == f"{fits[0].coef['a']:.2f} ({fits[0].sd['a']:.2f})"
    assert found.cells.rows[-1] == ["Groups: site", "", "6"]
    found = credo.paper_table({"<b>5% & $|_": fits[1]})
    assert r"\<b\>5% \& \$\|\_ |" in found.markdown()
    assert r"\textless{}b\textgreater{}5\% \& \$\textbar{}\_ \\" in found.latex()
    found.save(tmp_path / "table.html")
    assert "&lt;b&gt;5% &amp;" in (tmp_path / "table.html").read_text()


def test_the_commands_give_what_python_does(cli, fitted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit, data = fitted("poisson", "y ~ a + g + (1 | site)", groups=12)
    data.to_csv("rows.csv", index=False)
    fit.save("m.credo")
    cells = fit.means("g", at={"a": [0, 1]})
    asked = {
        "means g --at a=0,1 --pairs --across a": cells.pairs().pairs(),
        "means g --at a=0,1 --compare ratio --against q": cells.pairs(scale="ratio", against="q"),
        "means --by g --by site": fit.means(by=["g", "site"]),
        "curve a --at 0,1 --groups new --within g": fit.curve(
            "a", at=[0, 1], groups="new", within="g"
        ),
        "effects a --by g --over balanced --across g": fit.effects(
            "a", "g", over="balanced"
        ).pairs(),
        "derive a/g[q]": fit.derive("a/g[q]"),
        "r2": fit.r2(),
        "variance": fit.variance_shares(),
    }
    for words, truth in asked.items():
        name, *rest = words.split()
        status, out, err = cli(name, "m.credo", *rest, "--data", "rows.csv", "--json")
        assert status == 0, err
        assert [row["upper"] for row in json.loads(out)["rows"]] == pytest.approx(truth["upper"])
    found = json.loads(cli("score", "m.credo", "rows.csv", "--json").out)
    assert found["rmse"] == pytest.approx(fit.score(data).rmse)
    assert (
        "by site"
        in cli("loo", "m.credo", "--by", "site", "--refits", "0", "--data", "rows.csv").out
    )
    assert "\\toprule" in cli("table", "m.credo", "--format", "latex").out
    assert cli("predict", "m.credo", "rows.csv", "--draws", "2").out.startswith("draw 1,draw 2\n")


def test_r2_of_a_hurdle_is_the_share_of_the_outcome_s_variance():
    rng = np.random.default_rng(0)
    x = rng.choice([-1.0, 1.0], 200_000)
    counts = rng.poisson(np.exp(x - 0.7))
    x, y = x[counts > 0], (counts * (rng.random(len(x)) < 0.8))[counts > 0]
    fit = credo.regress("y ~ x", {"x": x, "y": y}, family="poisson", zeros="hurdle", rng=0)
    assert fit.r2()["estimate"][0] == pytest.approx(np.corrcoef(x, y)[0, 1] ** 2, abs=0.01)
