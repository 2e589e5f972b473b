"""What the normal-gamma and the normal-inverse-gamma share: a spread that is one number."""

import math
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np

from credo.distributions.continuous.gamma import Gamma
from credo.distributions.continuous.inverse_gamma import InverseGamma
from credo.distributions.core.array_domains import MATRIX, in_order, sized, split_names
from credo.distributions.core.base import Shape, derived
from credo.distributions.core.domains import POSITIVE, REAL
from credo.distributions.core.univariate import Univariate
from credo.distributions.core.variates import Variates
from credo.distributions.multivariate.elliptical import centred
from credo.distributions.multivariate.multivariate_normal import MultivariateNormal
from credo.distributions.multivariate.normal_and_spread import NormalAndSpread, Pair
from credo.errors import DataError, ParameterError
from credo.numerics.arrays import Floats, as_numbers
from credo.numerics.elementwise import evaluate
from credo.numerics.linalg.positive_definite import DiagonalMatrix, PositiveDefinite
from credo.numerics.primitives import Value
from credo.numerics.special.gamma import LOG_ROOT_TWO_PI, digamma_remainder
from credo.statistics.batch import Batch
from credo.statistics.dataset import Observations, Vectors


class NormalAndNumber(NormalAndSpread):
    """A precision τ from Gamma(shape, rate), and a mean from Normal(loc, precision τ · kappa).

    The mean is a vector, as in a regression, where ``kappa`` is a matrix to go with ``loc``, or
    ``loc`` is a vector and the other parameters are numbers. Other arrays make a batch.
    """

    _family: ClassVar[type[Gamma | InverseGamma]]
    _rate_name: ClassVar[str]
    shape: Value
    _rate: Value

    def _hold(
        self, loc: object, kappa: object, shape: object, rate: object, names: Sequence[str] | None
    ) -> None:
        owner, rate_name = type(self).__name__, self._rate_name
        loc, names = split_names(loc, names)
        loc, shape = REAL.check(owner, "loc", loc), POSITIVE.check(owner, "shape", shape)
        rate = POSITIVE.check(owner, rate_name, rate)
        batches = {"loc": np.shape(loc), "shape": np.shape(shape), rate_name: np.shape(rate)}
        held = isinstance(kappa, PositiveDefinite | dict)
        axes = None if held else as_numbers(f"{owner}'s kappa", kappa).shape
        if axes is None or (len(axes) == len(batches["loc"]) + 1 > 1 and axes[-1] == axes[-2]):
            loc, matrix = centred(
                owner, "loc", loc, MATRIX.check(owner, "kappa", in_order(kappa, names))
            )
            self._set(kappa=matrix.matrix, _matrices={"kappa": matrix}, _unit=matrix.inverse)
            event, batches["loc"], batches["kappa"] = loc.shape[-1:], loc.shape[:-1], matrix.batch
        else:
            self._set(kappa=POSITIVE.check(owner, "kappa", kappa))
            vector = len(batches["loc"]) == 1 and not (
                axes or batches["shape"] or batches[rate_name]
            )
            if vector and not len(loc):
                raise ParameterError(f"{owner}'s loc is empty.")
            event, batches["kappa"] = batches.pop("loc") if vector else (), axes
        self._keep(event, batches, names, loc=loc, shape=shape, _rate=rate, **{rate_name: rate})

    @derived
    def _centre(self) -> Floats:
        return np.asarray(self.loc if self.event_shape else np.asarray(self.loc)[..., None])

    @derived
    def _unit(self) -> PositiveDefinite:
        """The covariance of the mean at a precision of 1, which is the inverse of ``kappa``."""
        return sized(DiagonalMatrix(np.asarray(1 / self.kappa)[..., None]), self._centre.shape[-1])

    @derived
    def _spread(self) -> Univariate:
        whole = np.broadcast_to(self.shape, self.batch_shape)
        return self._family(whole, **{self._rate_name: self._rate})

    def _arguments(self) -> dict[str, Value]:
        return super()._arguments() | {"kappa": self.kappa}

    def _covariance(self, spread: object) -> PositiveDefinite:
        unit: PositiveDefinite = self._unit
        return unit.scaled(POSITIVE.check("given", self._spread_name, spread) ** -self._power)

    def _typical(self) -> tuple[Value, Value]:
        return (self.shape / self._rate) ** self._power, 2 * self.shape

    def _log_normal(self, gaps: Floats, spread: Floats) -> Value:
        size, precision = self._unit.size, spread**self._power
        height = size * (0.5 * np.log(precision) - LOG_ROOT_TWO_PI) - 0.5 * self._unit.log_det
        return height - 0.5 * precision * self._unit.distances(gaps, np.zeros(size))

    def _updated(self, gaps: Floats) -> Univariate:
        rate = self._rate + 0.5 * self._unit.distances(gaps, np.zeros(self._unit.size))
        return self._family(self.shape + 0.5 * self._unit.size, **{self._rate_name: rate})

    def _log_det_shortfall(self) -> Value:
        return self._unit.size * evaluate(digamma_remainder, self.shape)

    def _build(self, variates: Variates, shape: Shape) -> Pair:
        log_precision = variates.log_gamma(self.shape, shape) - np.log(self._rate)
        gaps = self._unit.unwhiten(variates.normal((*shape, self._unit.size)))
        mean = self._centre + gaps * np.exp(-0.5 * log_precision)[..., None]
        return Pair(mean if self.event_shape else mean[..., 0], np.exp(self._power * log_precision))

    @classmethod
    def _fit(cls, data: Vectors, **fixed: Value) -> Self:
        """The last column is the spread. The means are a normal sample, weighted by precision."""
        if (size := data.size - 1) < 1:
            raise DataError(f"{cls.__name__} is fitted to a pair (means, spreads), or their table.")
        data.require(REAL, cls.__name__)
        spreads = Observations(data.chunks.map(_last_column), cls._spread_name)
        own = {name: fixed[name] for name in fixed.keys() & cls._family.parameters}
        spread = cls._family._fit_observations(spreads, **cls._family._checked(own))

        def weighted(block: Batch) -> Batch:
            weights = block.counts * block.x[:, -1] ** cls._power
            return block._replace(x=block.x[:, :-1], weights=weights)

        names = data.names[:-1] if data.names and size > 1 else None
        means = Vectors(data.chunks.map(weighted), size, names)
        normal = MultivariateNormal._fit(means, mean=fixed.get("loc"), precision=fixed.get("kappa"))
        kappa = fixed.get("kappa")
        if kappa is None:
            mean_precision = spreads.transformed(lambda x: x**cls._power).moments.mean
            kappa = normal._matrix.scaled(mean_precision).inverse
            kappa = kappa if size > 1 else math.exp(kappa.log_det)
        loc = normal.mean if size > 1 else normal.mean[0]
        return cls._restore({"loc": loc, "kappa": kappa, "names": names} | spread._arguments())


def _last_column(block: Batch) -> Batch:
    return block._replace(x=np.ascontiguousarray(block.x[:, -1]))
