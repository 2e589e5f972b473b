"""A design joined to a likelihood, and the parameters that the two have between them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from credo.families.base import Likelihood
from credo.formula.design import Design
from credo.numerics.arrays import Floats, Integers
from credo.regression.covariances import Covariance
from credo.regression.matrices import Entries, Matrix, from_parts, stack


@dataclass(frozen=True, eq=False)
class Model:
    """What a regression is, before it has priors or an answer.

    Its parameters come in one order: each linear predictor's coefficients, the shared
    parameters, then the effects of each group term (by predictor, group and effect), and last
    the group sds and correlations. They are
    *centred* as the design defines them, or *printed* as users see them. ``centre`` and ``unit``
    are the linear predictor's typical value and scale. The rest name columns.
    """

    design: Design
    likelihood: Likelihood
    centre: float
    unit: float
    weights: str | None = None
    trials: str | None = None
    se: str | None = None

    @property
    def predictors(self) -> int:
        return len(self.likelihood.predictors)

    @cached_property
    def coefficients(self) -> Integers:
        """The positions of the coefficients, as (predictors, design columns)."""
        shape = self.predictors, len(self.design.names)
        return np.arange(shape[0] * shape[1]).reshape(shape)

    @cached_property
    def shared(self) -> Integers:
        """The positions of the shared parameters."""
        return np.arange(
            self.coefficients.size, self.coefficients.size + len(self.likelihood.shared)
        )

    @property
    def cuts(self) -> Integers:
        return self.shared[len(self.likelihood.positives) :]

    @cached_property
    def effects(self) -> list[Integers]:
        """For each group term, the positions of its effects as (predictors, groups, effects)."""
        blocks: list[Integers] = []
        start = self.coefficients.size + len(self.shared)
        for term in self.design.groups:
            shape = (self.predictors, len(term.levels), len(term.effects))
            blocks.append(start + np.arange(np.prod(shape)).reshape(shape))
            start += blocks[-1].size
        return blocks

    @cached_property
    def size(self) -> int:
        """How many parameters enter the likelihood, which the group scales do not."""
        return self.coefficients.size + len(self.shared) + sum(each.size for each in self.effects)

    @cached_property
    def covariances(self) -> list[Covariance]:
        """The scales of each group term's effects, in each linear predictor."""
        found, start = [], self.size
        for term, effects in zip(self.design.groups, self.effects, strict=True):
            for prefix, positions in zip(self.likelihood.predictors, effects, strict=True):
                found.append(Covariance(term, prefix, positions, start))
                start = found[-1].positions.stop
        return found

    @cached_property
    def names(self) -> tuple[str, ...]:
        prefixes = self.likelihood.predictors
        effects = (
            f"{prefix}{effect}|{term.name}[{level}]"
            for term in self.design.groups
            for prefix in prefixes
            for level in term.levels
            for effect in term.effects
        )
        coefficients = (prefix + name for prefix in prefixes for name in self.design.names)
        scales = (name for covariance in self.covariances for name in covariance.names)
        return (*coefficients, *self.likelihood.shared, *effects, *scales)

    @cached_property
    def hidden(self) -> tuple[int, ...]:
        """What is not a parameter to users: an intercept beside cut points, sigma beside se."""
        if self.likelihood.cuts:
            return (int(self.design.intercept or 0),)
        return (int(self.shared[0]),) if self.se else ()

    @cached_property
    def to_printed(self) -> Matrix:
        """The matrix that turns centred parameters into printed ones."""
        rows, columns, values = self.design.to_printed
        parts: list[Entries] = [(own[rows], own[columns], values) for own in self.coefficients]
        if len(self.shared):
            parts.append((self.shared, self.shared, 1.0))
        if self.likelihood.cuts:  # The cut points take in the intercept.
            own = rows == self.design.intercept
            parts.append((self.cuts[:, None], columns[own], -values[own]))
        for term, effects in zip(self.design.groups, self.effects, strict=True):
            rows, columns = np.nonzero(term.to_printed)
            parts.append(
                (effects[..., rows], effects[..., columns], term.to_printed[rows, columns])
            )
        return from_parts(parts, self.size)

    @cached_property
    def _to_all_printed(self) -> Matrix:
        """The same with empty rows for the group scales, which spares a copy of many draws."""
        if not self.covariances:
            return self.to_printed
        return stack([self.to_printed, np.zeros((len(self.names) - self.size, self.size))])

    def printed(self, centred: Floats) -> Floats:
        """Turn columns of centred parameters into printed ones."""
        linear = centred[: self.size]
        first, count = self.coefficients.size, len(self.likelihood.shared)
        firsts = linear[first : first + count, :1].ravel().tolist()
        if endless := [j for j, value in enumerate(firsts, first) if math.isinf(value)]:
            # A product would spread NaN from 0 × infinity.
            linear = linear.copy()
            linear[endless] = 0.0
        printed: Floats = self._to_all_printed @ linear
        if endless:
            printed[endless] = centred[endless]
        for covariance in self.covariances:
            printed[covariance.positions] = covariance.printed(centred[covariance.positions])
        return printed
