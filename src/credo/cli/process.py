"""Make a process that runs one command start and end quickly."""

import atexit
import gc
import importlib.util
import os
import sys
from collections.abc import Callable
from typing import NoReturn


def run_and_exit(work: Callable[[], int]) -> NoReturn:
    """Run ``work``, and end the process with its status."""
    os.environ.setdefault("MPLBACKEND", "agg")
    # Imports make some 300,000 objects and no garbage, so the first collection waits for them.
    gc.set_threshold(500_000)
    gc.callbacks.append(lambda phase, counts: gc.set_threshold(20_000))
    ended: list[int] = []
    # The first handler runs last. All that it skips is the freeing of every module, one by one.
    atexit.register(lambda: ended and os._exit(ended[0]))
    status = work()
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()
    ended.append(status)
    sys.exit(status)


def defer_numpy_tools() -> None:
    """Load NumPy's Fortran and testing tools on first use. SciPy names them, and uses neither."""
    if "numpy" in sys.modules:
        return
    for name in ("f2py", "testing"):
        if (spec := importlib.util.find_spec(f"numpy.{name}")) and spec.loader:
            spec.loader = importlib.util.LazyLoader(spec.loader)
            module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            setattr(sys.modules["numpy"], name, module)
