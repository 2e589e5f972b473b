"""Posterior draws or a point estimate, with diagnostics."""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from credo.distributions.core.base import Distribution
from credo.inference.diagnostics.verdict import Diagnostics
from credo.inference.results import METHODS
from credo.numerics.arrays import Floats

_MOST_SAVED_CORRELATIONS = 256


@dataclass(frozen=True, eq=False)
class Answer:
    """``drawn`` gives ``centred``, or is a function that does so when they are first needed.

    A model keeps its parameters *centred*, in whatever form suits it, and users see them
    *printed*. A point estimate has its centred value in ``estimate``, and its printed standard
    errors in ``errors``, which have ``freedom`` degrees of freedom and are ``correlated`` so. Any
    draws of it are from the Gaussian that those describe, and only carry it into predictions.

    ``log_density`` is the target's at each HMC draw, and ``inherited`` is the error, in sds, that
    an update carries over. The exact route has the printed means and sds in ``moments``, with its
    ``posterior`` in closed form and its ``log_evidence``. ``freedoms`` has the effective degrees
    of freedom of each block of penalised coefficients.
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
    correlated: Floats | Callable[[], Floats] | None = None
    freedoms: Floats | None = None

    @cached_property
    def centred(self) -> Floats:
        """Draws of the centred parameters, as (parameters, draws, chains)."""
        return self.drawn() if callable(self.drawn) else self.drawn

    @property
    def by_chain(self) -> Floats:
        """The same as (parameters, S), one chain after another."""
        return self.centred.swapaxes(1, 2).reshape(len(self.centred), -1)

    @property
    def centre(self) -> Floats:
        """The estimate, or the posterior mean, as (parameters, 1)."""
        return (self.centred.mean(axis=(1, 2)) if self.estimate is None else self.estimate)[:, None]

    @cached_property
    def correlation(self) -> Floats | None:
        """That of the printed parameters, where it is not left to the draws."""
        return self.correlated() if callable(self.correlated) else self.correlated

    @cached_property
    def root(self) -> Floats:
        """A lower triangle L, with the covariance of the draws as L Lᵀ."""
        draws = self.centred.reshape(len(self.centred), -1)
        deviations = (draws - draws.mean(axis=1, keepdims=True)) / math.sqrt(draws.shape[1] - 1)
        return np.transpose(np.linalg.qr(deviations.T, mode="r"))

    def _values(self) -> dict[str, Any]:
        """The fields in order, with the draws made and named ``centred``."""
        _, *others = (field.name for field in fields(self))
        values = {name: getattr(self, name) for name in ("centred", *others)}
        small = len(self.centred) <= _MOST_SAVED_CORRELATIONS
        return values | {"correlated": self.correlation if small else None}

    def __reduce__(self) -> tuple[Any, ...]:
        # A function that makes the draws may hold the rows, which must not go to a cluster.
        return Answer, (*self._values().values(),)

    def to_fields(self) -> dict[str, Any]:
        """Plain data for the archive."""
        return self._values() | {"diagnostics": asdict(self.diagnostics)}

    @classmethod
    def from_fields(cls, saved: Mapping[str, Any], size: int, method: str) -> "Answer":
        """Rebuild what ``method`` found for ``size`` parameters, or raise a ``ValueError``."""
        found = {name: float(saved[name]) for name in ("loglik", "freedom", "log_evidence")}
        checks, notes = Diagnostics(**saved["diagnostics"]), tuple(map(str, saved["notes"]))
        rest = {**saved, **found, "diagnostics": checks, "notes": notes}
        answer = cls(rest.pop("centred"), **rest)
        draws, sampled = answer.centred, method == "posterior"
        point = [getattr(each, "shape", None) for each in (answer.estimate, answer.errors)]
        sound = (
            method in METHODS
            and (draws.dtype, draws.ndim, len(draws)) == (np.dtype(float), 3, size)
            and draws[0].size > sampled
            and point == [None if sampled else (size,)] * 2
            and (answer.moments is None or answer.moments.shape == (2, size))
            and (answer.correlation is None or answer.correlation.shape == (size, size))
            and isinstance(answer.posterior, Distribution | None)
            and checks.verdict
        )
        if not sound:
            raise ValueError("its estimates do not match its model")
        return answer
