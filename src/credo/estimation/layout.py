"""How a flat list of named values makes a distribution."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np

from credo.distributions.core.base import Distribution
from credo.distributions.multivariate.multivariate_normal import MultivariateNormal
from credo.errors import ParameterError, quoted, suggestion
from credo.numerics.arrays import Floats
from credo.numerics.primitives import Value


def entry_names(vector: str, labels: Sequence[object] | None, size: int) -> tuple[str, ...]:
    return tuple(f"{vector}[{label}]" for label in (labels or range(size)))


def require_known(owner: str, given: Iterable[str], names: Sequence[str]) -> None:
    for name in {*given} - {*names}:
        raise ParameterError(
            f"{owner} has no parameter {quoted([name])}. {suggestion(name, names)}"
        )


@dataclass(frozen=True)
class Layout:
    """Each value is the argument of its name, or they are together the argument ``vector``."""

    family: Callable[..., Distribution]
    names: tuple[str, ...]
    known: Mapping[str, Any] = field(default_factory=dict)
    vector: str = ""

    @property
    def title(self) -> str:
        return str(getattr(self.family, "__name__", "").replace("<lambda>", "") or "the function")

    @property
    def are_ends(self) -> bool:
        """Whether the values are the ends of the support."""
        return getattr(self.family, "_ends_are_parameters", False)

    @property
    def are_shares(self) -> bool:
        return getattr(self.family, "_parameter_kind", None) == "shares"

    def member(self, values: Value) -> Any:
        """The distribution at ``values``, whose first axis runs over the names."""
        given = {self.vector: values} if self.vector else dict(zip(self.names, values, strict=True))
        return self.family(**self.known, **given)

    def values(self, member: object) -> Floats:
        """The inverse of ``member``. A member of another family is the limit at infinity."""
        if not isinstance(member, Distribution) or type(member) is not self.family:
            return np.full(len(self.names), math.inf)
        if self.vector:
            return np.array(getattr(member, self.vector))
        held = member._arguments()
        return np.array([held[n] if n in held else getattr(member, n) for n in self.names])


class JointLayout(Layout):
    """A multivariate normal's means, then its sds, then the correlation of each pair."""

    @classmethod
    def of(cls, labels: Sequence[str] | None, size: int) -> "JointLayout":

        pairs = [f"cor[{a},{b}]" for a, b in combinations(labels or range(size), 2)]
        names = (*entry_names("mean", labels, size), *entry_names("sd", labels, size), *pairs)
        return cls(MultivariateNormal, names, {"names": list(labels)} if labels else {}, "mean")

    def unpack(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        """The means, sds and correlation matrix at each column, with the columns' axis first."""
        size = (math.isqrt(9 + 8 * len(values)) - 3) // 2
        correlations = np.ones((values.shape[1], size, size))
        rows, columns = np.triu_indices(size, 1)
        correlations[:, rows, columns] = correlations[:, columns, rows] = values[2 * size :].T
        return values[:size].T, values[size : 2 * size].T, correlations

    def member(self, values: Value) -> Distribution:
        mean, sd, correlations = (part[0] for part in self.unpack(np.array(values)[:, None]))
        return self.family(mean, correlations * np.outer(sd, sd), **self.known)

    def values(self, member: object) -> Floats:
        assert isinstance(member, MultivariateNormal)
        pairs = member.correlation[np.triu_indices(len(member.mean), 1)]
        return np.concatenate([member.mean, member.sd, pairs])
