"""The Student-t's model, which may have several modes, and one of them at infinite df."""

import math
from typing import Any

import numpy as np

from credo.distributions.continuous.gamma import Gamma
from credo.distributions.fitting.student_t_fit import _surface
from credo.estimation.condense import condense
from credo.estimation.information import Spread
from credo.estimation.model import LEVELS_OFF
from credo.estimation.scalars import ScalarModel
from credo.statistics.moments import Tally

_FEW_ROWS = 30
_NEARLY_NORMAL = 100.0


class StudentModel(ScalarModel):
    def _guesses(self) -> dict[str, float]:
        return super()._guesses() | {"df": 10.0}

    @property
    def _may_split(self) -> bool:
        """Only very heavy tails, or a scale that cannot grow, give the location several modes."""
        stiff = self._typical["df"] <= 1.5 or self.layout.names[-1] in self.fixed
        return stiff and "loc" not in self.fixed

    def _closed_form(self, best: Any) -> tuple[Spread, float] | None:
        """The fit's own curvature, which loses its digits as the tails approach a normal's."""
        if self._may_split or not best.df < _NEARLY_NORMAL:
            return None
        point = np.array([best.loc, math.log(best.scale), math.log(best.df)])
        height, _, hessian = _surface(self.data)(point)
        hessian, units = np.roll(hessian, 1, axis=(0, 1)), [best.df, best.scale, best.scale]
        return Spread.of_hessian(hessian, units), self.weight * height

    def _condense(self, width: float) -> Tally | None:
        core = self._scale * math.sqrt(min(self._typical["df"], 1.0))
        tally = condense(self.data, self._origin, core, width)
        # A second cluster, packed into a few wide bins, could hide a mode.
        heaviest = tally.weights[abs(tally.values) > 3 * self._scale].max(initial=0.0)
        return None if self._may_split and heaviest > 0.1 * self.weight else tally

    def other_starts(self) -> list[dict[str, float]]:
        if not self._may_split:
            return []
        places = np.unique(self._tally.quantiles(np.linspace(0.05, 0.95, 7))) + self._origin
        return [{"loc": place, "scale": 0.3 * self._scale} for place in places.tolist()]

    def rival(self, name: str, value: float) -> dict[str, float] | None:
        if self.weight > _FEW_ROWS or not self._domains[name].contains(np.array(value)):
            return None
        best = self.given({name: value}).best()
        values = np.minimum(self.layout.values(best), [_NEARLY_NORMAL, math.inf, math.inf])
        return dict(zip(self.layout.names, values.tolist(), strict=True))

    def default_prior(self, name: str) -> Any:
        return Gamma(2.0, rate=0.1) if name == "df" else super().default_prior(name)

    def unbounded_mass(self, flat: set[str]) -> str:
        return LEVELS_OFF if "df" in flat else super().unbounded_mass(flat)
