"""A stationary first-order autoregression of effects, whose precision Q is tridiagonal.

Its whitening is that of ``whitening``, with Q in the place of I and a bidiagonal R.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from credo.numerics.arrays import Floats, Integers
from credo.numerics.compiling import loop
from credo.numerics.linalg.curvature import Curvature

SerialPull: TypeAlias = Callable[[Floats], tuple[Floats, Floats, Floats]]


def correlations(rho: Floats | float, steps: Floats) -> Floats:
    """rho to the power of ``steps``, which is 0 for infinitely many."""
    odd = np.isfinite(steps) & (np.nan_to_num(steps).round() % 2 == 1)
    return np.where(np.isfinite(steps), np.abs(rho) ** steps, 0.0) * np.where(
        odd & (rho < 0), -1, 1
    )


def _slopes(rho: Floats | float, steps: Floats) -> Floats:
    return np.where(np.isfinite(steps), steps, 0.0) * correlations(rho, steps - 1)


def bridged(effects: Floats, rho: Floats, gaps: Floats) -> tuple[Floats, Floats]:
    """The mean (rows, S) of new effects given their neighbours, and the share of variance left."""
    before, after = correlations(rho, gaps[..., None])
    joint = np.maximum(1 - (before * after) ** 2, 1e-300)
    mean = before * (1 - after**2) * effects[0] + after * (1 - before**2) * effects[1]
    return mean / joint, (1 - before**2) * (1 - after**2) / joint


def chained(white: Floats, rho: Floats, gaps: Floats) -> Floats:
    """Give the rows of ``white``, in place, the correlations that successive new effects have."""
    for k in np.flatnonzero(np.isfinite(gaps[2])).tolist():
        (first, second), (third, fourth) = 1 - correlations(rho, gaps[:2, k - 1 : k + 1, None]) ** 2
        link = correlations(rho, gaps[2, k]) * np.sqrt(first * fourth / (second * third))
        white[k] = link * white[k - 1] + np.sqrt((1 - link**2).clip(0)) * white[k]
    return white


class Autoregression(NamedTuple):
    """Effects of variance 1, with these ``gaps`` before each and after the last."""

    rho: float
    gaps: Floats

    def excess(self, like: Curvature) -> tuple[Curvature, float]:
        """Q - I as the tail of a curvature, and half the log determinant of Q."""
        phi = correlations(self.rho, self.gaps)
        odds = phi**2 / (rest := 1 - phi**2)
        blocks, links = (odds[1:] + odds[:-1])[:, None, None], -(phi / rest)[1:-1]
        return Curvature(0 * like.head, 0 * like.cross, blocks, links), -np.log(rest).sum() / 2

    def gradient(self, squares: Floats, products: Floats) -> float:
        """That in rho of the log density, given the means of u² and of successive products."""
        phi = correlations(self.rho, gaps := self.gaps[1:-1])
        rest, both = 1 - phi**2, squares[1:] + squares[:-1]
        in_phi = ((1 + phi**2) * products - phi * both) / rest**2 + phi / rest
        return float(in_phi @ _slopes(self.rho, gaps))


class SerialWhitening(NamedTuple):
    """``which`` gives each gap's place among the ``distinct`` ones."""

    distinct: Floats
    which: Integers
    information: Floats

    def unwhiten(
        self, sd: Floats, rho: Floats, s: Floats, r: Floats, z: Floats, out: Floats
    ) -> tuple[Floats, SerialPull]:
        """Put the effects in ``out``, and give log(prior density × |db/dz|) and the way back.

        That overwrites a gradient in the effects with the one in z, and ``r`` with the one in r.
        It gives those in the sd, rho and log s.
        """
        phi = correlations(rho, steps := self.distinct[:, None])
        given = self.which, phi, 1 / (1 - phi**2), self.information, s * sd**2, s * sd, r
        work, value = np.zeros((4, len(z) + 2, len(s))), np.zeros(len(s))
        _forward(*given, z, work, value)
        np.multiply(sd, work[3, 1:-1], out=out)
        value += np.bincount(self.which) @ np.log(given[2]) / 2 + np.log(work[0, 1:-1]).sum(axis=0)

        def pull(gradient: Floats) -> tuple[Floats, Floats, Floats]:
            in_phi, sums = np.zeros(phi.shape), np.zeros((5, len(s)))
            _backward(*given, sd, work, gradient, in_phi, sums)
            direct, in_mean, in_precision = sums[:3]
            in_rho = np.vecdot(in_phi.T, _slopes(rho, steps).T)
            return direct + (in_mean + 2 * in_precision) / sd, in_rho, in_mean + in_precision

        return value, pull


