"""Timing, and the rows that every benchmark yields."""

import os
import subprocess
import time
import timeit
from typing import NamedTuple


class Row(NamedTuple):
    """One comparison. The ratio is above 1 where Credo is the better of the two."""

    case: str
    credo: float
    peer: float | None = None
    peer_name: str = ""
    unit: str = "s"
    target: float | None = None
    more_is_better: bool = False

    @property
    def ratio(self):
        if self.peer is None:
            return None
        return self.credo / self.peer if self.more_is_better else self.peer / self.credo


def timed(call):
    """The seconds that one call took, and its result."""
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def best_time(call, repeats=5, budget=5.0):
    """The least seconds a call takes once warm, over ``repeats`` tries or ``budget`` seconds."""
    time.sleep(0.15)  # Lets the idle threads of whatever ran before stop spinning.
    first, _ = timed(call)
    if first > budget:
        return min(first, timed(call)[0])
    second, _ = timed(call)
    loops = max(1, int(0.02 / max(second, 1e-7)))
    times = [second]
    while len(times) <= repeats and sum(times) < budget:
        times.append(timeit.timeit(call, number=loops) / loops)
    return min(times)


def process(command, **variables):
    """A call that runs ``command`` as a new process, with bytecode cached as users have it."""
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    return lambda: subprocess.run(
        [str(part) for part in command],
        env=environment | variables,
        check=True,
        capture_output=True,
    )
