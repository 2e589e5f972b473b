"""Variables ranked by the largest difference that each surely makes to the average prediction.

Each is set to its levels, or to its quantiles from 10% to 90%. So factors, lines and curves are all
measured in the outcome's units. The pair of values is chosen, and called clear or not, by
simultaneous (max-t) intervals, so that a variable gains nothing from having many levels.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from credo.analysis.averages import Averages, Request
from credo.analysis.estimates import POINTS, Estimates, Label
from credo.analysis.scenarios import Change, chosen_variables, value_text, values_of
from credo.display.summary import number
from credo.formula.design import Variable
from credo.numerics.arrays import Floats
from credo.regression.fit import FittedRegression

_QUANTILES = np.linspace(0.1, 0.9, 5)
_BUDGET, _MOST_NUMBERS = 2**24, 2**25


class Influence(NamedTuple):
    """The ``means`` of a ``target`` at each of a variable's values, and the chosen ``difference``.

    That is the mean at position ``end`` less that at ``start``. Probabilities are in percent.
    """

    variable: Variable
    target: str
    means: Estimates
    start: int
    end: int
    difference: Estimates
    clear: bool

    @property
    def size(self) -> float:
        return float(np.nan_to_num(abs(self.difference["estimate"][0])))

    @property
    def change(self) -> str:
        values = self.means.labels["value"]
        return f"from {values[self.start]} to {values[self.end]}"

    @property
    def sentence(self) -> str:
        """The finding in words."""
        middle, lower, upper = (self.difference[key][0] for key in ("estimate", "lower", "upper"))
        before, after = self.means["estimate"][[self.start, self.end]]
        before, after, middle, lower, upper = (
            number(each, (upper - lower) / 4) for each in (before, after, middle, lower, upper)
        )
        sign, unit = ("%", " points") if self.means.fit.levels else ("", "")
        return (
            f"Changing {self.variable.name} {self.change} takes {self.target} from {before}{sign} "
            f"to {after}{sign}. That is {'+' * (middle[0] != '-')}{middle}{unit} "
            f"({100 * self.means.prob:.4g}% interval {lower} to {upper})."
        )


def ranked(fit: FittedRegression, request: Request) -> list[Influence]:
    """The clear influences by falling size, and then the others."""
    if not (variables := chosen_variables(fit.model.design, None)):
        return []
    scale = "original" if fit.model.design.outcome_transform else "modelled"
    averages = Averages.of(fit, [variable.name for variable in variables], scale, request)
    targets, mixing = _targets(averages)
    found = [_influence(averages, variable, targets, mixing) for variable in variables]
    return sorted(filter(None, found), key=lambda own: (not own.clear, -own.size))


def _targets(averages: Averages) -> tuple[list[str], Floats]:
    """What is compared, and the matrix that makes it from the predictions.

    An ordinal outcome is cut in two where that parts the rows most evenly.
    """
    fit, words = averages.fit, averages.response.words
    if not fit.model.family.categorical:
        return [words()], np.array([[100.0 if fit.levels else 1.0]])
    if not fit.model.family.ordered:
        return [words(level) for level in fit.levels], 100 * np.eye(len(fit.levels))
    below = averages.under([Change()], _BUDGET)[0][0, :-1, 0].cumsum()
    cut = int(abs(below - 0.5).argmin()) + 1
    higher = np.arange(len(fit.levels)) >= cut
    level = fit.levels[cut] + " or higher" * (cut < len(fit.levels) - 1)
    return [words(level)], np.where(higher, 100.0, 0.0)[None]


def _influence(
    averages: Averages, variable: Variable, targets: list[str], mixing: Floats
) -> Influence | None:
    if len(values := _values(averages, variable)) < 2:
        return None
    means, step = averages.under([Change(variable.name, value) for value in values], _BUDGET)
    means = mixing @ means
    start, end, target, sure = _chosen_pair(means, averages.request.prob, bool(variable.levels))
    about: dict[str, Any] = averages.about("") | {
        "step": step,
        "symmetric": averages.response.affine,
    }
    texts: list[Label] = [value_text(variable, value) for value in values]
    each = Estimates(**about, labels={"value": texts}, values=means[:, target])
    difference = each[end] - each[start]
    clear = sure and bool(difference["lower"][0] > 0 or difference["upper"][0] < 0)
    return Influence(variable, targets[target], each, start, end, difference, clear)


def _values(averages: Averages, variable: Variable) -> list[Label]:
    """A factor's levels, or a number's quantiles, rounded where they stay within the data."""
    distinct = values_of(averages.fit.model.design, averages.sample, variable.name)
    if variable.levels or len(distinct) <= 2:
        return distinct
    x = averages.sample.numbers(variable.name).values
    points = np.nanquantile(x, _QUANTILES, method="inverted_cdf")
    if points[0] == points[-1]:  # Most rows have one value, so set the others against it.
        others = np.nanquantile(x[x != points[0]], _QUANTILES, method="inverted_cdf")
        points = np.append(others, points[0])
    places = 2 - math.floor(math.log10(np.ptp(points)))
    near = points.round(max(places - 2, 0) if variable.dated else places)
    points = np.where((np.nanmin(x) <= near) & (near <= np.nanmax(x)), near, points)
    return [*np.unique(points).tolist()]


def _chosen_pair(means: Floats, prob: float, levels: bool) -> tuple[int, int, int, bool]:
    """Two values, a target, and whether their simultaneous interval excludes 0.

    ``means`` is (values, targets, columns of ``Estimates.values``). The pair has the largest
    difference, of those that are clear if any is. Among ``levels``, a rare one's may be large by
    chance, so the near end of each interval counts in its place.
    """
    first, later = np.triu_indices(len(means), 1)
    most = max(_MOST_NUMBERS // (len(first) * means.shape[1]), 200)
    means = means[..., : POINTS + min(most, 4096)]
    gaps = means[later] - means[first]
    centres = np.median(draws := gaps[..., POINTS:], axis=-1)
    sds = np.fmax(draws.std(axis=-1), 1e-12 * abs(means[..., 0]).max() + 1e-300)
    known = abs(gaps[..., 0] - gaps[..., 1]) <= 1e-4 * sds
    errors = abs(draws - centres[..., None]) * (known / sds)[..., None]
    margins = known * (abs(centres) - np.quantile(errors.max(axis=(0, 1)), prob) * sds)
    sure = bool(margins.max() > 0)
    sizes = margins if sure and levels else abs(centres) * (margins > 0 if sure else known)
    pair, target = np.unravel_index(sizes.argmax(), sizes.shape)
    return int(first[pair]), int(later[pair]), int(target), sure
