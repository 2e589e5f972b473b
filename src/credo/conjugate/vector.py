"""What the pairs for a MultivariateNormal share."""

import math
from typing import Any, Self

import numpy as np

from credo.conjugate.pair import NUMBERS, Pair
from credo.distributions.core.array_domains import MATRIX, Names, checked_names, sized
from credo.distributions.core.domains import REAL
from credo.distributions.multivariate.multivariate_normal import MultivariateNormal
from credo.errors import ParameterError, quoted
from credo.numerics.arrays import Floats, whole_number
from credo.numerics.elementwise import evaluate
from credo.numerics.linalg.cholesky import transposed
from credo.numerics.linalg.positive_definite import Dense, PositiveDefinite
from credo.numerics.primitives import Value
from credo.numerics.special.gamma import LOG_ROOT_TWO_PI, log_rising
from credo.statistics.batch import Batch
from credo.statistics.vector_moments import VectorMoments, stacked


class Vectors(Pair):
    """A pair whose rows are vectors. The first rows settle a ``size`` or ``names`` left open."""

    width: int

    def _settle(self, *sources: Any) -> None:
        """Take the width and the names from the distributions that have them, which must agree."""
        present = [source for source in sources if source is not None]
        widths, names = {s.event_shape[0] for s in present}, {s.names for s in present} - {None}
        if (own := self.known.get("names")) is not None:
            own = [own] if isinstance(own, str) else list(own)
            self.known["names"] = list(checked_names("Belief", own, len(own)) or ())
            widths.add(len(own))
            names.add(tuple(self.known["names"]))
        if "size" in self.known:
            widths.add(whole_number("size", self.known["size"]))
        if len(widths) > 1 or len(names) > 1:
            found = sorted(widths) if len(widths) > 1 else " against ".join(map(quoted, names))
            raise ParameterError(
                f"The prior and what is known must have the same coordinates, not {found}."
            )
        self.width, self.names = next(iter(widths), 0), next(iter(names), None)

    def settled(self, width: int, names: Names) -> Self:
        if self.names or (self.width and not names):
            return self
        found = {"names": names} if names else {"size": width}
        return type(self)(self.form, self.prior, self.known | found)

    def _coordinates(self) -> Any:
        return self.names or range(self.width)


class VectorPair(Vectors):
    """A pair that learns from the rows' weight, mean and scatter."""

    family = "MultivariateNormal"

    def _known_normal(self) -> MultivariateNormal:
        """A normal with the known parameters, which it checks. A lone number fits any size."""
        given = {name: self.known[name] for name in self.known.keys() - {"names", "size"}}
        names = self.known.get("names") or (self.prior and self.prior.names)
        size = (
            self.prior.event_shape[0] if self.prior else len(names or ()) or self.known.get("size")
        )
        ((name, value),) = given.items()
        if size and type(value) in NUMBERS:
            given[name] = np.full(size, value)
        rest = {"cov": 1.0} if name == "mean" else {"mean": 0.0}
        normal = MultivariateNormal(**given | rest, names=names)
        if normal.batch_shape:
            raise ParameterError(f"The known {name} must be one, not a batch of them.")
        self.known[name] = np.array(getattr(normal, name))
        if normal.names:
            self.known["names"] = normal.names
        self._settle(normal, self.prior)
        return normal

    @property
    def empty(self) -> VectorMoments:
        return VectorMoments.empty(self.width)

    def one(self, x: Any, given: dict[str, Any]) -> Any:
        return None if given else plain_vector(x, self.width)

    def alone(self, row: Any) -> VectorMoments:
        return VectorMoments.of_row(row)

    def summarise(self, batch: Batch) -> VectorMoments:
        return scatter_of(batch, [batch.x])

    def _covariance(self, spread: Any) -> PositiveDefinite:
        """The covariance at a value of the unknown covariance or precision."""
        matrix = sized(MATRIX.check(self.family, self.unknowns[-1], spread), self.width)
        if matrix.size != self.width:
            raise ParameterError(f"The {self.unknowns[-1]} must have {self.width} rows.")
        return matrix.inverse if self.by_precision else matrix

    def _log_normal(
        self, statistic: VectorMoments, mean: Any, covariance: PositiveDefinite
    ) -> Value:
        """The log likelihood."""
        mean = MultivariateNormal(mean, covariance, names=self.names).mean
        rows = covariance.whiten_columns(transposed(statistic.about(mean, statistic.weight)))
        height = 0.5 * covariance.log_det + self.width * LOG_ROOT_TWO_PI
        return -0.5 * np.square(rows).sum(axis=(-2, -1)) - statistic.weight * height

    def _means(self, distribution: Any) -> dict[str, Any]:
        return {f"mean[{c}]": distribution.marginal(j) for j, c in enumerate(self._coordinates())}

    def _diagonal(self, distribution: Any) -> dict[str, Any]:
        name = "precision" if self.by_precision else "variance"
        return {f"{name}[{c}]": distribution.marginal(j) for j, c in enumerate(self._coordinates())}


class RandomSpread(VectorPair):
    """A pair whose prior makes the covariance an InverseWishart(``df``, ``scale``)."""

    df: float
    scale: PositiveDefinite | None

    def _hold_spread(self, spread: Any, jeffreys_df: float) -> None:
        self.df = jeffreys_df if spread is None else spread.df
        self.scale = spread and self._spelled(spread._matrix)

    def _spelled(self, scale: PositiveDefinite) -> PositiveDefinite:
        """Swap between the scales of an inverse Wishart and of the same Wishart."""
        return scale.inverse if self.by_precision else scale

    def _grown(self, rows: Floats) -> PositiveDefinite:
        """The prior's scale plus the products of ``rows``."""
        rows = rows if self.scale is None else stacked(rows, transposed(self.scale.lower))
        return Dense.from_root(transposed(rows))

    def _log_spread_evidence(self, weight: Value, rows: Floats) -> Value:
        assert self.scale is not None
        shapes, grown = 0.5 * (self.df - np.arange(self.width)), self._grown(rows).log_det
        rising = evaluate(log_rising, shapes, 0.5 * np.asarray(weight)[..., None]).sum(axis=-1)
        volume = self.df * (self.scale.log_det - grown) - weight * grown
        return rising + 0.5 * (volume - weight * self.width * math.log(math.pi))


def plain_vector(x: Any, width: int) -> tuple[Any, ...] | None:
    """The cells of a list or array of ``width`` finite numbers. Anything else gives None."""
    cells = x.tolist() if type(x) is np.ndarray and x.ndim == 1 else x
    if type(cells) is not list or len(cells) != width or not NUMBERS.issuperset(map(type, cells)):
        return None
    return tuple(cells) if cells and all(map(math.isfinite, cells)) else None


def scatter_of(batch: Batch, parts: list[Floats]) -> VectorMoments:
    """The summary of a batch whose rows are those of ``parts``, side by side."""
    if batch.groups is None:
        scatter = VectorMoments.of(parts, batch.weights)
        if np.isfinite(scatter.root).all():
            return scatter
    batch.require_within(REAL, "Each value")
    if batch.given is not None:
        batch.require_within(REAL, "Each predictor", given=True)
    if batch.groups is None:
        return scatter
    x = parts[0] if len(parts) == 1 else np.hstack(parts)
    return VectorMoments.of_groups(x, batch.groups, batch.count, batch.weights)
