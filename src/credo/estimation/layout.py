"""How a flat list of named values makes a distribution."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any

import numpy as np

from credo.errors import ParameterError, quoted, suggestion
from credo.numerics.arrays import Floats


def entry_names(vector: str, labels: Any, size: int) -> tuple[str, ...]:
    return tuple(f"{vector}[{label}]" for label in (labels or range(size)))


def require_known(owner: str, given: Iterable[str], names: Sequence[str]) -> None:
    for name in {*given} - {*names}:
        raise ParameterError(
            f"{owner} has no parameter {quoted([name])}. {suggestion(name, names)}"
        )


@dataclass(frozen=True)
class Layout:
    """Each value is the argument of its name, or they are together the argument ``vector``."""

    family: Any
    names: tuple[str, ...]
    known: Mapping[str, Any] = field(default_factory=dict)
    vector: str = ""

    @property
    def title(self) -> str:
        return str(getattr(self.family, "__name__", "").replace("<lambda>", "") or "the function")

    def member(self, values: Any) -> Any:
        """The distribution at ``values``, whose first axis runs over the names."""
        given = {self.vector: values} if self.vector else dict(zip(self.names, values, strict=True))
        return self.family(**self.known, **given)

    def values(self, member: Any) -> Floats:
        """The inverse of ``member``. A member of another family is the limit at infinity."""
        if type(member) is not self.family:
            return np.full(len(self.names), math.inf)
        if self.vector:
            return np.array(getattr(member, self.vector))
        held = member._arguments()
        return np.array([held[n] if n in held else getattr(member, n) for n in self.names])


class JointLayout(Layout):
    """A multivariate normal's means, then its sds, then the correlation of each pair."""

    @classmethod
    def of(cls, labels: Any, size: int) -> "JointLayout":
        from credo.distributions.multivariate.multivariate_normal import MultivariateNormal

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

    def member(self, values: Any) -> Any:
        mean, sd, correlations = (part[0] for part in self.unpack(np.array(values)[:, None]))
        return self.family(mean, correlations * np.outer(sd, sd), **self.known)

    def values(self, member: Any) -> Floats:
        correlations = member.cov / np.outer(member.sd, member.sd)
        pairs = correlations[np.triu_indices(len(correlations), 1)]
        return np.concatenate([member.mean, member.sd, pairs])


class FunctionLayout(Layout):
    """The ``family`` is a function of the user's own, and ``known`` holds its other arguments."""

    def given(self, known: Mapping[str, Any]) -> "FunctionLayout":
        """The same with other data, as copies that later changes to the user's do not reach."""
        arrays = {key: np.array(value) for key, value in known.items() if np.ndim(value)}
        return replace(self, known={**self.known, **known, **arrays})
