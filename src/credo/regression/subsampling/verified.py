"""HMC on a control-variate subsample, whose draws stand only if all the rows agree with it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from credo.data.chunks import streaming
from credo.errors import FitError, LimitError
from credo.families.base import ENDLESS
from credo.inference.answer import Answer
from credo.inference.diagnostics.verdict import MOST_GAUSSIAN_ERROR
from credo.inference.engine import CHEAP
from credo.inference.fit import Optimum
from credo.inference.laplace import CHECK_DRAWS
from credo.numerics.arrays import Floats
from credo.numerics.linalg.curvature import Curvature
from credo.numerics.optimize.objective import Expansion
from credo.numerics.simd.vectors import WIDTH
from credo.regression.context import FitContext
from credo.regression.layout import ParameterLayout
from credo.regression.passes.sufficient import SufficientStatistics
from credo.regression.subsampling.control_variates import (
    REACH,
    ControlVariates,
    may_have_wall,
    subsample,
)

_AIMS = (0.01, 0.01, 0.004, 0.001)  # A first try may fail only because its centre was poor.
_LEAST_SAVING = 4
_WALL = 20.0  # A fall below the Gaussian, at a probe, which no skew that passes the check gives.


@dataclass(frozen=True, eq=False)
class _NearCentre(FitContext):
    """Searches start at the centre of the subsample, as it means nothing far from there."""

    rows: ControlVariates

    near_centre: ClassVar[bool] = True

    def plain_start(self) -> Floats:
        return self.rows.rest.centre.copy()

    def starts(self) -> list[Floats]:
        return [self.plain_start()]

    @cached_property
    def squares(self) -> SufficientStatistics:
        """Group models start from least squares, so these have the centre's fit and its sigma."""
        rows, term = self.rows, self.rows.shared_term
        sigma = rows.rest.centre[rows.layout.index[self.priors.model.scale]]
        curvature = rows.rest.precision
        assert isinstance(curvature, Curvature)
        around = Expansion(-term.weights[0] * sigma**2 / 2, 0 * rows.rest.centre, curvature)
        return SufficientStatistics(rows.rest.centre, around, term)


def is_out_of_core(context: FitContext) -> bool:
    """Whether each gradient would read the data again, or cross a network."""
    return not (context.rows.chunks.in_memory or context.priors.model.has_sufficient_statistics)


def is_costly(context: FitContext) -> bool:
    """Whether chains on all the rows are worth avoiding."""
    return context.rows.cost > CHEAP and not context.priors.model.has_sufficient_statistics


def has_wall(context: FitContext, best: Optimum) -> bool:
    """Whether some row cuts off a tail of the Gaussian, which a few draws from it could miss."""
    mode = best.mode
    if not may_have_wall(context.rows, np.delete(mode.sds, best.target.parameters.bounds.which)):
        return False
    white = REACH * np.random.default_rng(0).standard_normal((len(mode.point), WIDTH // 2))
    white = np.hstack([white, -white])
    heights = best.target.values(mode.point[:, None] + mode.factor.unwhiten(white))
    return not (mode.value - heights - (white * white).sum(axis=0) / 2).max() < _WALL


def subsampled_posterior(
    context: FitContext,
    rough: Answer,
    sample: Callable[[FitContext], Answer],
    rng: np.random.Generator,
) -> Answer | None:
    """What ``sample`` finds on a subsample around the ``rough`` draws, once that is verified.

    If none is, rows in memory give None, as chains can run on them all. Others are refused.
    A log evidence that was found on the subsample becomes that of all the rows.
    """
    whole, distant = context.rows, is_out_of_core(context)
    room = streaming.MEMORY_BYTES * whole.totals.rows / whole.totals.size
    most = room if distant else whole.totals.rows / _LEAST_SAVING
    centre, theta = _spread(whole.layout, rough, rng)
    for aim in _AIMS:
        subset = subsample(whole, centre, theta, aim, most, int(rng.integers(2**63)))
        if subset is None:
            cause = f"it is so far from Gaussian that over {most:,.0f} rows are needed exactly"
            break
        try:
            answer = sample(
                _NearCentre(
                    subset, context.priors, context.summary, context.collinear, context.conflicts
                )
            )
        except FitError as error:
            cause = f"the search on a part of the rows failed ({error})"
            continue
        centre, theta = _spread(whole.layout, answer, rng)
        shortfall, miss = subset.misses(theta)
        if miss <= MOST_GAUSSIAN_ERROR:
            both = miss + float(np.nan_to_num(answer.diagnostics.error))
            checks = replace(answer.diagnostics, error=both)
            return replace(answer, diagnostics=checks, log_evidence=answer.log_evidence + shortfall)
        cause = f"an approximation to it may be {miss:.2g} sd off"
    if distant:
        raise refusal(context, cause)
    return None


def refusal(context: FitContext, cause: str) -> LimitError:
    """The error for a posterior that only chains over all the rows could give."""
    totals, model = context.rows.totals, context.priors.model
    ways = ["merge rare levels or small groups"]
    if loose := [each.name for each in model.constant_parameters.values() if not each.is_scale]:
        ways.append(f"fix {loose[0]} with a prior that is a number")
    return LimitError(
        f"No checked posterior can be had from these {totals.rows:,} rows a part at a time, "
        f"because {cause}. Load the columns into a frame ({totals.size / 2**20:,.0f} MB), "
        f'{", ".join(ways)}, or use the method "map".'
    )


def _spread(
    layout: ParameterLayout, answer: Answer, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The mean of the draws and a few of them, in θ."""
    mapping, base = layout.to_centred
    draws = answer.centred[: len(base)].reshape(len(base), -1)
    some = draws[:, rng.choice(draws.shape[1], CHECK_DRAWS, replace=False)]
    centred = np.column_stack([draws.mean(axis=1), some])
    centred[layout.model.shared[np.isinf(some[layout.model.shared, 0])]] = ENDLESS
    if isinstance(mapping, np.ndarray):
        theta = np.linalg.solve(mapping, centred - base[:, None])
    else:
        from scipy.sparse.linalg import splu

        theta = splu(mapping.tocsc()).solve(centred - base[:, None])
    return theta[:, 0].astype(np.float64), np.ascontiguousarray(theta[:, 1:], np.float64)
