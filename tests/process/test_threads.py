"""Limits on threads are read, respected and restored."""

import multiprocessing
import os
import threading
import time

import numpy as np
import pytest
import scipy.linalg  # noqa: F401 (loads SciPy's own BLAS)
from threadpoolctl import threadpool_info, threadpool_limits

import credo
from credo.numerics import cores, threads


def blas():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Write the system files of a machine with eight cores."""
    monkeypatch.setattr(cores, "_ROOT", tmp_path)
    monkeypatch.setattr(cores, "_allowed", lambda: set(range(8)))
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        cores.core_count.cache_clear()

    yield write
    cores.core_count.cache_clear()


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("", {}, 8),
        ("0::/", {"cpu.max": "max 100000\n"}, 8),
        ("0::/", {"cpu.max": "250000 100000\n"}, 3),
        ("0::/jobs/one", {"jobs/cpu.max": "50000 100000", "jobs/one/cpu.max": "max 100000"}, 1),
        ("2:cpu:/\n0::/", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000"}, 8),
        ("2:cpu:/a/b", {"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, 2),
    ],
)
def test_a_cpu_quota_caps_the_threads(machine, groups, files, expected):
    machine({"proc/self/cgroup": groups} | {f"sys/fs/cgroup/{k}": v for k, v in files.items()})
    with threads.using_threads(64):
        assert threads.thread_count() == cores.default_threads() == expected


@pytest.mark.parametrize(("text", "expected"), [("1", 1), ("3,2", 3), ("99", 8), ("", 8), ("0", 8)])
def test_the_environment_sets_the_default(machine, monkeypatch, text, expected):
    machine({})
    monkeypatch.setenv("OMP_NUM_THREADS", text)
    assert threads.thread_count() == expected
    with threads.using_threads(4):
        assert threads.thread_count() == 4


@pytest.mark.skipif(not hasattr(os, "sysconf"), reason="Only Linux reports the load.")
@pytest.mark.parametrize(("busy", "free"), [(0, 8), (7, 1), (8, 1)])
def test_blas_gets_only_cores_that_are_free(machine, monkeypatch, busy, free):
    ticks = 100 * os.sysconf("SC_CLK_TCK")
    machine({"proc/stat": "".join(f"cpu{n} {ticks * (n < busy)} 0 0 9\n" for n in range(8))})
    monkeypatch.setattr(cores, "_last_look", (time.monotonic() - 100, -time.process_time(), 0.0))
    with threadpool_limits(2), threads.blas_threads(2):
        assert (cores.free_cores(), blas()) == (free, {min(free, 2)})


def test_overlapping_blocks_restore_blas_and_never_raise_it(monkeypatch):
    monkeypatch.setattr(threads, "free_cores", lambda: 8)
    with threadpool_limits(2):
        first, second = threads.serial_blas(), threads.blas_threads(4)
        seen = [(first.__enter__(), blas()), (second.__enter__(), blas())]
        seen += [(first.__exit__(None, None, None), blas())]
        seen += [(second.__exit__(None, None, None), blas())]
    assert [counts for _, counts in seen] == [{1}, {1}, {2}, {2}]


def test_fits_on_four_threads_agree_and_leave_blas_as_it_was():
    x = np.random.default_rng(0).normal(size=(2, 200))
    found = []

    def fit():
        found.extend(credo.regress("y ~ x", {"x": x[0], "y": x[1]}, rng=0).coef for _ in range(3))

    with threadpool_limits(2):
        running = [threading.Thread(target=fit) for _ in range(4)]
        for step in (threading.Thread.start, threading.Thread.join):
            list(map(step, running))
        assert (blas(), found) == ({2}, found[:1] * 12)


def _in_child(work, answers):
    threads._POLARS_PATIENCE = 0.2
    try:
        answers.put(repr(work()))
    except credo.CredoError as error:
        answers.put(str(error))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="There is no fork here.")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("job", ["arrays", "topics", "path", "levels", "kept"])
def test_a_forked_child_works_or_says_to_use_spawn(job, tmp_path):
    table = {"x": np.arange(30.0), "y": np.arange(30.0) ** 0.5}
    (path := tmp_path / "t.csv").write_text("x,y\n1,2\n2,1\n3,5\n4,4\n")
    levels = table | {"x": ["a", "b", "c"] * 10}
    work = {
        "path": lambda: credo.regress("y ~ x", path, method="mle").coef,
        "levels": lambda: credo.regress("y ~ x", levels, method="mle").coef,
        "kept": lambda: credo.regress("y ~ x", table, method="mle").predict(keep=True).rows(),
        "arrays": lambda: credo.regress("y ~ x", table, rng=0).coef,
        "topics": lambda: credo.topics(["cats purr", "stocks fell"], k=2, rng=0).top_words(),
    }[job]
    expected = repr(work())
    context = multiprocessing.get_context("fork")
    child = context.Process(target=_in_child, args=(work, answers := context.Queue()))
    child.start()
    try:
        answer = answers.get(timeout=20)
    finally:
        child.kill()
        child.join()
    assert answer == expected or (job != "arrays" and '"spawn"' in answer)
