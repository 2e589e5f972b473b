"""How many processor cores this process has, may use, and would find free."""

import math
import os
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

_ROOT = Path("/")
_WINDOW = 0.2
"""The fewest seconds over which the load is measured. Linux counts it in hundredths."""


def _allowed() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


@cache
def core_count() -> int:
    """The cores that the process may run on, or fewer under a container's CPU quota."""
    quotas = [len(_allowed())]
    with suppress(OSError):
        for line in (_ROOT / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
            for level in (Path(group), *Path(group).parents):
                folder = _ROOT / f"sys/fs/cgroup/{controllers}/{level}"
                with suppress(OSError, ValueError):  # No quota reads "max" or -1.
                    quota, period = " ".join((folder / f).read_text() for f in files).split()
                    quotas.append(math.ceil(int(quota) / int(period)))
    return min(quota for quota in quotas if quota > 0)


def default_threads() -> int:
    """All the cores, unless OMP_NUM_THREADS asks for fewer, as schedulers and worker pools do."""
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(int(asked) if asked.isdecimal() and int(asked) else core_count(), core_count())


def _used_by_others() -> float:
    """Seconds of our cores that other processes have had, or 0 where Linux is not there to say."""
    try:
        lines = map(str.split, (_ROOT / "proc/stat").read_text().splitlines())
    except OSError:
        return 0.0
    ours = {f"cpu{core}" for core in _allowed()}
    ticks = sum(int(count) for name, *counts in lines if name in ours for count in counts[:3])
    return ticks / os.sysconf("SC_CLK_TCK") - time.process_time()


_last_look = (time.monotonic(), _used_by_others(), 0.0)


def free_cores() -> int:
    """How many cores other processes have lately left idle, and at least 1."""
    global _last_look
    then, used, load = _last_look
    if (now := time.monotonic()) > then + _WINDOW:
        load = ((used_now := _used_by_others()) - used) / (now - then)
        _last_look = now, used_now, load
    return max(round(len(_allowed()) - load), 1)
