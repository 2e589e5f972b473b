"""The logistic and the half-Cauchy, whose one peak has its curvature from a pass over the rows."""

import math
from typing import Any

import numpy as np

from credo.distributions.continuous.logistic import _fit_terms
from credo.distributions.fitting.location_scale import chain
from credo.distributions.fitting.student_t_fit import _surface
from credo.estimation.information import Spread
from credo.estimation.scalars import ScalarModel


class LogisticModel(ScalarModel):
    def _closed_form(self, best: Any) -> tuple[Spread, float]:
        height, *means = self.data.averages(_fit_terms, best.loc, best.scale, outputs=6).tolist()
        spread = Spread.of_hessian(np.array(chain(means)[1]), [best.scale, best.scale])
        return spread, self.weight * (height - math.log(best.scale))


class HalfCauchyModel(ScalarModel):
    def _closed_form(self, best: Any) -> tuple[Spread, float] | None:
        """Its density is twice that of a Student-t with one degree of freedom."""
        height, _, hessian = _surface(self.data)(np.array([0.0, math.log(best.scale), 0.0]))
        if not hessian[1, 1] < -1e-6:  # Rows that lie powers of ten apart leave it few digits.
            return None
        return Spread.of_hessian(hessian[1:2, 1:2], [best.scale]), self.weight * (
            height + math.log(2)
        )
