"""The Gaussian process."""

import math
from typing import Any

from credo.processes.algebra import Covariance
from credo.processes.process import Process


class GaussianProcess(Process):
    """A random function whose values at any points are jointly normal.

    With no ``covariance``, the evidence chooses the smoothness and, for one input, the seasons.
    ``period`` gives those instead: one length or a list, which may be empty. A covariance with no
    ``Noise`` gains one to learn. ``mean`` is the function's prior mean, and by default that of the
    outcomes.

    >>> gp = GaussianProcess().fit([0, 1, 2, 3, 4, 5], [0.0, 0.8, 0.9, 0.1, -0.8, -1.0])
    >>> gp.predict([2.5]).mean.round(1)
    array([0.5])
    """

    _df = math.inf

    def __init__(
        self, covariance: Covariance | None = None, *, mean: float | None = None, period: Any = None
    ) -> None:
        super().__init__(covariance, mean, period)
