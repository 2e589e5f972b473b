"""Variables ranked by the largest difference that each surely makes to the average prediction.

Each is set to its levels, or to its quantiles from 10% to 90%. So factors, lines and curves are all
measured in the outcome's units. The pair of values is chosen, and called clear or not, by
simultaneous (max-t) intervals, so that a variable gains nothing from having many levels.
Benjamini and Hochberg's rule then allows for the number of variables.
"""

import math
from typing import NamedTuple

import numpy as np

from credo.analysis.averages import Averages, Request
from credo.analysis.estimates import POINTS, Estimates, Label
from credo.analysis.scenarios import Change, chosen_variables, value_text, values_of
from credo.display.summary import number
from credo.formula.design import Variable
from credo.numerics.arrays import Floats
from credo.regression.fit import FittedRegression

_QUANTILES, _RARE = np.linspace(0.1, 0.9, 5), 0.02
_BUDGET, _MOST_NUMBERS = 2**24, 2**25


class Influence(NamedTuple):
    """The ``means`` of a ``target`` at each of a variable's values, and the chosen ``difference``.

    That is the mean at position ``end`` less that at ``start``. Probabilities are in percent.
    ``p`` is the max-t p-value, and ``share`` that of the rows that are near the rarer value.
    """

    variable: Variable
    target: str
    means: Estimates
    start: int
    end: int
    difference: Estimates
    p: float
    share: float
    clear: bool = False

    @property
    def size(self) -> float:
        return float(np.nan_to_num(abs(self.difference["estimate"][0])))

    @property
    def change(self) -> str:
        values = self.means.labels["value"]
        return f"from {_set_off(values[self.start])} to {_set_off(values[self.end])}"

    @property
    def rarity(self) -> str:
        """A clause on how few rows the comparison is about, if they are few."""
        percent = number(100 * self.share, digits=1)
        return f"concerns only {percent}% of the rows" if self.share < _RARE else ""

    @property
    def sentence(self) -> str:
        """The finding in words."""
        middle, lower, upper = self.difference.ends[:, 0]
        before, after = self.means["estimate"][[self.start, self.end]]
        verb, ends = ("lowers", (-upper, -lower)) if middle < 0 else ("raises", (lower, upper))
        before, after, size, least, most = (
            number(each, (upper - lower) / 4) for each in (before, after, abs(middle), *ends)
        )
        sign, unit = ("%", " points") if self.means.fit.levels else ("", "")
        return (
            f"Changing {_set_off(self.variable.name)} {self.change} {verb} {self.target} by "
            f"{size}{unit} ({100 * self.means.prob:.4g}% interval {least} to {most}), from "
            f"{before}{sign} to {after}{sign}." + f" This {self.rarity}." * bool(self.rarity)
        )


def ranked(fit: FittedRegression, request: Request) -> list[Influence]:
    """The clear influences by falling size, and then the others."""
    if not (variables := chosen_variables(fit.model.design, None)):
        return []
    scale = "original" if fit.model.design.outcome_transform else "modelled"
    averages = Averages.of(fit, [variable.name for variable in variables], scale, request)
    targets, mixing = _targets(averages)
    found = [_influence(averages, variable, targets, mixing) for variable in variables]
    influences = [own for own in found if own]
    most = _discovery_threshold([own.p for own in influences], 1 - request.prob)
    influences = [own._replace(clear=own.p <= most) for own in influences]
    return sorted(influences, key=lambda own: (not own.clear, -own.size))


def _discovery_threshold(p_values: list[float], rate: float) -> float:
    """The largest p-value that keeps the false discovery rate within ``rate``."""
    ordered = np.sort(p_values)
    bounds = rate * np.arange(1, len(ordered) + 1) / max(len(ordered), 1)
    return float(ordered[ordered < bounds].max(initial=-1.0))


def _set_off(text: Label) -> str:
    """A name or level of several words gets quotes, so that a sentence shows where it ends."""
    return f'"{text}"' if " " in str(text) else str(text)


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
    start, end, target, p = _chosen_pair(means, averages.request.prob, bool(variable.levels))
    texts: list[Label] = [value_text(variable, value) for value in values]
    each = Estimates(
        **averages.about(""),
        labels={"value": texts},
        values=means[:, target],
        step=step,
        symmetric=averages.response.affine,
    )
    difference = each[end] - each[start]
    p = p if difference["lower"][0] > 0 or difference["upper"][0] < 0 else 1.0
    share = _rarer_share(averages, variable, values[start], values[end])
    return Influence(variable, targets[target], each, start, end, difference, p, share)


def _rarer_share(averages: Averages, variable: Variable, low: Label, high: Label) -> float:
    """The smaller share of the rows, at two levels or on either side of two numbers' middle."""
    model, sample = averages.fit.model, averages.sample
    if variable.name not in model.design.variables:
        return 1.0
    if variable.levels:
        codes = sample.labels(variable.name, variable.levels).codes
        ends = [codes == variable.levels.index(str(level)) for level in (low, high)]
    else:
        x, middle = sample.numbers(variable.name).values, (float(low) + float(high)) / 2
        ends = [x <= middle, x > middle]
    return max(min(int(own.sum()) for own in ends), 1) / sample.rows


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


def _chosen_pair(means: Floats, prob: float, levels: bool) -> tuple[int, int, int, float]:
    """Two values, a target, and the max-t p-value of all the pairs.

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
    largest = errors.max(axis=(0, 1))
    margins = known * (abs(centres) - np.quantile(largest, prob) * sds)
    p = float(np.mean(largest >= (known * abs(centres) / sds).max()))
    sure = bool(margins.max() > 0)
    sizes = margins if sure and levels else abs(centres) * (margins > 0 if sure else known)
    pair, target = np.unravel_index(sizes.argmax(), sizes.shape)
    return int(first[pair]), int(later[pair]), int(target), p if sure else 1.0