@loop
def _forward(
    which: Integers,
    phi: Floats,
    k: Floats,
    information: Floats,
    t: Floats,
    c: Floats,
    r: Floats,
    z: Floats,
    work: Floats,
    value: Floats,
) -> None:
    """Q + t D = R Rᵀ has the diagonal 1 / d, and e below it. Then y = R⁻¹ c r and u = R⁻ᵀ (y + z).

    Those four are the ``work``, with a row of zeros at each end. k is 1 / (1 - phi²).
    """
    d, e, y, u = work[0], work[1], work[2], work[3]
    for i in range(1, len(z) + 1):
        a, b = which[i - 1], which[i]
        for j in range(len(t)):
            e[i, j] = -phi[a, j] * k[a, j] * d[i - 1, j]
            d[i, j] = 1 / math.sqrt(
                k[a, j] + k[b, j] - 1 + t[j] * information[i - 1] - e[i, j] ** 2
            )
            y[i, j] = (c[j] * r[i - 1, j] - e[i, j] * y[i - 1, j]) * d[i, j]
    for i in range(len(z), -1, -1):
        b = which[i]
        for j in range(len(t)):
            u[i, j] = (y[i, j] + z[max(i - 1, 0), j] - e[i + 1, j] * u[i + 1, j]) * d[i, j]
            value[j] -= k[b, j] * (u[i + 1, j] - phi[b, j] * u[i, j]) ** 2 / 2


@loop
def _backward(
    which: Integers,
    phi: Floats,
    k: Floats,
    information: Floats,
    t: Floats,
    c: Floats,
    r: Floats,
    sd: Floats,
    work: Floats,
    gradient: Floats,
    in_phi: Floats,
    sums: Floats,
) -> None:
    """The reverse mode of ``_forward``. The first ``sums`` are in the sd, log c and log t."""
    d, e, y, u = work[0], work[1], work[2], work[3]
    for i in range(1, len(r) + 1):
        a, b, last = which[i - 1], which[i], max(i - 2, 0)
        for j in range(len(t)):
            now = k[a, j] * (u[i, j] - phi[a, j] * u[i - 1, j])
            later = k[b, j] * (u[i + 1, j] - phi[b, j] * u[i, j])
            in_phi[a, j] += now * u[i - 1, j] + phi[a, j] * (k[a, j] - now**2)
            sums[0, j] += gradient[i - 1, j] * u[i, j]
            in_u = sd[j] * gradient[i - 1, j] - now + phi[b, j] * later
            gradient[i - 1, j] = (in_u - e[i, j] * gradient[last, j]) * d[i, j]
    solved, carried = sums[3], sums[4]  # R⁻ᵀ of the gradient in z, and the gradient in log e.
    for i in range(len(r), 0, -1):
        a, b, last = which[i - 1], which[i], max(i - 2, 0)
        for j in range(len(t)):
            solved[j] = h = (gradient[i - 1, j] - e[i + 1, j] * solved[j]) * d[i, j]
            in_pivot = gradient[i - 1, j] * u[i, j] + h * y[i, j] + (1 + carried[j]) * d[i, j]
            in_diagonal = -in_pivot * d[i, j] / 2
            in_e = -gradient[last, j] * u[i, j] - h * y[i - 1, j] - 2 * e[i, j] * in_diagonal
            carried[j] = in_e * e[i, j]
            in_link = in_e * d[i - 1, j] * (1 + phi[a, j] ** 2)
            in_phi[a, j] += (2 * phi[a, j] * in_diagonal - in_link) * k[a, j] ** 2
            in_phi[b, j] += 2 * phi[b, j] * in_diagonal * k[b, j] ** 2
            sums[1, j] += h * c[j] * r[i - 1, j]
            sums[2, j] += in_diagonal * t[j] * information[i - 1]
            r[i - 1, j] = h * c[j]
