"""The log density of independent priors, each on an affine map of the parameters."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from credo.distributions.continuous.exponential import Exponential
from credo.distributions.continuous.gamma import Gamma
from credo.distributions.continuous.log_normal import LogNormal
from credo.distributions.continuous.normal import Normal
from credo.distributions.core.univariate import Univariate
from credo.numerics.arrays import Floats
from credo.numerics.linalg.matrices import Affine, scale_rows
from credo.numerics.special.gamma import LOG_ROOT_TWO_PI


class PriorTerm(NamedTuple):
    """A distribution for each row of ``argument``. It may be a batch, with a member for each."""

    distribution: Univariate
    argument: Affine


class LogPrior:
    """A function of the terms' ``arguments``, stacked as (rows, S).

    Normals come first, as z-scores, and are one sum of squares which lacks ``log_constant``.
    """

    def __init__(self, terms: Sequence[PriorTerm]) -> None:
        self.arguments: list[Affine] = []
        self._others: list[tuple[slice, Univariate, Callable[[Floats], Floats]]] = []
        self._normals, self.log_constant, start = 0, 0.0, 0
        for prior, argument in sorted(terms, key=lambda term: type(term[0]) is not Normal):
            stop = start + len(argument.shift)
            if type(prior) is Normal:
                inverse = np.ones(stop - start) / prior.sd
                scores = scale_rows(argument.matrix, inverse)
                argument = Affine(scores, (argument.shift - prior.mean) * inverse)
                self._normals = stop
                self.log_constant += float((np.log(inverse) - LOG_ROOT_TWO_PI).sum())
            else:
                self._others.append((slice(start, stop), prior, _log_density(prior)))
            self.arguments.append(argument)
            start = stop

    def __call__(self, arguments: Floats) -> Floats:
        scores = arguments[: self._normals]
        value: Floats = np.add.reduce(scores * scores) * -0.5
        for rows, _, log_density in self._others:
            value += np.add.reduce(log_density(arguments[rows].T), axis=1)
        return value

    def differentiate(self, arguments: Floats, precisions: Floats | None = None) -> None:
        """Overwrite ``arguments`` with the gradient, and ``precisions`` with minus its own."""
        arguments[: self._normals] *= -1.0
        if precisions is not None:
            precisions[: self._normals] = 1.0
        for rows, prior, _ in self._others:
            arguments[rows].T[:], second = prior._derivatives(arguments[rows].T)
            if precisions is not None:
                precisions[rows].T[:] = -second


def _log_density(prior: Univariate) -> Callable[[Floats], Floats]:
    """``logpdf``, for an argument that only rounding can take outside the support."""
    if isinstance(prior, Exponential):
        return partial(_exponential, prior.rate, np.log(prior.rate))
    if isinstance(prior, Gamma) and np.all(prior.shape != 1):  # Its constant is costly.
        return partial(_gamma, prior.shape - 1, prior.rate, prior.mean, prior.logpdf(prior.mean))
    if isinstance(prior, LogNormal):
        peak = prior.log_mean - prior.log_sd**2
        height = -(prior.log_mean + peak) / 2 - np.log(prior.log_sd) - LOG_ROOT_TWO_PI
        return lambda x: height - 0.5 * np.square((np.log(x) - peak) / prior.log_sd)
    low, high = prior.support
    if not np.isfinite(np.append(low, high)).any():
        return prior._logpdf
    return lambda x: np.asarray(prior._logpdf(np.minimum(np.maximum(x, low), high)))


def _exponential(rate: Floats, log_rate: Floats, x: Floats) -> Floats:
    return log_rate - rate * x


def _gamma(power: Floats, rate: Floats, mean: Floats, at_mean: Floats, x: Floats) -> Floats:
    return power * np.log(x / mean) - rate * (x - mean) + at_mean
