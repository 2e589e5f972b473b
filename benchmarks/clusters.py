"""The Dask cluster of the benchmarks and the tests."""

from contextlib import contextmanager

import dask
from distributed import LocalCluster


@contextmanager
def local_cluster():
    """Two worker processes on loopback, with no dashboard.

    ``dashboard_address=None`` would still listen on port 8787. Dask always starts an HTTP server,
    so that gets a spare port and nothing to serve.
    """
    no_pages = {f"distributed.{node}.http.routes": [] for node in ("scheduler", "worker")}
    with (
        dask.config.set(no_pages),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=100,
        ) as cluster,
    ):
        yield cluster
