"""No output takes the place of an input, of another output, or of what the shell has redirected."""

import os
import subprocess
import sys

import pytest

import credo
from credo.files import replacing

TEXT = "y,x,g\n" + "".join(f"{k % 7},{k},{'abc'[k % 3]}\n" for k in range(30))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "parts").mkdir()
    for name in ("p.csv", "parts/a.csv"):
        (tmp_path / name).write_text(TEXT)
    (tmp_path / "soft.csv").symlink_to("p.csv")
    (tmp_path / "hard.csv").hardlink_to("p.csv")
    credo.regress("y ~ x", "p.csv", rng=0).save("m.credo")
    return tmp_path


@pytest.mark.parametrize(
    "words",
    [
        "fit p.csv y~x --save p.csv",
        "fit p.csv y~x --report soft.csv",
        "fit soft.csv y~(1|g) --group-effects parts/../p.csv",
        "fit p.csv y~x --save hard.csv",
        "fit p.csv y~x --save new --report ./new",
        "fit parts y~x --save parts/a.csv",
        "predict m.credo parts/*.csv -o parts/a.csv",
        "predict m.credo p.csv -o m.credo",
        "ratios m.credo -o m.credo",
        "effects m.credo --data p.csv -o p.csv",
        "update m.credo p.csv --save p.csv",
        "smooth p.csv -x x -y y --at parts/a.csv -o parts/a.csv",
        "impute p.csv -o p.csv",
        "describe p.csv --column y --save p.csv",
        "ab p.csv y --by g --state p.csv",
    ],
)
def test_an_output_that_is_another_file_of_the_command_is_refused(cli, folder, words):
    def contents():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    before = contents()
    status, _, message = cli(*words.split())
    assert (status, "would be written over" in message) == (2, True)
    assert contents() == before


def test_an_update_may_replace_its_model(cli, folder):
    before = (folder / "m.credo").read_bytes()
    assert cli("update", "m.credo", "p.csv", "--data", "p.csv", "--save", "m.credo").status == 0
    assert (folder / "m.credo").read_bytes() != before


@pytest.mark.skipif(os.name == "nt", reason="Windows has no /dev/stdout.")
def test_redirected_streams(folder):
    def run(*words, **streams):
        command = [sys.executable, "-m", "credo", "predict", "m.credo", *words]
        return subprocess.run(command, check=False, **streams).returncode

    (log := folder / "log.csv").write_text("earlier\n")
    with log.open("a") as stream:
        assert run("p.csv", "-o", "/dev/stdout", stdout=stream) == 0
    with log.open("a") as stream, replacing(f"/dev/fd/{stream.fileno()}") as temporary:
        temporary.write_text("later\n")
    lines = log.read_text().splitlines()
    assert (lines[:2], lines[32:]) == (["earlier", "mean,lower,upper"], ["later"])
    with (folder / "p.csv").open() as stream:
        assert run("-", "-o", "p.csv", stdin=stream) == 2
    assert (folder / "p.csv").read_text() == TEXT
