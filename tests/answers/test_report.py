import json

import arviz
import numpy as np
import polars as pl
import pytest

import credo
from credo.analysis.report.page import program
from credo.display.plots import to_svg
from tests.browser import opened

_PRICE, _TAG, _LEVEL = r"$\frac{cost$", "<img src=x onerror=alert(1)>", "_[red]$5 & $6</svg>"


@pytest.fixture
def marked(simulate):
    """A fit whose names and levels would be markup or mathematics, if anything read them so."""
    data = simulate("softmax", 150).replace({"q": _LEVEL, "v": "<b>$v$</b>"})
    data = data.rename(columns={"a": _PRICE, "g": _TAG})
    return credo.regress(f"y ~ `{_PRICE}` + `{_TAG}`", data, rng=0)


def test_the_report_reads_offline_and_shows_text_as_typed(marked, tmp_path):
    marked.report(tmp_path / "fit.html", command="credo fit '<i>.csv'")
    with opened(tmp_path / "fit.html", width=420) as page:
        headings = page.locator("h2").all_inner_texts()
        text = page.locator("main").inner_text()
        drawn = page.locator("#effects svg text").all_text_contents()
        program = page.locator("#reproduce pre").last.inner_text()
        assert page.locator("main img, main b, main i").count() == 0
        assert page.locator("svg").count() == 4
        assert page.evaluate("document.documentElement.scrollWidth") <= 420
        page.get_by_text("All the effects").click()
        assert page.locator("#effects tbody tr:visible").count() == 9
    sections = "Verdict|What was modelled|Effects|Parameters|Checks|Priors|Reproduce"
    assert headings == sections.split("|")
    assert marked.diagnostics.verdict in text
    assert marked.effects(_PRICE).sentences[0] in text
    assert "credo fit '<i>.csv'" in text
    assert {_PRICE, _TAG, _LEVEL, "<b>$v$</b>"} <= {*drawn}
    assert repr(marked.formula) in program


def test_plots_and_the_terminal_show_text_as_typed(marked):
    assert f"r vs {_LEVEL}" in repr(marked.effects(_TAG))
    plots = [marked.plot(kind) for kind in ("coefficients", "traces", "checks")]
    for plot in (*plots, marked.plot("effects", _PRICE, by=_TAG), marked.ratios().plot()):
        plot.figure.canvas.draw()  # Outside the style, as a notebook would.
        assert _PRICE in (svg := to_svg(plot)) or "&lt;b&gt;$v$&lt;/b&gt;" in svg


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
    assert files.effects("a").sentences[0] in (tmp_path / "m.html").read_text()
    assert cli("export", "m.credo", *data, "-o", "m.nc").status == 0
    np.testing.assert_array_equal(arviz.from_netcdf("m.nc").posterior["g[q]"], files.draws["g[q]"])
    cli("fit", "rows.csv", "a ~ b", "--family", "student", "--method", "mle", "--save", "t.credo")
    assert cli("weights", "t.credo", *data).out.startswith("weight,residual\n")


@pytest.mark.parametrize("command", ["effects", "loo", "check", "sensitivity", "evidence"])
def test_commands_ask_for_the_rows(command, cli, files):
    status, out, err = cli(command, "m.credo")
    assert (status, out) == (2, "")
    assert "--data" in err
