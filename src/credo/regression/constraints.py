"""The model's parameters as named blocks, in the form that gives each constraint its own value.

Most values are θ's own. A parameter that is fixed or bounded takes over one position, as its
printed value, and a cut point as its gap from a neighbour. θ is linear in the values so chosen.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from credo.errors import ParameterError, quoted
from credo.families.base import ENDLESS
from credo.inference.fit import Readout
from credo.inference.log_prior import PriorTerm
from credo.inference.parameters import ParameterBlock, Parameters
from credo.numerics.arrays import Floats
from credo.numerics.linalg.matrices import Affine, Matrix, dense, from_parts
from credo.regression.layout import ParameterLayout
from credo.regression.priors import Priors


class Constraint(NamedTuple):
    """The value at one position is ``row @ θ[:head]``, and lies from ``low`` to ``high``."""

    row: Floats
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Parametrisation:
    layout: ParameterLayout
    priors: Priors

    @cached_property
    def _constraints(self) -> dict[int, Constraint]:
        """By position in θ."""
        layout, model = self.layout, self.layout.model
        index, found = layout.index, {}

        def own(position: int) -> Floats:
            row = np.zeros(layout.head)
            row[index[position]] = 1.0
            return row

        for position, parameter in model.constant_parameters.items():
            found[int(index[position])] = Constraint(own(position), *parameter.bounds)
        for position, value in model.hidden.items():
            found[int(index[position])] = Constraint(own(position), value, value)
        restricted = [cut for cut in model.cuts.tolist() if cut in self.priors.ranges]
        if len(restricted) > 1:
            raise ParameterError(
                "Only one cut point can be fixed or have a prior with bounds, as the others keep "
                f"their order around it. These do: {quoted(model.names[j] for j in restricted)}."
            )
        # A baseline hazard is loosest at its ends, and a gap there should move nothing else.
        first = 0 if model.family.ordered else (len(model.cuts) - 1) // 2
        [anchor] = restricted or model.cuts[first:][:1].tolist() or [-1]
        for cut in model.cuts[1:].tolist():
            gap = own(cut) - own(cut - 1)
            found[int(index[cut - (cut <= anchor)])] = Constraint(gap, 0.0, math.inf)
        for position, (low, high) in self.priors.ranges.items():
            found[int(index[position])] = self._on_printed(position, low, high)
        return found

    def _on_printed(self, position: int, low: float, high: float) -> Constraint:
        model, (to_centred, base) = self.layout.model, self.layout.to_centred
        name, printed = model.names[position], model.to_printed[[position]]
        if parameter := model.constant_parameters.get(position):
            least, most = parameter.bounds
            if high <= least:
                raise ParameterError(
                    f"{name} must be positive, but its prior allows {high:g} at most."
                )
            if low >= most and math.isfinite(most):
                raise ParameterError(
                    f"{name} must be below {most:g}, but its prior allows {low:g} at least."
                )
            low, high = max(low, least), min(high, most)
        if math.isinf(low) and low == high and not (parameter and parameter.limit):
            raise ParameterError(f"{quoted([name])} cannot be fixed at {low}.")
        row, constant = dense(printed @ to_centred)[0, : self.layout.head], (printed @ base)[0]
        scale = float(np.hypot.reduce(row))
        return Constraint(row / scale, (low - constant) / scale, (high - constant) / scale)

    @cached_property
    def _to_theta(self) -> Matrix | None:
        """From the values to θ, unless they are the same."""
        taken = [
            at for at, (row, *_) in self._constraints.items() if row[at] != 1 or row @ row != 1
        ]
        if not taken:
            return None
        rows = np.array([self._constraints[at].row for at in taken])
        inverse = np.linalg.inv(rows[:, taken])
        solved = -inverse @ rows
        solved[:, taken] = inverse
        size, (at, columns) = self.layout.model.size, solved.nonzero()
        rest = np.delete(np.arange(size), taken)
        return from_parts(
            [(rest, rest, 1.0), (np.take(taken, at), columns, solved[at, columns])], size
        )

    @cached_property
    def to_centred(self) -> Affine:
        """From the values to the centred parameters."""
        matrix, shift = self.layout.to_centred
        return Affine(matrix if self._to_theta is None else matrix @ self._to_theta, shift)

    @cached_property
    def parameters(self) -> Parameters:
        layout, model, priors = self.layout, self.layout.model, self.priors
        ranges = np.repeat([[-math.inf], [math.inf]], model.size, axis=1)
        for at, (_, *ends) in self._constraints.items():
            ranges[:, at] = ends
        blocks, start = [], 0
        for name, positions in layout.blocks:
            low, high = ranges[:, start : (start := start + positions.size)]
            excluded: tuple[float, ...] = -math.inf, math.inf
            if parameter := model.constant_parameters.get(positions.item(0)):
                excluded = parameter.excluded
            blocks.append(ParameterBlock(name, positions.shape, low, high, excluded=excluded))
        terms, (matrix, shift) = [], self.to_centred
        for positions, prior, default in priors.terms:
            chosen = (priors.to_defaults if default else model.to_printed)[positions]
            terms.append(PriorTerm(prior, Affine(chosen @ matrix, chosen @ shift)))
        to_theta = None if self._to_theta is None else Affine(self._to_theta, np.zeros(model.size))
        return Parameters(blocks, terms, to_theta, layout.tail, infinity=ENDLESS)

    @cached_property
    def readout(self) -> Readout:
        model = self.layout.model
        names, judge = model.names[: model.size], self.priors.judged
        own = {j: prior for j, prior in self.priors.own.items() if j < model.size}
        return Readout(names, self.to_centred, model.to_printed, judge, self.layout.order, own)

    def values(self, theta: Floats) -> Floats:
        """The values that give ``theta``."""
        values = theta.copy()
        for position, (row, *_) in self._constraints.items():
            values[position] = row.dot(theta[: len(row)])
        return values

    def point(self, theta: Floats) -> Floats:
        """The coordinates of ``theta``, or of a point near it that keeps the constraints."""
        return self.parameters.point(self.values(theta))

    def theta(self, point: Floats, parameters: Parameters | None = None) -> Floats:
        values = (parameters or self.parameters).values(point[:, None])[:, 0].clip(max=ENDLESS)
        return values if self._to_theta is None else np.asarray(self._to_theta @ values)

    def centred(self, points: Floats, parameters: Parameters | None = None) -> Floats:
        """The centred parameters at columns of coordinates, which may be ``parameters``'."""
        parameters = parameters or self.parameters
        return parameters.restrict(self.to_centred)(parameters.constrain(points))
