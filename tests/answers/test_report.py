import html
import json
import re
from dataclasses import replace

import arviz
import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect
from scipy.special import expit

import credo
from credo.analysis.averages import Request
from credo.analysis.estimates import POINTS
from credo.analysis.report.page import program
from credo.analysis.report.ranking import _chosen_pair, ranked
from credo.display.plots import save_plot
from tests.browser import illegible, opened
from tests.regression import worlds

_PRICE, _TAG, _LEVEL = r"$\frac{cost$", "<img src=x onerror=alert(1)>", "_[red]$5 & $6</svg>"


@pytest.fixture
def marked(simulate):
    """A fit whose names and levels would be markup or mathematics, if anything read them so."""
    data = simulate("softmax", 150).replace({"q": _LEVEL, "v": "<b>$v$</b>"})
    data = data.rename(columns={"a": _PRICE, "g": _TAG})
    return credo.regress(f"y ~ `{_PRICE}` + `{_TAG}`", data, rng=0)


def test_the_report_reads_offline_and_shows_text_as_typed(marked, tmp_path):
    conclusion = marked.report(tmp_path / "fit.html", command="credo fit '<i>.csv'")
    with opened(tmp_path / "fit.html") as page:
        text = page.locator("body").inner_text()
        assert page.locator("main img, main b, main i").count() == 0
        assert page.locator("svg").count() == page.get_by_role("img", name="Plot.").count() == 4
        assert {_LEVEL, "<b>$v$</b>"} <= {*map(str.strip, page.locator("span").all_inner_texts())}
        assert repr(marked.formula) in page.locator("#reproduce pre").last.inner_text()
    for words in (conclusion.verdict, *conclusion.findings, "credo fit '<i>.csv'", _PRICE, _TAG):
        assert words in text


_LONG = "How_satisfied_were_you_overall_with_the_service_that_you_received_in_the_last_year"
_ALIKE = [f"Respondent agrees with the statement {how} when asked about the plans" for how in "AB"]


@pytest.fixture(scope="module")
def awkward():
    """Thirty predictors, of which the last four matter, under long, Chinese and Arabic names."""
    rng = np.random.default_rng(0)
    data = {f"{_LONG}_{j}": rng.normal(size=200) for j in range(27)}
    data["客户所在的地区和城市名称"] = city = rng.choice(["北京市朝阳区", "上海市浦东新区"], 200)
    data["العمر"] = age = rng.choice(["18-24", "25-34", "35-44"], 200)
    data["answer"] = answer = rng.choice(_ALIKE, 200)
    known = data[f"{_LONG}_26"] + 9 * (age == "25-34") + 5 * (city == "北京市朝阳区")
    data["الدخل"] = known + 1.5 * (answer == _ALIKE[1]) + rng.normal(size=200)
    return credo.regress("`الدخل` ~ .", data, method="mle")


def test_an_awkward_report_is_legible_and_answers_on_its_first_screen(awkward, tmp_path):
    awkward.report(tmp_path / "fit.html")
    with opened(tmp_path / "fit.html") as page:
        assert not illegible(page)
        names = page.locator("#effects > ul li > span:first-child").all_inner_texts()
        order = ["العمر", "客户所在的地区和城市名称", f"{_LONG}_26", "answer"]
        assert [name.partition(" from")[0] for name in names[:4]] == order
        assert page.locator("#effects > ul li, .unclear li").count() == 30
        assert page.locator("details").count() == 0

        # The name stands to the left of its level, so nothing has turned the level around.
        cell = page.locator("#parameters td", has_text="[25-34]").first
        assert cell.locator("bdi").bounding_box()["x"] < cell.bounding_box()["x"] + 20
        page.set_viewport_size({"width": 390, "height": 844})
        for part in ("#verdict", "#answers p"):
            expect(page.locator(part).first).to_be_in_viewport(ratio=1)
        tables = page.locator(".scroll")
        assert not tables.evaluate_all("all => all.some(own => own.scrollWidth > own.clientWidth)")
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(page.locator("#effects h2")).to_be_in_viewport()


def test_plots_keep_awkward_names_apart(awkward, tmp_path):
    figure = awkward.plot("effects", ["answer", "العمر", "客户所在的地区和城市名称"])
    save_plot(figure, tmp_path / "effects.png")
    assert all(ax.bbox.width > 1.5 * figure.dpi < ax.bbox.height * 1.2 for ax in figure.axes)
    first, second = (tick.get_text() for tick in figure.axes[0].get_xticklabels())
    assert (" A " in first, " B " in second) == (True, True)
    names = [tick.get_text() for tick in awkward.plot().get_yticklabels()]
    assert len({*names}) == len(names)
    assert "العمر\u200e[25-34]" in names


