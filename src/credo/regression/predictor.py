"""One parameter's predictor: its design, offset and terms, and where its coefficients are."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from credo.families.base import Parameter
from credo.formula.design import GroupTerm, PredictorDesign
from credo.numerics.arrays import Floats, Integers
from credo.numerics.linalg.matrices import Entries


@dataclass(frozen=True, eq=False)
class Predictor:
    """The formula of a family's ``parameter``, or of its mean if that is None.

    It gives a linear predictor for each of the ``prefixes``, of which only softmax has several.
    ``centre`` and ``unit`` are their typical value and scale, which are the outcome's own if they
    are ``in_units``. Among the model's parameters, ``coefficients`` are (prefixes, columns), and
    each group term's ``effects`` are (prefixes, groups, effects).
    """

    parameter: Parameter | None
    design: PredictorDesign
    prefixes: tuple[str, ...]
    centre: float
    unit: float
    in_units: bool
    coefficients: Integers
    effects: list[Integers]

    @property
    def key(self) -> str:
        """What ``priors`` calls its slopes."""
        return f"{self.parameter.name}/coef" if self.parameter else "coef"

    @property
    def slopes(self) -> Integers:
        """The positions of the coefficients other than intercepts and those of smooths."""
        others = [0] * (self.design.names[:1] == ("Intercept",)) + self.design.smoothed
        return np.delete(self.coefficients, others, axis=1).ravel()

    def to_printed(self) -> list[Entries]:
        """Its part of the matrix that turns centred parameters into printed ones."""
        rows, columns, values = self.design.to_printed
        parts: list[Entries] = [(own[rows], own[columns], values) for own in self.coefficients]
        for term, effects in zip(self.design.groups, self.effects, strict=True):
            rows, columns = np.nonzero(term.to_printed)
            parts.append(
                (effects[..., rows], effects[..., columns], term.to_printed[rows, columns])
            )
        return parts

    def spans(self, weight: float, term: GroupTerm | None = None) -> Floats:
        """A typical change in each column of the design, or of a group term."""
        columns, mean = (self.design, self.design.mean) if term is None else (term, 1.0)
        sd = columns.sd * math.sqrt(weight / (weight - 1)) if weight >= 2 else columns.sd
        if not self.in_units:
            sd = np.where(columns.gap > 0, columns.gap, sd)
        return np.where(sd > 0, sd, np.where(mean != 0, np.abs(mean), 1.0))

    @cached_property
    def standardisation(self) -> tuple[float, float]:
        """What the passes take off the linear predictor, and what they then divide it by."""
        if not self.in_units:
            return 0.0, 1.0
        return (0.0 if self.design.intercept is None else self.centre), self.unit

    @cached_property
    def column_means(self) -> Floats:
        """What the passes take off each design column."""
        means = np.zeros(len(self.design.names))
        if self.design.intercept is not None:
            others = self.design.dense[1:]
            means[others] = self.design.mean[others]
        return means

    @cached_property
    def column_scales(self) -> Floats:
        """What they divide each by. All the columns of a slot share theirs."""
        scales = np.hypot(self.design.sd, self.design.mean - self.column_means)
        for start, size in self.design.slot_ranges:
            scales[start : start + size] = np.hypot.reduce(scales[start : start + size])
        scales[scales == 0] = 1.0
        return scales


def effect_scales(term: GroupTerm) -> Floats:
    """What the passes divide the column of each of a group term's effects by."""
    return np.where(term.sd > 0, term.sd, 1.0)
