"""The evidence, the probability of the data averaged over the priors, and Bayes factors."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from credo.display.summary import Summarised, Summary, number
from credo.inference.diagnostics.verdict import Diagnostics

_MOST_ERROR = 0.3


@dataclass(frozen=True, repr=False)
class Evidence(Summarised):
    """``log_evidence`` is of the outcome's own column, and ``error`` is its Monte Carlo error.

    The difference between two models' log evidences is the log of their Bayes factor.
    """

    formula: str
    log_evidence: float
    error: float
    default_priors: bool
    diagnostics: Diagnostics

    def __float__(self) -> float:
        return self.log_evidence

    @property
    def ok(self) -> bool:
        """Whether the error is small enough to be believed itself."""
        return self.error <= _MOST_ERROR and self.diagnostics.ok

    def record(self) -> dict[str, Any]:
        """The figures as plain data, which is what ``--json`` prints."""
        return {name: getattr(self, name) for name in ("formula", "log_evidence", "error", "ok")}

    def summary(self) -> Summary:
        value, error = (
            number(each, max(self.error, 1e-4)) for each in (self.log_evidence, self.error)
        )
        basis = f"with a Monte Carlo standard error of {error}" if self.error else "in closed form"
        return Summary(f"Log evidence: {self.formula}", [f"{value}, {basis}.", *self.cautions])

    @property
    def cautions(self) -> list[str]:
        """What a reader should know before using the figure."""
        blocks = []
        if not self.ok:
            blocks.append(
                "UNRELIABLE: the posterior is too hard to integrate, and the true error may be "
                "larger. Compare models with loo() instead."
            )
        if self.default_priors:
            blocks.append(
                "Note: the evidence falls as priors widen, however many rows there are, and the "
                "default priors are wide. For a Bayes factor, give priors that you believe."
            )
        return blocks


@dataclass(frozen=True, repr=False)
class BayesFactor(Summarised):
    """How many times as probable the data are under one ``model`` as under its ``rival``."""

    model: Evidence
    rival: Evidence

    @property
    def log_value(self) -> float:
        return self.model.log_evidence - self.rival.log_evidence

    @property
    def error(self) -> float:
        """The Monte Carlo standard error of ``log_value``."""
        return math.hypot(self.model.error, self.rival.error)

    @property
    def ok(self) -> bool:
        return self.model.ok and self.rival.ok

    @np.errstate(over="ignore")
    def __float__(self) -> float:
        return float(np.exp(self.log_value))

    def summary(self) -> Summary:
        first, second = sorted((self.model, self.rival), key=lambda each: -each.log_evidence)
        size = abs(self.log_value)
        times = number(math.exp(size)) if size < 700 else f"exp({number(size)})"
        error = f", with a Monte Carlo error of {100 * self.error:.2g}%" * bool(self.error)
        found = f"The data are {times} times as probable under {first.formula} as under "
        cautions = dict.fromkeys(self.model.cautions + self.rival.cautions)
        return Summary(
            f"Bayes factor: {number(float(self))}", [f"{found}{second.formula}{error}.", *cautions]
        )