def test_the_ranking_finds_curves_and_rare_values_in_the_outcomes_own_units():
    rng = np.random.default_rng(0)
    x, rare = rng.uniform(-2, 2, 200), 3.0 * (rng.random(200) < 0.05)
    data = {"x": x, "rare": rare, "y": np.exp(x**2 + rare / 9 + rng.normal(0, 0.1, 200))}
    curve, second = ranked(credo.regress("log(y) ~ rare + x + x^2", data, method="mle"), Request())
    assert (curve.variable.name, second.change) == ("x", "from 0 to 3")
    ends = [float(curve.means.labels["value"][j]) for j in (curve.start, curve.end)]
    truth = np.diff(np.exp(np.square(ends)))[0] * np.exp(rare / 9 + 0.1**2 / 2).mean()
    assert abs(truth) > 8
    assert abs(curve.difference["estimate"][0] - truth) < 3 * curve.difference["sd"][0]


def test_every_smooth_is_drawn_and_no_column_goes_unranked(tmp_path):
    rng = np.random.default_rng(0)
    data = dict(zip("abcxz", rng.normal(size=(5, 150)), strict=True))
    data |= {"g": rng.choice(["p", "q"], 150), "h": rng.choice([*"uuvw"], 150), "b": 2 * data["a"]}
    data["y"] = 3 * (data["c"] > 0) + data["a"] + rng.normal(size=150)
    formula = "y ~ a + b + I(c > 0) + lump(h, 1) + s(x, by=g, k=5) + s(z, k=5)"
    found = credo.regress(formula, data, rng=0).report(tmp_path / "fit.html").findings
    assert found[0].startswith("Changing c from")
    assert re.search('cannot tell the effects of "[ab]" and "[ab]" apart', found[-1])
    figures = re.findall("<figure.*?</figure>", (tmp_path / "fit.html").read_text("utf-8"), re.S)
    [x], [z] = ([own for own in figures if f'along {name}"' in own] for name in "xz")
    assert "effective df" in (tmp_path / "fit.html").read_text("utf-8")
    assert (x.count("data-sign"), z.count("data-sign")) == (3, 0)  # A title and two levels.


def test_a_failed_computation_comes_before_all_else(fitted, tmp_path):
    fit, _ = fitted("logistic")
    failed = replace(fit.diagnostics, route="hmc", r_hat=1.4, warning="the chains disagree")
    fit = replace(fit, answer=replace(fit.answer, diagnostics=failed))
    conclusion = fit.report(tmp_path / "fit.html")
    assert (conclusion.ok, conclusion.advice[0]) == (False, failed.verdict)
    assert conclusion.verdict.startswith("Do not use")
    assert "along Draw" in (tmp_path / "fit.html").read_text("utf-8")


def test_a_time_to_an_event_has_survival_curves_and_no_dots_for_censored_rows(tmp_path):
    lung = worlds.r_table("survival", "cancer")
    fit = credo.regress("surv(time, status == 2) ~ age + C(sex)", lung, method="mle")
    fit.report(tmp_path / "fit.html")
    section = (tmp_path / "fit.html").read_text("utf-8").partition('id="survival"')[2]
    assert all(part in section.partition("</section>")[0] for part in ("<svg", "sex:"))
    assert len(fit.curve("age").plot().collections) == 1  # The band.


def test_many_levels_do_not_make_noise_clear():
    """Tukey's range for 20 means is 5.01 standard errors, where one pair's is 2.77."""
    noise = np.random.default_rng(0).normal(size=(20, 1, 4000))
    for gap, clear in ((4.7, False), (5.3, True)):
        means = np.dstack([np.zeros((20, 1, POINTS)), noise])
        means[7] += gap / 2
        means[12] -= gap / 2
        *pair, p = _chosen_pair(means, 0.95, levels=True)
        assert (pair, p < 0.05) == ([7, 12, 0], clear)


def test_many_variables_do_not_make_noise_clear():
    rng = np.random.default_rng(1)
    data = {f"x{j}": rng.normal(size=200) for j in range(40)} | {"y": rng.normal(size=200)}
    found = ranked(credo.regress("y ~ .", data, method="mle"), Request())
    alone = [own.difference["lower"][0] * own.difference["upper"][0] > 0 for own in found]
    assert any(alone)
    assert not any(own.clear for own in found)


