"""The likelihood of a multivariate normal, by its means, sds and correlations."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from credo.distributions.continuous.uniform import Uniform
from credo.distributions.core.domains import POSITIVE, REAL, Interval
from credo.distributions.core.univariate import Univariate
from credo.distributions.multivariate.multivariate_normal import MultivariateNormal
from credo.errors import DataError, FitError, LimitError, ParameterError
from credo.estimation.independent_rows import IndependentRows, block_in
from credo.estimation.layout import JointLayout, require_known
from credo.estimation.priors import location_prior, scale_prior
from credo.numerics.arrays import Floats
from credo.numerics.linalg import cholesky
from credo.numerics.primitives import Value
from credo.numerics.special.gamma import LOG_ROOT_TWO_PI
from credo.statistics.dataset import Vectors

MOST_COLUMNS = 12
_LEAST_EIGENVALUE = 1e-5
_DOMAINS = {"mean": REAL, "sd": POSITIVE, "cor": Interval("strictly between -1 and 1", -1.0, 1.0)}
_BELIEF = "credo.Belief(credo.MultivariateNormal) gives the exact conjugate posterior."


def joint_normal_rows(data: Vectors, known: Mapping[str, object]) -> IndependentRows:
    if data.size > MOST_COLUMNS:
        raise LimitError(
            f"estimate takes at most {MOST_COLUMNS} columns, not {data.size:,}. {_BELIEF}"
        )
    data.require(REAL, "MultivariateNormal", gaps=True)
    if not (moments := data.moments()).finite:
        raise DataError(
            "estimate needs every cell, and squares that do not overflow. Remove the rows with "
            "missing cells, or use MultivariateNormal.fit, which allows them."
        )
    layout, size, weight = JointLayout.of(data.names, data.size), data.size, moments.weight
    fixed = _entries(data, layout, known)
    try:
        fitted = MultivariateNormal._fit(data)._noted(data.note)
    except FitError as error:
        raise FitError(f"{error} {_BELIEF}") from None
    _require_distinct(data, fitted.correlation, weight)
    typical, names = layout.values(fitted), layout.names
    units, origins = np.ones(len(names)), np.zeros(len(names))
    units[: 2 * size], origins[:size] = np.tile(fitted.sd, 2), fitted.mean
    summary = _Scatter(layout, weight, moments.distance(fitted.mean), moments.scatter / weight)

    def default_prior(name: str) -> Univariate:
        if (at := names.index(name)) < size:
            return location_prior(float(typical[at]), float(units[at]), weight)
        return scale_prior(float(units[at]), weight) if at < 2 * size else Uniform(-1.0, 1.0)

    return IndependentRows(
        layout=layout,
        blocks=[
            block_in(_DOMAINS[name.partition("[")[0]], name, fixed, unit, origin)
            for name, unit, origin in zip(names, units.tolist(), origins.tolist(), strict=True)
        ],
        typical=typical,
        weight=weight,
        note=data.note,
        best=None if fixed else fitted,
        log_likelihood=summary,
        score=summary.score,
        cost=3e-7 * size**2,
        loglik=lambda member: float(summary((layout.values(member) - origins)[:, None])[0]),
        default_prior=default_prior,
        given=lambda more: joint_normal_rows(data, {**known, **more}),
        # The fitted correlations may be impossible beside one that is fixed.
        fallback=dict.fromkeys(names[2 * size :], 0.0),
    )


def _require_distinct(data: Vectors, correlations: Floats, weight: float) -> None:
    """Refuse correlations so near the edge of the possible that they cannot be explored."""
    sizes, directions = np.linalg.eigh(correlations)
    # With three columns the edge is curved, and only many rows make it straight enough.
    if sizes[0] < max(_LEAST_EIGENVALUE, 0.02 * (len(sizes) > 2) / math.sqrt(weight)):
        column = data.label(int(abs(directions[:, 0]).argmax()))
        raise FitError(f"The other columns nearly determine {column}. Leave it out. {_BELIEF}")


def _entries(data: Vectors, layout: JointLayout, known: Mapping[str, Value]) -> dict[str, float]:
    """Each entry that is fixed, alone, with the rest of its kind, or through ``cov``."""
    names, size = layout.names, data.size
    require_known("MultivariateNormal", known, [*_DOMAINS, "cov", "precision", *names])
    mean, cov = MultivariateNormal._fixed_parts(data, dict(known))
    entries = {} if mean is None else dict(zip(names, mean.tolist(), strict=False))
    if cov is not None:
        values = layout.values(MultivariateNormal(np.zeros(size), cov)).tolist()
        entries |= dict(zip(names[size:], values[size:], strict=True))
    for name in names:
        kind = name.partition("[")[0]
        if (value := known.get(name, None if kind == "mean" else known.get(kind))) is not None:
            if np.ndim(value):
                raise ParameterError(f"A fixed {kind} must be one number. Or give cov=.")
            entries[name] = _DOMAINS[kind].check("MultivariateNormal", name, value)
    return entries


@dataclass(frozen=True, eq=False)
class _Scatter:
    """The rows' mean, as an offset, and their covariance are sufficient."""

    layout: JointLayout
    weight: float
    mean: Floats
    covariance: Floats

    def _standardised(self, offsets: Floats) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        """The sds, the correlations' log determinant and inverse, and the rows' moments in sds."""
        means, sds, correlations = self.layout.unpack(offsets)
        lower = cholesky.factorise(correlations)
        half_log = np.log(cholesky.diagonal(lower)).sum(axis=-1)
        possible = np.isfinite(half_log)[:, None, None]
        inverse = np.linalg.inv(np.where(possible, correlations, np.eye(len(lower[0]))))
        inverse = np.where(possible, inverse, math.nan)
        gaps = (self.mean - means) / sds
        second = self.covariance / cholesky.outer(sds) + cholesky.outer(gaps)
        return sds, half_log, inverse, gaps, second

    def __call__(self, offsets: Floats) -> Floats:
        sds, half_log, inverse, _, second = self._standardised(offsets)
        spread = (np.log(sds) + LOG_ROOT_TWO_PI).sum(axis=1) + half_log
        return np.asarray(-self.weight * (spread + 0.5 * (inverse * second).sum(axis=(1, 2))))

    def score(self, offsets: Floats) -> Floats:
        sds, _, inverse, gaps, second = self._standardised(offsets)
        product = inverse @ second
        across = (product @ inverse - inverse)[:, *np.triu_indices(len(sds[0]), 1)]
        parts = [cholesky.applied(inverse, gaps) / sds, (cholesky.diagonal(product) - 1) / sds]
        return np.asarray(self.weight * np.hstack([*parts, across]).T)
