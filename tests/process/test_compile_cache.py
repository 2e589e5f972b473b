"""The cache of compiled loops is right when it is used, and never breaks a run."""

import subprocess
import sys

import numpy as np
import pytest

from credo.numerics.compiler import compile_loop
from credo.numerics.jitable import fingerprint, jitable


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    return tmp_path


def generated(addend, digest):
    space = {}
    exec(f"def inner(x):\n    return x + {addend}", space)
    space["inner"].digest = digest
    return jitable(space["inner"])


def around(inner):
    def outer(x):
        return inner(x)

    return outer


def run(inner, x=1.0):
    """The result of a newly made loop, and whether it came from the disk."""
    compiled = compile_loop(around(inner))
    return compiled(x), bool(compiled.stats.cache_hits)


def test_a_generated_function_is_known_by_its_digest(folder):
    runs = [run(generated(1, "one")), run(generated(1, "one")), run(generated(2, "two"))]
    assert runs == [(2.0, False), (2.0, True), (3.0, False)]


def test_what_a_loop_closes_over_is_part_of_its_name():
    one, two = generated(1, "one"), generated(2, "two")
    values = [1, 1.0, None, np.float32, np.float64, np.zeros(2), np.zeros((1, 2)), np.exp, np.log]
    values += [(one, two, one), (one, two, two), ((one, two), two), around, run, (run, around, run)]
    values += [(run, around, around)]
    assert len({fingerprint(around(value)) for value in values}) == len(values)


@pytest.mark.parametrize("kind", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: b"\xff" * len(b)])
def test_a_damaged_file_is_replaced(folder, damage, kind):
    inner = generated(1, "one")
    run(inner)
    (file,) = folder.rglob(kind)
    file.write_bytes(damage(file.read_bytes()))
    assert [run(inner), run(inner)] == [(2.0, False), (2.0, True)]


def test_a_cache_that_cannot_be_written_is_done_without(folder, monkeypatch):
    inner = generated(1, "one")
    run(inner)
    (file,) = folder.rglob("*.nbi")
    file.unlink()
    file.mkdir()
    assert [run(inner), run(inner)] == [(2.0, False), (2.0, False)]
    monkeypatch.setattr("numba.core.caching.CacheImpl._locator_classes", [])
    assert run(inner) == (2.0, False)


def test_first_runs_at_once_keep_each_signature_apart(tmp_path):
    (tmp_path / "both.py").write_text(
        "from credo.numerics.compiling import loop\n@loop\ndef twice(x):\n    return 2 * x\n"
    )

    def start(*calls):
        hits = "len(twice._compiled.stats.cache_hits)"
        code = f"from both import twice; print({', '.join(calls)}, {hits})"
        return subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path, stdout=subprocess.PIPE)

    for process in [start("twice(1)", "twice(1j)"), start("twice(1.5)", "twice(1j)")]:
        process.communicate()
    assert start("twice(1)", "twice(1.5)").communicate()[0].split() == [b"2", b"3.0", b"2"]
