"""The Euclidean metric of HMC, held as a square root of the inverse mass matrix."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from credo.numerics.arrays import Floats
from credo.numerics.linalg.curvature import Factor

_MOST_DENSE = 256
_LEAD = 48


@dataclass(frozen=True)
class Metric:
    """The point for white coordinates z is ``centre + base.unwhiten(A z)``.

    A is the matrix ``lead`` on the first coordinates and the diagonal ``scales`` on the rest.
    In few dimensions ``lead`` is all there is.
    """

    centre: Floats
    lead: Floats
    scales: Floats
    base: Factor | None = None
    stretches: bool = True
    """Whether A is other than the identity."""

    @classmethod
    def of_gaussian(cls, centre: Floats, factor: Factor) -> "Metric":
        size = len(centre)
        if size <= _MOST_DENSE:
            return cls(centre[:, None], factor.unwhiten(np.eye(size)), np.empty((0, 1)))
        return cls(centre[:, None], np.eye(_LEAD), np.ones((size - _LEAD, 1)), factor, False)

    @cached_property
    def _moved(self) -> slice:
        """The coordinates up to the last whose centre is not 0, which for groups are few."""
        return slice(np.flatnonzero(self.centre).max(initial=0) + 1)

    def _stretch(self, lead: Floats, columns: Floats) -> Floats:
        if not len(self.scales):
            return np.asarray(lead.dot(columns))
        if not self.stretches:
            return columns
        out = np.empty(columns.shape)
        np.matmul(lead, columns[: len(lead)], out=out[: len(lead)])
        np.multiply(self.scales, columns[len(lead) :], out=out[len(lead) :])
        return out

    def points(self, white: Floats) -> Floats:
        stretched = self._stretch(self.lead, white)
        points = self.base.unwhiten(stretched) if self.base else stretched
        points[self._moved] += self.centre[self._moved]
        return points

    def whiten_gradient(self, gradient: Floats) -> Floats:
        """A gradient, in white coordinates."""
        return self._stretch(
            self.lead.T, self.base.whiten_gradient(gradient) if self.base else gradient
        )

    def refitted(self, seen: "WindowMoments", white: Floats) -> tuple["Metric", Floats]:
        """The metric that suits what the chains have ``seen``, and ``white`` in its terms.

        It gives the draws and their gradients the same covariance. For a Gaussian that is exact
        from few draws, and otherwise it balances the widest and the stiffest parts.
        """
        size = len(self.lead)
        (mean, draws, draw_variances), (_, gradients, gradient_variances) = seen.moments()
        root = _power(gradients, 0.5)
        inverse_root = np.linalg.inv(root)
        change = _power(inverse_root @ _power(root @ draws @ root, 0.5) @ inverse_root, 0.5)
        scales = (draw_variances / gradient_variances)[:, None] ** 0.25
        moved = white - mean
        moved = np.concatenate([np.linalg.solve(change, moved[:size]), moved[size:] / scales])
        return Metric(self.points(mean), self.lead @ change, self.scales * scales, self.base), moved


def _power(matrix: Floats, power: float) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    result: Floats = (vectors * np.maximum(values, 1e-14 * values[-1]) ** power) @ vectors.T
    return result


class WindowMoments:
    """Running moments of white draws and of their gradients."""

    def __init__(self, metric: Metric) -> None:
        lead, size = len(metric.lead), len(metric.centre)
        self._count = 0
        self._sums = np.zeros((2, size))
        self._products = np.zeros((2, lead, lead))
        self._squares = np.zeros((2, size - lead))

    def add(self, white: Floats, gradient: Floats) -> None:
        lead = self._products.shape[1]
        self._count += white.shape[1]
        for which, columns in enumerate((white, gradient)):
            self._sums[which] += columns.sum(axis=1)
            self._products[which] += columns[:lead] @ columns[:lead].T
            if len(columns) > lead:
                self._squares[which] += np.einsum("ij,ij->i", columns[lead:], columns[lead:])

    def moments(self) -> list[tuple[Floats, Floats, Floats]]:
        """For draws and for gradients: the mean, the lead's covariance, the other variances."""
        lead = self._products.shape[1]
        ridge = (lead + 5) / self._count / 4  # Leans towards the present metric.
        return [
            (
                mean[:, None],
                products / self._count - np.outer(mean[:lead], mean[:lead]) + ridge * np.eye(lead),
                squares / self._count - mean[lead:] ** 2 + ridge,
            )
            for mean, products, squares in zip(
                self._sums / self._count, self._products, self._squares, strict=True
            )
        ]