def test_a_finding_sets_off_long_names_and_says_when_few_rows_are_concerned():
    pool = np.arange(500) < 3
    data = {"has pool": np.where(pool, "in ground", "none")}
    data["y"] = 9 * pool + np.random.default_rng(0).normal(size=500)
    [found] = ranked(credo.regress("y ~ .", data, method="mle"), Request())
    size = data["y"][pool].mean() - data["y"][~pool].mean()
    start = f'Changing "has pool" from "in ground" to none lowers the mean of y by {size:.1f}'
    assert found.sentence.startswith(start[:-1])
    assert found.sentence.endswith("This concerns only 0.6% of the rows.")


def test_an_ordinal_outcome_has_one_sentence_for_each_variable_that_matters(tmp_path):
    rng = np.random.default_rng(1)
    data = dict(zip("abcd", rng.normal(size=(4, 500)), strict=True))
    hidden = data["c"] - 2 * data["d"]
    data["y"] = np.digitize(hidden + rng.logistic(size=500), [-3, 0, 2, 4]) + 1
    fit = credo.regress("y ~ a + b + c + d", data, family="ordinal-logit", method="mle")
    first, second, *others = ranked(fit, Request())
    assert (first.variable.name, second.variable.name) == ("d", "c")
    assert [own.clear for own in (first, second, *others)] == [True, True, False, False]
    assert "raises P(y = 3 or higher) by" in second.sentence
    low, high = (hidden - data["c"] + float(second.means.labels["value"][j]) for j in (0, -1))
    truth = 100 * (expit(high) - expit(low)).mean()
    assert abs(second.difference["estimate"][0] - truth) < 3 * second.difference["sd"][0]


