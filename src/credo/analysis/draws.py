"""A fit's draws, as the answers use them: thinned where rows are many, and a block at a time."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from credo.errors import ParameterError
from credo.numerics.arrays import Floats, evenly_spaced
from credo.numerics.simd.vectors import WIDTH
from credo.numerics.threads import parallel_map, ranges
from credo.regression.fit import FittedRegression

Part = TypeVar("Part")

_BLOCK = 2**17  # Rows times draws.
_BATCH = 64


def thinned(fit: FittedRegression, most: float = np.inf) -> Floats:
    """At most this many centred draws as (parameters, S), spread evenly along each chain."""
    _, length, chains = fit.answer.centred.shape
    count = int(min(most, length * chains)) // WIDTH * WIDTH
    chain, step = np.divmod(evenly_spaced(count, length * chains), length)
    return np.ascontiguousarray(fit.answer.centred[:, step, chain])


def in_blocks(work: Callable[[slice], Part], rows: int, width: int) -> Iterator[Part]:
    """Do ``work`` on threads, for blocks of rows that stay in the cache with ``width`` columns.

    Only a batch of results is held at a time.
    """
    blocks = [slice(*piece) for piece in ranges(rows, max(_BLOCK // max(width, WIDTH), 4))]
    for first, last in ranges(len(blocks), _BATCH):
        yield from parallel_map(work, blocks[first:last])


def require_posterior(fit: FittedRegression, what: str) -> None:
    if fit.answer.estimate is not None:
        raise ParameterError(
            f'{what} needs a posterior, but this fit used method="{fit.method}". Fit it with the '
            "default method."
        )


def require_likelihood(fit: FittedRegression, what: str) -> None:
    if fit.model.is_survey:
        raise ParameterError(
            f"{what} takes the rows as independent draws from the model, which a survey's are not. "
            "For that purpose, fit again with no weights and with the strata and clusters as "
            "terms, or use score() on other rows."
        )


def require_noise(fit: FittedRegression, what: str) -> None:
    model = fit.model
    if model.scale is not None and not fit.answer.centred[model.scale].any():
        raise ParameterError(
            f"{what} needs some noise, but the predictors give the outcome exactly. Check "
            "whether the outcome is one of them."
        )
