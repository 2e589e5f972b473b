"""What any method finds."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from credo.inference.diagnostics.verdict import Diagnostics
from credo.numerics.arrays import Floats


@dataclass(frozen=True, eq=False)
class Answer:
    """``drawn`` gives ``centred``, or is a function that does so when they are first needed.

    A point estimate has its centred value in ``estimate`` and its printed standard errors in
    ``errors``, which have ``freedom`` degrees of freedom. Its draws are from the Gaussian that
    those describe, and only carry its uncertainty into predictions.

    ``log_density`` is the target's at each HMC draw, and ``inherited`` is the error, in sds, that
    an update carries over. The exact route has the printed means and sds in ``moments``, with its
    ``posterior`` in closed form and its ``log_evidence``.
    """

    drawn: Floats | Callable[[], Floats]
    diagnostics: Diagnostics
    notes: tuple[str, ...] = ()
    estimate: Floats | None = None
    errors: Floats | None = None
    loglik: float = math.nan
    freedom: float = math.inf
    log_density: Floats | None = None
    inherited: float | None = None
    moments: Floats | None = None
    posterior: Any = None
    log_evidence: float = math.nan

    @cached_property
    def centred(self) -> Floats:
        """Draws of the model's centred parameters, as (parameters, draws, chains)."""
        return self.drawn() if callable(self.drawn) else self.drawn

    def record(self) -> dict[str, Any]:
        """The fields in order, with the draws made and named ``centred``."""
        _, *others = (field.name for field in fields(self))
        return {name: getattr(self, name) for name in ("centred", *others)}

    def __reduce__(self) -> tuple[Any, ...]:
        # A function that makes the draws may hold the rows, which must not go to a cluster.
        return Answer, (*self.record().values(),)

    @cached_property
    def root(self) -> Floats:
        """A lower triangle L, with the covariance of the draws as L Lᵀ."""
        draws = self.centred.reshape(len(self.centred), -1)
        deviations = (draws - draws.mean(axis=1, keepdims=True)) / math.sqrt(draws.shape[1] - 1)
        return np.transpose(np.linalg.qr(deviations.T, mode="r"))
