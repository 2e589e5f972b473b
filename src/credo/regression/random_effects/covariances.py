"""The sds and correlations that describe one group term's effects in one linear predictor."""

from typing import NamedTuple

import numpy as np

from credo.formula.design import GroupTerm
from credo.numerics.arrays import Floats, Integers
from credo.regression.predictor import Predictor
from credo.regression.random_effects import serial

_LEAST_SHARE = 1e-14


class GroupCovariance(NamedTuple):
    """``effects`` (groups, effects) are positions among the model's parameters.

    The sds follow from position ``start`` on, and then a correlation for each of ``pairs``, or a
    serial term's rho.
    """

    predictor: Predictor
    term: GroupTerm
    prefix: str
    effects: Integers
    start: int

    @property
    def width(self) -> int:
        return len(self.term.effects)

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The (later, earlier) effects of each correlation."""
        count = self.width if self.term.correlated else 0
        return [(i, j) for j in range(count) for i in range(j + 1, count)]

    @property
    def positions(self) -> slice:
        return slice(
            self.start, self.start + self.width + len(self.pairs) + bool(self.term.timeline)
        )

    @property
    def names(self) -> list[str]:
        effects, group = self.term.effects, self.term.name
        if self.term.timeline:
            return [f"{self.prefix}sd({group})", f"{self.prefix}rho({group})"]
        sds = [f"{self.prefix}sd({effect}|{group})" for effect in effects]
        return sds + [f"{self.prefix}cor({effects[j]},{effects[i]}|{group})" for i, j in self.pairs]

    def root(self, scales: Floats) -> Floats:
        """Matrices (S, d, d) whose products with their transposes are these covariances."""
        lower = np.zeros((self.width, self.width, scales.shape[1]))
        left = np.ones(lower.shape[1:])
        for (i, j), values in zip(self.pairs, scales[self.width :], strict=False):
            # Cholesky's steps, where an effect that earlier ones determine adds nothing.
            rest = np.nan_to_num(values) - (lower[i, :j] * lower[j, :j]).sum(axis=0)
            reach = np.sqrt(left[i])
            lower[i, j] = (rest / np.sqrt(np.fmax(left[j], _LEAST_SHARE))).clip(-reach, reach)
            left[i] = np.fmax(left[i] - lower[i, j] ** 2, 0.0)
        lower[range(self.width), range(self.width)] = np.sqrt(left)
        return np.moveaxis(lower * scales[: self.width, None], 2, 0)

    def sample(self, scales: Floats, rng: np.random.Generator) -> Floats:
        """Effects (groups, effects, S) from the prior, for columns of its scales."""
        white = rng.standard_normal((scales.shape[1], self.width, len(self.effects)))
        if self.term.timeline:
            for k, phi in enumerate(
                serial.correlations(scales[1], self.term.timeline.gaps[1:-1, None]), 1
            ):
                white[:, 0, k] = phi * white[:, 0, k - 1] + np.sqrt(1 - phi**2) * white[:, 0, k]
        return np.transpose(self.root(scales) @ white)

    def scales(self, roots: Floats, mapping: Floats) -> Floats:
        """The inverse of ``root``, for a linear ``mapping`` of the effects.

        A correlation with an effect that does not vary is NaN.
        """
        rows = np.tensordot(mapping, np.moveaxis(roots, 0, 2), 1)
        sizes = abs(rows).max(axis=1)  # Squares would overflow in extreme units.
        with np.errstate(invalid="ignore"):
            units = rows / sizes[:, None]
        lengths = np.sqrt(np.square(units).sum(axis=1))
        sds, units = np.where(sizes == 0, 0.0, sizes * lengths), units / lengths[:, None]
        correlations = [(units[i] * units[j]).sum(axis=0).clip(-1, 1) for i, j in self.pairs]
        return np.array([*sds, *correlations])

    def printed(self, centred: Floats) -> Floats:
        """Turn the sds and correlations of the centred effects into those of the printed ones."""
        if np.array_equal(self.term.to_printed, np.eye(self.width)):
            return centred
        return self.scales(self.root(centred), self.term.to_printed)
