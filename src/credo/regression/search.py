"""Find a regression's modes, and say why where there is none."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from credo.errors import FitError, quoted
from credo.inference.target import Target
from credo.numerics.arrays import Floats
from credo.numerics.optimize.newton import Mode, find_mode
from credo.numerics.optimize.objective import Expansion
from credo.regression.coordinates import Coordinates
from credo.regression.matrices import identity
from credo.regression.model import Model
from credo.regression.row_sum import LogLikelihood
from credo.regression.target import RegressionTarget

TIES = (
    "A Student-t density has no bound when many rows can be fitted exactly, as when one value of "
    "the outcome is very common or rows are few. Fix df at a larger value, drop terms, or choose "
    "another family."
)

_ANCHOR = 0.1  # The precision that gives a sample of rows a mode, however it fell.


@dataclass(frozen=True, eq=False)
class Anchored:
    """A target whose coordinates are tied to a start, each with its own precision."""

    target: Target
    start: Floats
    precisions: Floats

    @property
    def cost(self) -> float:
        return self.target.cost

    def expand(self, point: Floats) -> Expansion:
        (value, gradient, curvature), distance = self.target.expand(point), point - self.start
        return Expansion(
            value - float(self.precisions @ distance**2) / 2,
            gradient - self.precisions * distance,
            curvature.plus_diagonal(self.precisions),
        )


def reach(coordinates: Coordinates) -> Floats:
    """How far one step may go: a long step in a logarithm leaps past any structure."""
    limits = np.full(len(coordinates.free), np.inf)
    limits[coordinates.bounds.which] = 2.0
    return limits


def find_modes(target: RegressionTarget, starts: Sequence[Floats]) -> list[Mode]:
    """Where the climbs from these values of θ end: sound ends first, then the highest first.

    Many rows are first fitted on a sample, after which about three full passes are enough.
    """
    points = [target.coordinates.point(theta) for theta in starts]
    limits = reach(target.coordinates) if target.coordinates.rules else None
    if isinstance(rows := target.likelihood, LogLikelihood) and rows.sample is not rows:
        rough = copy.copy(target)
        rough.likelihood = rows.sample
        ends = [
            find_mode(Anchored(rough, point, np.full(len(point), _ANCHOR)), point, limits)
            for point in points
        ]
        nearer = [mode.point for mode in _distinct(ends) if mode.ending != "failed"]
        found = _distinct([find_mode(target, point, limits) for point in nearer])
        if found and found[0].ending != "failed":  # An unlucky sample can lead far astray.
            return found
    return _distinct([find_mode(target, point, limits) for point in points])


def with_effects_held(target: RegressionTarget, start: Floats) -> Mode:
    """A climb in which group effects have a plain prior, so that only coefficients can drift."""
    held, model = np.zeros(len(start)), target.coordinates.arrangement.model
    held[len(start) - sum(each.size for each in model.effects) :] = 1.0
    return find_mode(Anchored(target, start, held), start, reach(target.coordinates))


def _distinct(modes: list[Mode]) -> list[Mode]:
    modes = sorted(modes, key=lambda mode: (mode.ending == "failed", -mode.value))
    if len(modes) < 2 or modes[1].ending == "failed":
        return modes[:1]
    kept: list[tuple[Mode, Floats]] = []
    for mode in modes:
        if mode.ending != "failed":
            sds = mode.factor.sds(identity(len(mode.point)))
            gaps = (abs(mode.point - other.point) / np.fmin(sds, own) for other, own in kept)
            if all(gap.max() > 0.5 for gap in gaps):
                kept.append((mode, sds))
    return [mode for mode, _ in kept]


def limits_reached(coordinates: Coordinates, mode: Mode) -> dict[int, float]:
    """The bounded parameters that a drifting search is taking to a limit that can be fitted."""
    model, bounds = coordinates.arrangement.model, coordinates.bounds
    steps, reached = mode.step[bounds.which], {}
    for at, step, limit in zip(
        coordinates.free[bounds.which], steps, bounds.limits(steps), strict=True
    ):
        name = model.names[coordinates.arrangement.order[at]]
        if name in model.likelihood.positives:
            possible = limit > 0 and (np.isfinite(limit) or name != "sigma")
        else:
            possible = np.isfinite(limit)
        if possible and abs(step) > 0.3:
            reached[int(at)] = float(limit)
    return reached


def drifting_names(coordinates: Coordinates, mode: Mode) -> list[str]:
    """The parameters that grow without end, with the fastest first."""
    arrangement, model = coordinates.arrangement, coordinates.arrangement.model
    change = coordinates.centred(np.column_stack([mode.point + mode.step, mode.point]))
    sizes = np.zeros(model.size)
    with np.errstate(invalid="ignore"):
        change = np.nan_to_num(abs(change[:, 0] - change[:, 1]))
    design = model.design
    # A level's column is small on average, but moves its own rows in full.
    spans = np.where(design.gap > 0, design.gap, arrangement.scales)
    sizes[model.coefficients] = change[model.coefficients] * spans
    if design.intercept is not None:
        sizes[model.coefficients[:, design.intercept]] *= 1e-4
    if not sizes.any():
        sizes = change
    return [model.names[j] for j in np.argsort(-sizes) if sizes[j] > 0.05 * sizes.max()]


def separation(names: list[str]) -> str:
    verb = "grows" if len(names) == 1 else "grow"
    return f"the data are separated: the fit keeps improving as {quoted(names)} {verb} without end"


def no_mode(coordinates: Coordinates, mode: Mode, method: str) -> FitError:
    """The error for a search that did not converge."""
    if mode.ending == "drifting":
        cause = separation(drifting_names(coordinates, mode))
        if method == "mle":
            return FitError(
                f"There is no maximum-likelihood estimate, because {cause}. Use the default "
                "method, whose priors keep the answer finite, or drop or merge those terms."
            )
        return FitError(f"The posterior is improper, because {cause}. Give them proper priors.")
    return no_maximum(coordinates.arrangement.model, method)


def no_maximum(model: Model, method: str) -> FitError:
    """The error for a density that is flat or unbounded."""
    if model.design.groups and method != "posterior" and not model.likelihood.quadratic:
        return FitError(
            f'No maximum was found. With group terms, method="{method}" rests on Laplace\'s '
            "approximation, which breaks down where groups nearly separate the outcomes or tails "
            "are very heavy. Use the default method, which does not need it."
        )
    if not model.likelihood.concave:
        return FitError(f"No maximum was found. {TIES}")
    what = "the likelihood" if method == "mle" else "the posterior"
    return FitError(
        f"No maximum of {what} was found: it may be unbounded, or flat in some direction. "
        "Try fewer terms, or "
        + ("the default method, which has priors." if method == "mle" else "firmer priors.")
    )
