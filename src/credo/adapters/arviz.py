"""A regression's draws as ArviZ holds them. This needs the extra ``credo[arviz]``."""

from functools import partial
from typing import Any

import arviz
import numpy as np

from credo.analysis.draws import in_blocks, require_noise, require_posterior
from credo.analysis.methods import Regression, working
from credo.analysis.pointwise import ObservedRows
from credo.analysis.training import training_cases
from credo.errors import LimitError, ParameterError
from credo.numerics.arrays import Floats
from credo.numerics.keywords import strict
from credo.numerics.simd.vectors import padded
from credo.regression.prediction.linear import LinearPredictors

MOST_VALUES = 2**28


@strict
def to_arviz(fit: Regression, data: Any = None, *, log_likelihood: bool | None = None) -> Any:
    """The posterior, and each used row's outcome and log likelihood if the rows are at hand.

    A group term's effects become one variable with a dimension for its groups, and a weighted row
    is repeated. netCDF forbids "/" in names, so the division slash "∕" takes its place.
    """
    require_posterior(fit, "ArviZ")
    model, draws = fit.model, fit.printed.swapaxes(1, 2)
    first = model.population_size
    single = [j for j in fit.shown.tolist() if not first <= j < model.size]
    groups: dict[str, Any] = {
        "posterior": {_legal(model.names[j]): draws[j].copy() for j in single}
    }
    coords, dims = {}, {}
    for covariance in model.covariances:
        term, axis = covariance.term, _legal(f"{covariance.term.name} level")
        coords[axis] = [*term.levels]
        for effect, positions in zip(term.effects, covariance.effects.T, strict=True):
            name = _legal(f"{covariance.prefix}{effect}|{term.name}")
            groups["posterior"][name], dims[name] = np.moveaxis(draws[positions], 0, -1), [axis]
    at_hand = data is not None or fit._tables is not None
    if at_hand if log_likelihood is None else log_likelihood:
        name, (y, logs) = _legal(model.design.outcome_name), _pointwise(fit, data)
        groups |= {"observed_data": {name: y}, "log_likelihood": {name: logs}}
        dims[name] = ["row_"]
    if arviz.__version__.startswith("0."):
        return arviz.from_dict(**groups, coords=coords, dims=dims)
    return arviz.from_dict(groups, coords=coords, dims=dims)


def _legal(name: str) -> str:
    return name.replace("/", "∕") + "_" * (name in ("chain", "draw"))


def _pointwise(fit: Regression, data: Any) -> tuple[Floats, Floats]:
    """The outcomes, and the log likelihoods as (chains, draws, rows)."""
    require_noise(fit, "A log likelihood")
    (_, length, chains), draws = fit.answer.centred.shape, fit.answer.by_chain
    linear = LinearPredictors(
        fit.model, draws[:, np.arange(padded(length * chains)) % (length * chains)]
    )
    with working("Exporting"):
        cases = training_cases(fit, data)
        if (rows := sum(cases.each(_repeated_rows))) * length * chains > MOST_VALUES:
            raise LimitError(
                f"ArviZ would hold {length * chains:,} log likelihoods for each of {rows:,} rows, "
                f"and the limit is {MOST_VALUES * 8 >> 30} GB. Pass log_likelihood=False (or leave "
                "out --data), and use Credo's loo(), which works in blocks."
            )
        outcomes, logs = zip(*cases.each(partial(_rows, linear)), strict=True)
    table = np.concatenate(logs)[:, : length * chains]
    return np.concatenate(outcomes), table.T.reshape(chains, length, -1)


def _repeated_rows(cases: ObservedRows) -> int:
    if (cases.weights % 1).any():
        raise ParameterError(
            "ArviZ has no weights, and a row cannot be repeated a fraction of a time. Pass "
            "log_likelihood=False (or leave out --data), and use Credo's loo()."
        )
    return int(cases.weights.sum())


def _rows(linear: LinearPredictors, cases: ObservedRows) -> tuple[Floats, Floats]:
    width, repeats = linear.draws.shape[1], cases.weights.astype(np.intp)
    blocks = in_blocks(partial(cases.log_density, linear), cases.rows, width)
    logs = np.concatenate([np.empty((0, width)), *blocks])
    return cases.y.repeat(repeats), logs.repeat(repeats, axis=0)
