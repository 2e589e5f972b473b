"""Sample on a folded likelihood, and accept the draws only if all the rows agree with it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from credo.data.chunks import streaming
from credo.errors import FitError, LimitError
from credo.families.base import ENDLESS
from credo.inference.diagnostics.verdict import MOST_GAUSSIAN_ERROR
from credo.inference.engine import CHEAP
from credo.inference.laplace import CHECK_DRAWS
from credo.numerics.arrays import Floats
from credo.numerics.simd.vectors import WIDTH
from credo.regression.answer import Answer
from credo.regression.arrangement import Arrangement
from credo.regression.large.fold import Folded, fold
from credo.regression.setting import Setting
from credo.regression.squares import SufficientStatistics

_AIMS = (0.01, 0.01, 0.004, 0.001)  # A first try may fail only because its centre was poor.
_LEAST_SAVING = 4


@dataclass(frozen=True, eq=False)
class _Near(Setting):
    """Searches start at the centre of the fold, as it means nothing far from there."""

    rows: Folded

    def plain_start(self) -> Floats:
        return self.rows.centre.copy()

    def starts(self) -> list[Floats]:
        return [self.plain_start()]

    @cached_property
    def squares(self) -> SufficientStatistics:
        """Group models start from least squares, so these have the centre's fit and its sigma."""
        rows, term = self.rows, self.rows.shared_term
        sigma = rows.centre[rows.arrangement.index[self.priors.model.shared[0]]]
        around = rows.rest._replace(value=-term.weights[0] * sigma**2 / 2)
        return SufficientStatistics(rows.centre, around, term)


def is_out_of_core(setting: Setting) -> bool:
    """Whether each gradient would read the data again, or cross a network."""
    return not (setting.rows.chunks.in_memory or setting.priors.model.likelihood.quadratic)


def is_costly(setting: Setting) -> bool:
    """Whether chains on all the rows are worth avoiding."""
    return setting.rows.cost > CHEAP and not setting.priors.model.likelihood.quadratic


def folded_posterior(
    setting: Setting, rough: Answer, sample: Callable[[Setting], Answer], rng: np.random.Generator
) -> Answer | None:
    """What ``sample`` finds on a fold around the ``rough`` draws, once that is verified.

    If none is, rows in memory give None, as chains can run on them all. Others are refused.
    A log evidence that was found on the fold becomes that of all the rows.
    """
    whole, distant = setting.rows, is_out_of_core(setting)
    room = streaming.MEMORY_BYTES * whole.totals.rows / whole.totals.size
    most = room if distant else whole.totals.rows / _LEAST_SAVING
    centre, theta = _spread(whole.arrangement, rough, rng)
    for aim in _AIMS:
        folded = fold(whole, centre, theta[:, :WIDTH], aim, most, int(rng.integers(2**63)))
        if folded is None:
            cause = f"it is so far from Gaussian that over {most:,.0f} rows are needed exactly"
            break
        try:
            answer = sample(_Near(folded, setting.priors, setting.survey, setting.collinear))
        except FitError as error:
            cause = f"the search on a part of the rows failed ({error})"
            continue
        centre, theta = _spread(whole.arrangement, answer, rng)
        shortfall, miss = folded.misses(theta)
        if miss <= MOST_GAUSSIAN_ERROR:
            both = miss + float(np.nan_to_num(answer.diagnostics.error))
            checks = replace(answer.diagnostics, error=both)
            return replace(answer, diagnostics=checks, log_evidence=answer.log_evidence + shortfall)
        cause = f"an approximation to it may be {miss:.2g} sd off"
    if distant:
        raise refusal(setting, cause)
    return None


def refusal(setting: Setting, cause: str) -> LimitError:
    """The error for a posterior that only chains over all the rows could give."""
    totals, model = setting.rows.totals, setting.priors.model
    ways = ["merge rare levels or small groups"]
    if loose := [name for name in model.likelihood.positives if name != "sigma"]:
        ways.append(f"fix {loose[0]} with a prior that is a number")
    return LimitError(
        f"No checked posterior can be had from these {totals.rows:,} rows a part at a time, "
        f"because {cause}. Load the columns into a frame ({totals.size / 2**20:,.0f} MB), "
        f'{", ".join(ways)}, or use the method "map".'
    )


def _spread(
    arrangement: Arrangement, answer: Answer, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The mean of the draws and a few of them, in θ."""
    mapping, base = arrangement.to_centred
    draws = answer.centred[: len(base)].reshape(len(base), -1)
    some = draws[:, rng.choice(draws.shape[1], CHECK_DRAWS, replace=False)]
    centred = np.column_stack([draws.mean(axis=1), some])
    centred[arrangement.model.shared[np.isinf(some[arrangement.model.shared, 0])]] = ENDLESS
    if isinstance(mapping, np.ndarray):
        theta = np.linalg.solve(mapping, centred - base[:, None])
    else:
        from scipy.sparse.linalg import splu

        theta = splu(mapping.tocsc()).solve(centred - base[:, None])
    return theta[:, 0].astype(np.float64), np.ascontiguousarray(theta[:, 1:], np.float64)
