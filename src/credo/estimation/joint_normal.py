"""The model of a multivariate normal, by its means, sds and correlations."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from credo.distributions.continuous.uniform import Uniform
from credo.distributions.core.domains import POSITIVE, REAL, Interval
from credo.distributions.fitting.vector_rows import Vectors
from credo.distributions.multivariate.multivariate_normal import MultivariateNormal
from credo.errors import DataError, FitError, LimitError, ParameterError, quoted, suggestion
from credo.estimation.layout import JointLayout
from credo.estimation.model import Model, Parameter
from credo.estimation.priors import location_prior, scale_prior
from credo.numerics.arrays import Floats
from credo.numerics.linalg import cholesky
from credo.numerics.special.gamma import LOG_ROOT_TWO_PI

MOST_COLUMNS = 12
_LEAST_EIGENVALUE = 1e-5
_CORRELATION = Interval("strictly between -1 and 1", -1.0, 1.0)
_BELIEF = "credo.Belief(credo.MultivariateNormal) gives the exact conjugate posterior."


class JointNormalModel(Model):
    """The rows' mean and scatter are sufficient."""

    layout: JointLayout
    has_slopes = True

    def __init__(self, family: Any, data: Vectors, note: str, known: Mapping[str, Any]) -> None:
        if data.size > MOST_COLUMNS:
            raise LimitError(
                f"estimate takes at most {MOST_COLUMNS} columns, not {data.size:,}. {_BELIEF}"
            )
        data.require(REAL, "MultivariateNormal", gaps=True)
        self._data, self._known, self._moments = data, known, data.moments()
        if not self._moments.finite:
            raise DataError(
                "estimate needs every cell, and squares that do not overflow. Remove the rows with "
                "missing cells, or use MultivariateNormal.fit, which allows them."
            )
        self.layout = JointLayout.of(data.names, data.size)
        self.weight, self.note, self.cost = self._moments.weight, note, 3e-7 * data.size**2
        self.fixed = self._entries(known)
        try:
            self.fitted = MultivariateNormal._fit(data)._noted(note)
        except FitError as error:
            raise FitError(f"{error} {_BELIEF}") from None
        self._require_distinct()

    def _require_distinct(self) -> None:
        """Refuse correlations so near the edge of the possible that they cannot be explored."""
        correlations = self.layout.unpack(self.layout.values(self.fitted)[:, None])[2][0]
        sizes, directions = np.linalg.eigh(correlations)
        # With three columns the edge is curved, and only many rows make it straight enough.
        if sizes[0] < max(_LEAST_EIGENVALUE, 0.02 * (len(sizes) > 2) / math.sqrt(self.weight)):
            column = self._data.label(int(abs(directions[:, 0]).argmax()))
            raise FitError(f"The other columns nearly determine {column}. Leave it out. {_BELIEF}")

    def _entries(self, known: Mapping[str, Any]) -> dict[str, float]:
        """Each entry that is fixed, alone, with the rest of its kind, or through ``cov``."""
        names, size = self.layout.names, self._data.size
        keys = ["mean", "sd", "cor", "cov", "precision"]
        for name in known.keys() - {*keys, *names}:
            hint = suggestion(name, [*keys, *names])
            raise ParameterError(f"MultivariateNormal has no parameter {quoted([name])}. {hint}")
        mean, cov = MultivariateNormal._fixed_parts(self._data, dict(known))
        entries = {} if mean is None else dict(zip(names, mean.tolist(), strict=False))
        if cov is not None:
            values = self.layout.values(MultivariateNormal(np.zeros(size), cov)).tolist()
            entries |= dict(zip(names[size:], values[size:], strict=True))
        for name, domain in zip(names, self._domains, strict=True):
            kind = name.partition("[")[0]
            if (value := known.get(name, None if kind == "mean" else known.get(kind))) is not None:
                if np.ndim(value):
                    raise ParameterError(f"A fixed {kind} must be one number. Or give cov=.")
                entries[name] = domain.check("MultivariateNormal", name, value)
        return entries

    @property
    def _domains(self) -> list[Interval]:
        size = self._data.size
        return [REAL] * size + [POSITIVE] * size + [_CORRELATION] * math.comb(size, 2)

    @cached_property
    def parameters(self) -> list[Parameter]:  # type: ignore[override]
        values, size = self.layout.values(self.fitted), self._data.size
        units, origins = np.ones(len(values)), np.zeros(len(values))
        units[: 2 * size], origins[:size] = np.tile(values[size : 2 * size], 2), values[:size]
        columns = (
            self.layout.names,
            self._domains,
            *(v.tolist() for v in (values, units, origins)),
        )
        return [Parameter(*row) for row in zip(*columns, strict=True)]

    def given(self, more: Mapping[str, Any]) -> Model:
        return JointNormalModel(MultivariateNormal, self._data, self.note, {**self._known, **more})

    def best(self) -> Any:
        return None if self.fixed else self.fitted

    def other_starts(self) -> list[dict[str, float]]:
        """The fitted correlations may be impossible beside one that is fixed."""
        correlations = self.layout.names[2 * self._data.size :]
        return [dict.fromkeys(correlations, 0.0)] * any(name in self.fixed for name in correlations)

    def default_prior(self, name: str) -> Any:
        _, domain, value, unit, *_ = self.parameters[self.layout.names.index(name)]
        if domain is _CORRELATION:
            return Uniform(-1.0, 1.0)
        if domain is REAL:
            return location_prior(value, unit, self.weight)
        return scale_prior(unit, self.weight)

    def _standardised(self, offsets: Floats) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        """The sds, the correlations' log determinant and inverse, and the rows' moments in sds."""
        means, sds, correlations = self.layout.unpack(offsets)
        lower = cholesky.factorise(correlations)
        half_log = np.log(cholesky.diagonal(lower)).sum(axis=-1)
        possible = np.isfinite(half_log)[:, None, None]
        inverse = np.linalg.inv(np.where(possible, correlations, np.eye(len(lower[0]))))
        inverse = np.where(possible, inverse, math.nan)
        gaps = (self._moments.distance(self.fitted.mean) - means) / sds
        second = self._moments.scatter / self.weight / cholesky.outer(sds) + cholesky.outer(gaps)
        return sds, half_log, inverse, gaps, second

    def log_likelihood(self, offsets: Floats) -> Floats:
        sds, half_log, inverse, _, second = self._standardised(offsets)
        spread = (np.log(sds) + LOG_ROOT_TWO_PI).sum(axis=1) + half_log
        return np.asarray(-self.weight * (spread + 0.5 * (inverse * second).sum(axis=(1, 2))))

    def slopes(self, offsets: Floats) -> Floats:
        sds, _, inverse, gaps, second = self._standardised(offsets)
        product = inverse @ second
        across = (product @ inverse - inverse)[:, *np.triu_indices(len(sds[0]), 1)]
        parts = [cholesky.applied(inverse, gaps) / sds, (cholesky.diagonal(product) - 1) / sds]
        return np.asarray(self.weight * np.hstack([*parts, across]).T)

    def loglik(self, member: Any) -> float:
        offsets = self.layout.values(member) - [each.origin for each in self.parameters]
        return float(self.log_likelihood(offsets[:, None])[0])