def test_the_page_and_the_terminal_give_one_verdict_with_what_to_try(cli, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    pl.DataFrame({"x": x, "y": rng.poisson(rng.gamma(1, np.exp(1 + x / 2)))}).write_csv(
        table := tmp_path / "counts.csv"
    )
    page, saved = tmp_path / "fit.html", tmp_path / "m.credo"
    for command in (
        [
            "fit",
            table,
            "y ~ x",
            "--family",
            "poisson",
            "--method",
            "mle",
            "--save",
            saved,
            "--report",
            page,
        ],
        ["report", saved, "--data", table, "-o", page],
    ):
        status, out, _ = cli(*command)
        verdict, advice, *_ = (
            " ".join(own.split()) for own in out[out.index("Use with") :].split("\n\n")
        )
        text = html.unescape(page.read_text("utf-8"))
        assert (status, "Trustworthy" in out + text) == (0, False)
        assert 'Try family="negbinomial"' in advice
        assert text.index(verdict) < text.index(advice) < text.index('id="effects"')
        assert "fitted again without 60 random rows" in text


def test_plots_and_the_terminal_show_text_as_typed(marked, tmp_path):
    assert f"r vs {_LEVEL}" in repr(marked.effects(_TAG))
    plots = [marked.plot(kind) for kind in ("coefficients", "traces", "checks")]
    for plot in (*plots, marked.plot("effects", _PRICE, by=_TAG), marked.ratios().plot()):
        plot.figure.canvas.draw()  # Outside the style, as a notebook would.
        save_plot(plot, tmp_path / "plot.svg")
        assert (
            _PRICE in (svg := (tmp_path / "plot.svg").read_text("utf-8"))
            or "&lt;b&gt;$v$&lt;/b&gt;" in svg
        )


def test_the_reports_program_fits_the_same_model(simulate):
    data = simulate("logistic", 60).assign(w=2)
    priors = {"a": credo.Truncated(credo.Normal(0, 1 / 3), 0), "b": 0.25}
    fit = credo.regress("y ~ a + b", data, event=0, weights="w", priors=priors, rng=0)
    exec("\n".join(program(fit)[:-1]), names := {"data": data})
    assert names["fit"].coef == fit.coef


def test_plots_draw_the_figures_of_the_tables(fitted):
    fit, _ = fitted("poisson", "y ~ a + (1 | site)", groups=12)
    assert fit.plot().lines[-1].get_xdata() == pytest.approx([fit.coef["a"]])
    [ax] = fit.plot("groups").axes
    names = [f"Intercept|site[{tick.get_text()}]" for tick in ax.get_yticklabels()]
    means = ax.lines[-1].get_xdata()
    assert means == pytest.approx([fit.coef[name] for name in names])
    assert (np.diff(means) <= 0).all()
    [ax], curve = fit.plot("effects", "a").axes, fit.curve("a")
    np.testing.assert_array_equal(ax.lines[0].get_xydata().T, [curve["value"], curve["mean"]])
    band = ax.collections[-1].get_paths()[0].vertices[:, 1]
    assert (band.min(), band.max()) == (curve["lower"].min(), curve["upper"].max())
    trace = fit.plot("traces", "a").axes[0].lines[1].get_ydata()
    np.testing.assert_array_equal(trace, fit.draws["a"][1, : len(trace)])


def test_a_fit_with_no_noise_or_no_predictors_still_has_a_report(tmp_path):
    credo.regress("y ~ x", {"x": [1, 2, 3, 4], "y": [2, 4, 6, 8]}).report(tmp_path / "exact.html")
    assert "needs some noise" in (tmp_path / "exact.html").read_text()
    credo.regress("y ~ 1", {"y": [2, 4, 5, 9]}, method="mle").report(tmp_path / "plain.html")
    assert 'id="effects"' not in (tmp_path / "plain.html").read_text()


@pytest.fixture
def files(fitted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit, data = fitted("logistic")
    data.to_csv("rows.csv", index=False)
    fit.save("m.credo")
    return fit


def test_commands_give_what_python_does(cli, files):
    def answer(*arguments):
        outcome = cli(*arguments, "--json")
        assert outcome.status == 0, outcome.err
        return json.loads(outcome.out)

    fit, data = files, ("--data", "rows.csv")
    rows = answer("effects", "m.credo", "a", "--by", "g", "--between=-1,1", *data)["rows"]
    truth = fit.effects("a", "g", between=(-1, 1))["mean"]
    assert [row["mean"] for row in rows] == pytest.approx(truth)
    [row] = answer("effects", "m.credo", "g", "--at", "q", *data)["rows"]
    assert row["mean"] == pytest.approx(fit.curve("g")["mean"][1])
    assert answer("ratios", "m.credo")["rows"][0]["ratio"] == fit.ratios()["ratio"][0]
    assert answer("probability", "m.credo", "a > g[q]") == {"a > g[q]": fit.probability("a > g[q]")}
    assert answer("loo", "m.credo", *data, "-o", "loo.csv")["elpd"] == pytest.approx(fit.loo().elpd)
    assert pl.read_csv("loo.csv").height == 300
    assert answer("evidence", "m.credo", *data)["log_evidence"] == pytest.approx(
        float(fit.evidence())
    )
    assert answer("check", "m.credo", *data)["ok"]
    assert answer("sensitivity", "m.credo", *data)["sensitive"] == fit.sensitivity().sensitive
    assert cli("fit", "rows.csv", "y ~ g", "--save", "null.credo").status == 0
    assert answer("compare", "null.credo", "m.credo", *data)["best"] == "m.credo"
    assert answer("update", "m.credo", "rows.csv", "--save", "new.credo")["rows_used"] == 600
    assert credo.load("new.credo").sd["a"] == pytest.approx(fit.sd["a"] / 2**0.5, rel=0.06)


def test_commands_write_files(cli, files, tmp_path):
    data = "--data", "rows.csv"
    assert cli("plot", "m.credo", "effects", "a", *data, "-o", "a.png").status == 0
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert cli("report", "m.credo", *data, "-o", "m.html").status == 0
    assert files.effects("a").figures().rows[0][2] in (tmp_path / "m.html").read_text()
    assert cli("export", "m.credo", *data, "-o", "m.nc").status == 0
    np.testing.assert_array_equal(arviz.from_netcdf("m.nc").posterior["g[q]"], files.draws["g[q]"])
    cli("fit", "rows.csv", "a ~ b", "--family", "student", "--method", "mle", "--save", "t.credo")
    assert cli("weights", "t.credo", *data).out.startswith("weight,residual\n")


@pytest.mark.parametrize("command", ["effects", "loo", "check", "sensitivity", "evidence"])
def test_commands_ask_for_the_rows(command, cli, files):
    status, out, err = cli(command, "m.credo")
    assert (status, out) == (2, "")
    assert "--data" in err


def test_saving_a_plot_passes_on_matplotlibs_own_warnings(fitted, tmp_path):
    axes = fitted("normal")[0].effects("a").plot()
    axes.figure.set_size_inches(0.2, 0.2)
    with pytest.warns(UserWarning, match="constrained_layout"):
        save_plot(axes, tmp_path / "tiny.png")
