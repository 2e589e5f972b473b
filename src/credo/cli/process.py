"""Make a process that runs one command start quickly, end quickly, and stop when it is told to."""

import atexit
import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from importlib.util import LazyLoader, find_spec, module_from_spec
from types import FrameType
from typing import NoReturn

from credo.numerics.cores import core_count, default_threads

_REPEAT = 0.3
"""Seconds after which an interruption is raised again."""


class _Interruption:
    """Turns Ctrl-C or a plain ``kill`` into an exception, so that temporary files are removed."""

    def __init__(self) -> None:
        self.number, self.working = 0, True
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._receive)
        if os.name == "posix":
            alarm, bell = os.pipe()
            os.set_blocking(bell, False)
            signal.set_wakeup_fd(bell)
            signal.signal(signal.SIGALRM, self._receive)
            threading.Thread(target=self._insist, args=(alarm,), daemon=True).start()
            atexit.register(self._pass_on)  # The first to be registered runs last.

    def _receive(self, number: int, frame: FrameType | None) -> None:
        self.number = self.number or number
        if self.working and not isinstance(sys.exception(), KeyboardInterrupt | GeneratorExit):
            raise KeyboardInterrupt

    def _insist(self, alarm: int) -> None:
        """A library may swallow the exception, and Polars makes a read outlast Ctrl-C."""
        self.number = os.read(alarm, 1)[0]
        while self.working:
            time.sleep(_REPEAT)
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGALRM)

    def _pass_on(self) -> None:
        """Die of the signal, which tells a shell to stop its loop too."""
        if self.number:
            signal.signal(self.number, signal.SIG_DFL)
            signal.raise_signal(self.number)


def run_and_exit(work: Callable[[], int]) -> NoReturn:
    """Run ``work``, and end the process with its status."""
    os.environ.setdefault("MPLBACKEND", "agg")
    # Imports make some 300,000 objects and no garbage, so the first collection waits for them.
    gc.set_threshold(500_000)
    gc.callbacks.append(lambda phase, counts: gc.set_threshold(20_000))
    interruption = _Interruption()
    try:
        status = work()
    except BaseException:
        if not interruption.number:  # An interrupted import may fail with any error.
            raise
        status = 128 + interruption.number
    finally:
        interruption.working = False
    gc.freeze()  # The collections at exit would otherwise visit every object.
    sys.exit(status)


def defer_numpy_tools() -> None:
    """Load NumPy's Fortran and testing tools on first use. SciPy names them, and uses neither."""
    for name in ("f2py", "testing"):
        if (spec := find_spec(f"numpy.{name}")) and spec.loader and spec.name not in sys.modules:
            spec.loader = LazyLoader(spec.loader)
            module = sys.modules[spec.name] = module_from_spec(spec)
            spec.loader.exec_module(module)
            setattr(sys.modules["numpy"], name, module)


def limit_polars(threads: int | None) -> None:
    """Give Polars the command's limit on threads. It reads that once, when it loads."""
    if "polars" not in sys.modules and 0 < (count := threads or default_threads()) < core_count():
        os.environ.setdefault("POLARS_MAX_THREADS", str(count))
