"""Empirical Bayes: learn a prior from many groups, and shrink each towards it."""

from functools import partial
from operator import itemgetter

import numpy as np

from credo.data.read import as_chunks
from credo.data.table import Table
from credo.errors import ParameterError
from credo.experiments.conventions import conventions_of
from credo.experiments.marginal import fit_prior
from credo.experiments.shrink_rows import ShrinkRoles
from credo.experiments.shrinkage import Shrinkage
from credo.numerics.arrays import tails
from credo.numerics.keywords import require_names, strict


@strict
def shrink(
    data: object,
    outcome: str,
    *,
    trials: str | None = None,
    exposure: str | None = None,
    se: str | None = None,
    by: str | None = None,
    weights: str | None = None,
    prob: float = 0.95,
) -> Shrinkage:
    """Fit a prior to the groups in a table by marginal likelihood, and shrink each towards it.

    ``outcome`` holds successes in ``trials``, events in an ``exposure``, or estimates with the
    standard errors ``se``. Alone, it holds counts. Each row is a group, unless ``by`` names
    groups to pool rows into. Then, alone, it holds yes and no, or else measurements.

    >>> table = {"hits": [0, 45, 9, 70, 2], "tries": [3, 100, 40, 90, 2]}
    >>> shrink(table, "hits", trials="tries").table()["shrunk"].round(2).to_list()
    [0.26, 0.45, 0.25, 0.77, 0.67]
    """
    sizes = {"trials": trials, "exposure": exposure, "se": se}
    require_names(outcome=outcome, by=by, weights=weights, **sizes)
    tails(prob)
    named = [role for role, column in sizes.items() if column is not None]
    if len(named) > 1 or outcome is None:
        raise ParameterError("Name the outcome, and at most one of trials=, exposure= and se=.")
    tables, role = as_chunks(data), named[0] if named else "exposure"
    if not named and by is not None:
        role = "trials" if all(tables.only([outcome]).each(partial(_is_binary, outcome))) else "se"
    roles = ShrinkRoles(role, outcome, sizes[role], weights, by)
    groups, missing = roles.pool(tables, {})
    tallies = groups.only(roles.pooled.columns.used).map(roles.pooled.tallied)
    missing += sum(tallies.each(itemgetter(1)))
    fitted = fit_prior(roles.population, tallies.map(itemgetter(0)))
    conventions = conventions_of(tables, roles.columns.used, {})
    return Shrinkage(roles, fitted, float(prob), missing, conventions, groups)


def _is_binary(outcome: str, table: Table) -> bool:
    values = table.numbers(outcome).values
    return bool(((values == 0) | (values == 1) | np.isnan(values)).all())
