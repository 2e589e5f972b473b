"""A family with a predictor for each parameter that has a formula, and all their parameters."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from credo.families.base import Parameter, RegressionFamily
from credo.families.kernel import Kernel, kernel_of
from credo.formula.design import Design, DesignMatrix, Encoded
from credo.numerics.arrays import Flags, Floats, Integers
from credo.numerics.linalg.matrices import Affine, Matrix, from_parts, linear, stack
from credo.regression.penalised.shrinkage import ShrunkSlopes
from credo.regression.predictor import Predictor
from credo.regression.random_effects.covariances import GroupCovariance
from credo.regression.random_effects.penalties import Penalty
from credo.regression.roles import Roles


@dataclass(frozen=True, eq=False)
class Model:
    """What a regression is, before it has priors or an answer.

    Its parameters come in one order: each predictor's coefficients, the shared parameters (those
    with no formula, and cut points), the group effects, their sds and correlations, and last
    the sds of the penalised coefficients. They are *centred* as the design defines them, or
    *printed* as users see them. ``centre`` and ``unit`` are the main linear predictor's typical
    value and scale.
    """

    design: Design
    family: RegressionFamily
    centre: float
    unit: float
    roles: Roles = field(default_factory=Roles)
    mean_precision: float = 1.0
    shrunk: tuple[ShrunkSlopes, ...] = ()

    @property
    def weights(self) -> str | None:
        """The column of frequencies or of sampling weights."""
        return self.roles.counted

    @property
    def trials(self) -> str | None:
        return self.roles.trials

    @property
    def se(self) -> str | None:
        """The column of standard errors that take the place of the scale."""
        return self.roles.se

    @property
    def known(self) -> dict[str, str]:
        return self.roles.known

    @property
    def is_survey(self) -> bool:
        return self.roles.weights_are == "sampling"

    @property
    def se_unit(self) -> float:
        """A typical value of the ``se`` that the family is given."""
        return self.unit if self.se else float(self.mean_precision**-0.5)

    @cached_property
    def _modelled(self) -> list[Parameter]:
        return [each for each in self.family.parameters if each.name in self.design.parts]

    @cached_property
    def kernel(self) -> Kernel:
        return kernel_of(self.family, tuple(each.name for each in self._modelled), (*self.known,))

    @property
    def has_sufficient_statistics(self) -> bool:
        """Whether sums of squares can replace the rows."""
        return self.family.gaussian and not self._modelled

    def unit_of(self, parameter: Parameter) -> float:
        """The unit in which a family's parameter is of order 1."""
        return float((self.unit if parameter.is_scale else 1.0) * self.se_unit**parameter.se_power)

    @cached_property
    def predictors(self) -> list[Predictor]:
        """That of the mean, then those of the other parameters that have formulas."""
        family, modelled = self.family, self._modelled
        designs = [self.design, *(self.design.parts[each.name] for each in modelled)]
        prefixes = [family.prefixes, *((f"{each.name}/",) for each in modelled)]
        standards = [(self.centre, self.unit)]
        for each in modelled:
            centre = float(each.link.forward(each.typical * self.unit_of(each)))
            standards.append((centre, each.link.unit))
        taken = 0

        def take(*shape: int) -> Integers:
            nonlocal taken
            taken += (size := math.prod(shape))
            return np.arange(taken - size, taken).reshape(shape)

        pairs = list(zip(designs, prefixes, strict=True))
        coefficients = [take(len(own), len(design.names)) for design, own in pairs]
        take(len(self._shared_names))
        effects = [
            [take(len(own), len(term.levels), len(term.effects)) for term in design.groups]
            for design, own in pairs
        ]
        return [
            Predictor(parameter, *pairs[k], *standards[k], in_units, coefficients[k], effects[k])
            for k, parameter in enumerate([None, *modelled])
            for in_units in [family.location_scale and not parameter]
        ]

    def matrices(self, encoded: Encoded) -> list[tuple[Predictor, DesignMatrix]]:
        """Each predictor with its columns of some rows."""
        own = (encoded.parts[each.name] for each in self._modelled)
        return list(zip(self.predictors, [encoded, *own], strict=True))

    @property
    def main(self) -> Predictor:
        return self.predictors[0]

    @property
    def linear_predictors(self) -> int:
        return len(self.family.prefixes) + len(self._modelled)

    @cached_property
    def coefficient_count(self) -> int:
        return sum(predictor.coefficients.size for predictor in self.predictors)

    @cached_property
    def _shared_names(self) -> list[str]:
        own = [each.name for each in self.family.parameters if each not in self._modelled]
        return own + [f"{self.family.cut_name}[{k + 1}]" for k in range(self.family.cuts)]

    @cached_property
    def population_size(self) -> int:
        """How many parameters are population-level: the coefficients and the shared ones."""
        return self.coefficient_count + len(self._shared_names)

    @cached_property
    def shared(self) -> Integers:
        return np.arange(self.coefficient_count, self.population_size)

    @cached_property
    def constant_parameters(self) -> dict[int, Parameter]:
        """The family's parameters that have no formula, by position."""
        own = (each for each in self.family.parameters if each not in self._modelled)
        return dict(enumerate(own, self.coefficient_count))

    @cached_property
    def scale(self) -> int | None:
        """The position of the scale of the noise, if that is one number."""
        return next((j for j, each in self.constant_parameters.items() if each.is_scale), None)

    @property
    def cuts(self) -> Integers:
        return self.shared[len(self.constant_parameters) :]

    @cached_property
    def size(self) -> int:
        """How many parameters enter the likelihood, which the group scales do not."""
        return self.population_size + sum(b.size for each in self.predictors for b in each.effects)

    @cached_property
    def covariances(self) -> list[GroupCovariance]:
        """The scales of each group term's effects, in each linear predictor."""
        found, start = [], self.size
        for predictor in self.predictors:
            for term, effects in zip(predictor.design.groups, predictor.effects, strict=True):
                for prefix, positions in zip(predictor.prefixes, effects, strict=True):
                    found.append(GroupCovariance(predictor, term, prefix, positions, start))
                    start = found[-1].positions.stop
        return found

    @cached_property
    def serial(self) -> GroupCovariance | None:
        """That of the ar1 term, if there is one."""
        return next((each for each in self.covariances if each.term.timeline), None)

    @property
    def grouped(self) -> list[GroupCovariance]:
        """The others, which are what users call groups."""
        return [each for each in self.covariances if not each.term.timeline]

    @cached_property
    def penalties(self) -> list[Penalty]:
        """The coefficients whose prior has a learned sd."""
        found: list[Penalty] = []
        start = self.covariances[-1].positions.stop if self.covariances else self.size
        for each in self.predictors:
            for prefix, own in zip(each.prefixes, each.coefficients, strict=True):
                for smooth in each.design.smooths:
                    effects, at = own[smooth.positions], start + len(found)
                    weights = np.ones(len(effects))
                    found.append(Penalty(each, prefix, smooth.name, effects, weights, at, smooth))
        for slopes in self.shrunk:
            each = self.predictors[slopes.predictor]
            weights = 1 / each.spans(self.design.total_weight)[slopes.columns]
            for prefix, own in zip(each.prefixes, each.coefficients, strict=True):
                effects, at = own[slopes.columns], start + len(found)
                found.append(Penalty(each, prefix, "coef", effects, weights, at, slopes))
        return found

    @cached_property
    def smooths(self) -> list[Penalty]:
        return [each for each in self.penalties if each.is_smooth]

    @cached_property
    def scaled(self) -> list[GroupCovariance | Penalty]:
        """Every block of effects whose scale is learned."""
        return [*self.covariances, *self.penalties]

    @property
    def parameter_count(self) -> int:
        """That of the ``names``, which take long to make for many groups."""
        return self.size + sum(len(each.names) for each in self.scaled)

    @cached_property
    def is_random(self) -> Flags:
        """Which of the parameters in the likelihood are in one of those."""
        flags = np.zeros(self.size, dtype=bool)
        for each in self.scaled:
            flags[each.effects] = True
        return flags

    @cached_property
    def latent(self) -> frozenset[int]:
        """The effects of groups and smooths, which are not read one by one."""
        curved = (j for each in self.smooths for j in each.effects.tolist())
        return frozenset((*curved, *range(self.population_size, self.size)))

    @cached_property
    def fixed_effect_count(self) -> int:
        """How many coefficients have no penalty."""
        return self.coefficient_count - sum(len(each.effects) for each in self.penalties)

    @cached_property
    def sds(self) -> list[int]:
        """The positions of the sds of random effects."""
        return [j for each in self.scaled for j in range(each.start, each.start + each.width)]

    @cached_property
    def names(self) -> tuple[str, ...]:
        coefficients = (
            prefix + name
            for predictor in self.predictors
            for prefix in predictor.prefixes
            for name in predictor.design.names
        )
        effects: list[str] = []
        for each in self.covariances:
            stems = [f"{each.prefix}{effect}|{each.term.name}" for effect in each.term.effects]
            effects += [f"{stem}[{level}]" for level in each.term.levels for stem in stems]
        scales = (name for each in self.scaled for name in each.names)
        return (*coefficients, *self._shared_names, *effects, *scales)

    @cached_property
    def hidden(self) -> dict[int, float]:
        """What is fixed and never shown: an intercept beside cut points, sigma beside se."""
        if self.family.cuts:
            return {int(self.design.intercept or 0): 0.0}
        return {self.scale: 1.0} if self.se and self.scale is not None else {}

    @cached_property
    def to_printed(self) -> Matrix:
        """The matrix that turns centred parameters into printed ones."""
        parts = [part for predictor in self.predictors for part in predictor.to_printed()]
        if len(self.shared):
            parts.append((self.shared, self.shared, 1.0))
        if self.family.cuts:  # The cut points take in the intercept.
            rows, columns, values = self.design.to_printed
            own = rows == self.design.intercept
            parts.append((self.cuts[:, None], columns[own], -values[own]))
        return from_parts(parts, self.size)

    @cached_property
    def _to_all_printed(self) -> Affine:
        """The same with empty rows for the group scales, which spares a copy of many draws."""
        if not self.scaled:
            return linear(self.to_printed)
        return linear(
            stack([self.to_printed, np.zeros((self.parameter_count - self.size, self.size))])
        )

    def printed(self, centred: Floats) -> Floats:
        """Turn columns of centred parameters into printed ones."""
        own = centred[: self.size]
        firsts = own[self.coefficient_count : self.population_size, :1].ravel().tolist()
        if endless := [j for j, x in enumerate(firsts, self.coefficient_count) if math.isinf(x)]:
            # A product would spread NaN from 0 × infinity.
            own = own.copy()
            own[endless] = 0.0
        printed = self._to_all_printed(own)
        if endless:
            printed[endless] = centred[endless]
        printed[self.size :] = centred[self.size :]
        for covariance in self.covariances:
            printed[covariance.positions] = covariance.printed(centred[covariance.positions])
        return printed
