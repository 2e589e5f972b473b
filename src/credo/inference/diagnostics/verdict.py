"""How far an answer can be trusted."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from credo.inference.diagnostics.convergence import Convergence

LEAST_ESS = 1000
MOST_R_HAT = 1.01
MOST_GAUSSIAN_ERROR = 0.05

Route = Literal["exact", "gaussian", "rejection", "importance", "hmc", "gibbs"]


@dataclass(frozen=True)
class Diagnostics:
    """The route that a fit took, and the worst value of each check over its parameters.

    ``error`` bounds, to first order, how many posterior sds any mean of an approximation is
    off. A check that does not belong to the route is NaN. A ``warning`` fails the fit.
    """

    route: Route
    r_hat: float = math.nan
    bulk_ess: float = math.nan
    tail_ess: float = math.nan
    divergences: int = 0
    error: float = math.nan
    warning: str = ""

    @classmethod
    def of_chains(cls, measures: Convergence, divergences: int) -> "Diagnostics":
        r_hat = float(np.fmax.reduce(measures.r_hat))
        bulk, tail = (float(np.fmin.reduce(ess)) for ess in measures[1:])
        return cls("hmc", r_hat, bulk, tail, divergences)

    @property
    def faults(self) -> list[str]:
        """Each check that was missed."""
        faults = [self.warning] if self.warning else []
        if self.error > MOST_GAUSSIAN_ERROR:
            faults.append(f"the approximation may be {self.error:.2g} sd off")
        if self.route in ("importance", "hmc", "gibbs"):
            ess = min(self.bulk_ess, self.tail_ess)
            if self.r_hat > MOST_R_HAT or (math.isnan(self.r_hat) and self.route != "importance"):
                faults.append(f"the chains disagree (R-hat {self.r_hat:.3f} > {MOST_R_HAT})")
            if not ess >= LEAST_ESS:
                faults.append(f"there are only {ess:,.0f} effective draws of {LEAST_ESS:,} needed")
            if self.divergences:
                faults.append(f"{self.divergences:,} trajectories diverged")
        return faults

    @property
    def ok(self) -> bool:
        """Whether every check passed."""
        return not self.faults

    @property
    def verdict(self) -> str:
        """One line that says how far to trust the posterior."""
        if faults := self.faults:
            return (
                f"DO NOT TRUST this posterior: {'; '.join(faults)}. Try firmer priors, fewer "
                "terms, or more effort (effort=10, or --effort 10)."
            )
        if self.route == "exact":
            return "Trustworthy: the posterior is exact."
        if self.route == "rejection":
            return f"Trustworthy: {self.bulk_ess:,.0f} independent draws, by rejection sampling."
        if self.route == "importance":
            least = min(self.bulk_ess, self.tail_ess)
            return f"Trustworthy: {least:,.0f} effective draws, by importance sampling."
        check = f"checked against all the data (means within about {max(self.error, 0.001):.2g} sd)"
        if self.route == "gaussian":
            return f"Trustworthy: a Gaussian approximation, {check}."
        chains = f"R-hat {self.r_hat:.3f}, {min(self.bulk_ess, self.tail_ess):,.0f} effective draws"
        if self.route == "gibbs":
            return f"Trustworthy: Gibbs sampling converged ({chains})."
        return f"Trustworthy: HMC converged ({chains}, no divergences)" + (
            f" on an approximate likelihood, {check}." if math.isfinite(self.error) else "."
        )
