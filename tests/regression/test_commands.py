import json
import signal
import subprocess
import sys
import time

import polars as pl
import pytest

import credo

PENGUINS, FORMULA = "examples/penguins.csv", "sex ~ bill_depth_mm + body_mass_g * species"


def test_fit_says_what_it_modelled_and_how_far_to_trust_it(cli):
    status, out, _ = cli("fit", PENGUINS, FORMULA)
    assert status == 0
    for part in ("logistic", "P(sex = male)", "333 used, 11 dropped", "Normal(0, 2.5)", "P(>0)"):
        assert part in out
    assert out.splitlines()[-1].startswith("Trustworthy")


def test_fit_show_and_predict_agree_with_python(cli, tmp_path):
    model, scored = tmp_path / "m.credo", tmp_path / "scored.parquet"
    options = ["--prior", "coef=StudentT(3, 0, 2)", "--event", "female", "--json"]
    printed = cli("fit", PENGUINS, FORMULA, *options, "--save", model).out
    priors = {"coef": credo.StudentT(3, 0, 2)}
    fit = credo.regress(FORMULA, PENGUINS, priors=priors, event="female", rng=0)
    assert (json.loads(printed)["coef"], json.loads(printed)["sd"]) == (fit.coef, fit.sd)
    assert cli("show", model, "--json").out == printed
    assert cli("predict", model, PENGUINS, "-o", scored, "--keep").status == 0
    written = pl.read_parquet(scored)
    assert written["mean"].equals(fit.predict()["mean"])
    assert written.columns[0] == "species"
    assert len(cli("predict", model, PENGUINS).out.splitlines()) == 345


def test_kept_columns_are_never_overwritten():
    table = {"mean": [1, 2, 3, 4], "y": [1, 3, 2, 5]}
    found = credo.regress("y ~ mean", table, method="mle").predict(keep=True)
    assert found.columns[:3] == ["mean", "y", "predicted mean"]


@pytest.mark.parametrize(
    "arguments",
    [
        ("fit", "absent.csv", "y ~ x"),
        ("fit", PENGUINS, "sex ~ bill"),
        ("fit", PENGUINS, "sex ~ year", "--prior", "year=__import__('os')"),
        ("fit", PENGUINS, "sex ~ year", "--prior", "year=Normal(0, -1)"),
        ("fit", PENGUINS, "sex ~ year", "--prior", "year"),
        ("fit", PENGUINS, "sex ~ year", "--save", "absent/m.credo"),
        ("show", PENGUINS),
        ("predict", PENGUINS, PENGUINS),
    ],
)
def test_bad_input_is_one_plain_message(cli, arguments):
    status, _, err = cli(*arguments)
    assert status == 2
    assert err.startswith("Error: ")
    assert len(err.splitlines()) == 1


def test_users_text_stays_text():
    table = {"g": ["<b>$x$", "\x1b[2J"] * 3, "y": [1, 3, 2, 5, 4, 6]}
    fit = credo.regress("y ~ 0 + g", table, method="mle")
    assert "\x1b" not in repr(fit)
    assert "g[<b>$x$]" in repr(fit)
    assert "g[&lt;b&gt;$x$]" in fit._repr_html_()


def test_help_loads_no_numpy():
    code = "import sys, credo.cli.app as app; app.run(['--help']); sys.exit('numpy' in sys.modules)"
    assert "predict" in subprocess.check_output([sys.executable, "-c", code], text=True)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows sends no SIGINT to a child.")
def test_an_interrupt_stops_a_long_fit():
    code = f"""
import signal, credo
from credo.cli.app import run
signal.signal(signal.SIGINT, signal.default_int_handler)
credo.regress("sex ~ year", {PENGUINS!r})
print(flush=True)
raise SystemExit(run(["fit", {PENGUINS!r}, "sex ~ .", "--draws", "1000000"]))
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], text=True, **pipes) as process:
        process.stdout.readline()
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        out, err = process.communicate()
    assert (process.returncode, out) == (130, "")
    assert "Traceback" not in err
