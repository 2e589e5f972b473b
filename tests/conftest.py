from typing import NamedTuple

import matplotlib
import pytest

from credo.cli.app import run

matplotlib.use("agg")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run ``credo`` in this process."""

    def call(*arguments):
        status = run([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return call


@pytest.fixture(scope="session")
def cluster():
    from benchmarks.clusters import local_cluster

    with local_cluster() as running:
        yield running
