"""What the pairs for a MultivariateNormal share."""

from typing import Self

import numpy as np

from credo.conjugate.pair import OUTCOME, ConjugatePair, OutcomeMoments
from credo.distributions.core.array_domains import Names, checked_names
from credo.distributions.core.domains import REAL
from credo.distributions.core.joint import Joint
from credo.distributions.core.univariate import Univariate
from credo.distributions.multivariate.multivariate_normal import MultivariateNormal
from credo.errors import ParameterError, quoted
from credo.numerics.arrays import Floats, whole_number
from credo.numerics.keywords import ordered
from credo.numerics.linalg.cholesky import transposed
from credo.numerics.linalg.positive_definite import PositiveDefinite
from credo.numerics.primitives import Value
from credo.numerics.special.gamma import LOG_ROOT_TWO_PI
from credo.statistics.batch import Batch
from credo.statistics.vector_moments import VectorMoments


class SizedPair(ConjugatePair[VectorMoments]):
    """A pair whose rows are vectors. The first rows settle a ``size`` or ``names`` left open."""

    width: int

    def _settle(self, *sources: Joint | None) -> None:
        """Take the width and the names from the distributions that have them, which must agree."""
        present = [source for source in sources if source is not None]
        widths = {source.event_shape[0] for source in present}
        names = {source.names for source in present if source.names}
        if (own := self.known.get("names")) is not None:
            own = [own] if isinstance(own, str) else list(ordered("names", own))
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
        self.empty = VectorMoments.empty(self.width)

    def settled(self, width: int, names: Names) -> Self:
        if self.names or (self.width and not names):
            return self
        found = {"names": names} if names else {"size": width}
        return type(self)(self.form, self.prior, self.known | found)


class VectorPair(SizedPair):
    """A pair that learns from the rows' weight, mean and scatter."""

    family = "MultivariateNormal"

    def _known_normal(self) -> MultivariateNormal:
        """A normal with the known parameters, which it checks. A lone number fits any size."""
        given = {name: self.known[name] for name in self.known.keys() - {"names", "size"}}
        names = self.known.get("names") or (self.prior and self.prior.names)
        ((name, value),) = given.items()
        labels = list(value.axes[0]) if hasattr(value, "axes") else []  # Those of a pandas matrix.
        names = names or [label for label in labels if isinstance(label, str)] or None
        size = (
            self.prior.event_shape[0] if self.prior else len(names or ()) or self.known.get("size")
        )
        if size and np.isscalar(value):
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

    def summarise(self, batch: Batch) -> VectorMoments:
        return scatter_of(batch, [batch.x])

    def outcome_moments(self, statistic: VectorMoments) -> OutcomeMoments:
        names = [f"x[{name}]" for name in self.names or range(self.width)]
        each = {name: column_moments(statistic, [j]) for j, name in enumerate(names)}
        return each | {OUTCOME: column_moments(statistic, [*range(self.width)])}

    def _log_normal(
        self, statistic: VectorMoments, mean: object, covariance: PositiveDefinite
    ) -> Value:
        """The log likelihood."""
        mean = MultivariateNormal(mean, covariance, names=self.names).mean
        rows = covariance.whiten_columns(transposed(statistic.about(mean, statistic.weight)))
        height = 0.5 * covariance.log_det + self.width * LOG_ROOT_TWO_PI
        return -0.5 * np.square(rows).sum(axis=(-2, -1)) - statistic.weight * height

    def _each(self, name: str, vector: Value) -> dict[str, Univariate]:
        """The marginal of each coordinate, by name."""
        labels = enumerate(self.names or range(self.width))
        return {f"{name}[{label}]": vector.marginal(j) for j, label in labels}


def column_moments(statistic: VectorMoments, columns: list[int]) -> tuple[Value, Value]:
    """The mean and variance of the sum of some columns."""
    squares = np.square(statistic.root[..., columns].sum(axis=-1)).sum(axis=-1)
    return statistic.mean[..., columns].sum(axis=-1), squares / statistic.weight


def scatter_of(batch: Batch, parts: list[Floats]) -> VectorMoments:
    """The summary of a batch whose rows are those of ``parts``, side by side."""
    if batch.groups is None:
        scatter = VectorMoments.of(parts, batch.weights)
        if scatter.finite:
            return scatter
    batch.require_within(REAL, "Each value")
    if batch.given is not None:
        batch.require_within(REAL, "Each predictor", given=True)
    if batch.groups is None:
        return scatter
    x = parts[0] if len(parts) == 1 else np.hstack(parts)
    return VectorMoments.of_groups(x, batch.groups, batch.count, batch.weights)
