"""The modes of independent rows times their priors."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from credo.distributions.core.univariate import Univariate
from credo.errors import FitError, quoted
from credo.estimation.independent_rows import IndependentRows, Start
from credo.estimation.pieces import components, pieces
from credo.inference.fit import Optimum, Readout, maximise
from credo.inference.log_posterior import LogPosterior
from credo.inference.parameters import Parameters
from credo.inference.prior_checks import has_heavy_tails
from credo.inference.priors import Prior
from credo.numerics.arrays import Floats
from credo.numerics.linalg.matrices import identity
from credo.numerics.optimize.differences import Differenced
from credo.numerics.optimize.evolution import simplex_maximum
from credo.numerics.optimize.modes import differ
from credo.numerics.optimize.newton import Ending, Mode, positive_factor
from credo.numerics.optimize.objective import Expansion

_TIE, _MOST_CONDITION = 1e-3, 1e6
_MOST_STAGES = 8


class RowsPosterior(LogPosterior):
    """One piece of a posterior, normalised but for its likelihood, so that pieces can be compared.

    Differences need no formula but the family's own. ``axes`` are those that they start along.
    """

    def __init__(
        self,
        rows: IndependentRows,
        parameters: Parameters,
        jacobian: bool,
        log_share: float = 0.0,
        axes: Floats | None = None,
    ) -> None:
        super().__init__(rows, parameters, jacobian)
        self.rows, self._log_share = rows, log_share
        # Any nearer to a corner, Newton's method would only zigzag.
        self.enough = 0.3 if rows.traced and rows.traced.cornered else 1e-13 * rows.weight
        size = len(parameters.free)
        self._axes = np.eye(size) / math.sqrt(1 + rows.weight) if axes is None else axes

    def over(self, parameters: Parameters, axes: Floats | None = None) -> "RowsPosterior":
        kind = RowsPosterior if parameters.pinned else type(self)
        return kind(self.rows, parameters, self.jacobian, self._log_share, axes)

    @property
    def cost(self) -> float:
        return self.rows.cost * (2 if self.rows.score or self.rows.traced else 1 + len(self._axes))

    @cached_property
    def _differenced(self) -> Differenced:
        longest, exact = self.parameters.max_step / 2, self.rows.score and self._exact_gradient
        # A prior may have a corner, which longer steps would cross.
        bare = not any(isinstance(block.prior, Univariate) for block in self.parameters.blocks)
        order = 8 if self.rows.analytic and bare else 4
        weight = self.rows.weight
        return Differenced(self.values, self._axes, longest, weight, self.cost, exact, order)

    def _whole(self, values: Floats) -> Floats:
        constant = self._log_share + self.transform.log_constant
        return np.where(np.isnan(values), -math.inf, values + constant)

    def values(self, points: Floats) -> Floats:
        return self._whole(super().values(points))

    def _exact_gradient(self, points: Floats) -> tuple[Floats, Floats]:
        values, gradient = super().gradient(points)
        return self._whole(values), gradient

    def gradient(self, points: Floats) -> tuple[Floats, Floats]:
        return (self._exact_gradient if self.rows.traced else self._differenced.gradient)(points)

    def expand(self, point: Floats) -> Expansion:
        if not self.rows.traced:
            return self._differenced.expand(point)
        value, gradient, curvature = super().expand(point)
        return Expansion(float(self._whole(np.array(value))), gradient, curvature)


class _NonCentred(RowsPosterior):
    """The location, the last coordinate but one, is measured in the scale, the last.

    Given one row, the usual coordinates make a funnel that has no mode, and these do not.
    """

    @staticmethod
    def suits(target: RowsPosterior) -> bool:
        blocks = target.parameters.blocks[-2:]
        free = not any(isinstance(block.prior, float) for block in blocks)
        unbounded = blocks[0].range == (-math.inf, math.inf)
        differenced = not (target.rows.score or target.rows.traced)
        return target.jacobian and free and differenced and unbounded and blocks[-1].low == 0

    def _centred(self, points: Floats) -> tuple[Floats, Floats]:
        scale = self.parameters.constrain(points)[-1]
        return np.vstack([points[:-2], points[-2] * scale, points[-1]]), scale

    def constrain(self, points: Floats) -> Floats:
        return super().constrain(self._centred(points)[0])

    def values(self, points: Floats) -> Floats:
        centred, scale = self._centred(points)
        return np.fmax(super().values(centred) + np.log(scale), -math.inf)


def natural(optimum: Optimum) -> Floats:
    """The parameters as users see them."""
    return optimum.target.parameters.natural(optimum.values[:, None])[:, 0]


def readout_of(optimum: Optimum) -> Readout:
    parameters = optimum.target.parameters
    return Readout([*parameters.slices], parameters.to_natural, identity(parameters.size))


def find_optima(
    rows: IndependentRows,
    priors: Mapping[str, Prior],
    jacobian: bool,
    known: Floats | None = None,
    starts: Sequence[Start] = ({},),
) -> list[Optimum]:
    """The modes from the highest, or else one failed search. One that is ``known`` wins a tie."""
    blocks = [replace(block, prior=priors.get(block.name)) for block in rows.blocks]
    found: list[Optimum] = []
    for log_share, own in pieces(blocks, jacobian):
        target = RowsPosterior(rows, Parameters(own), jacobian, log_share)
        end = _maximise(target, starts[0]) if known is None else _at(target, known)
        if end.mode.ending == "failed" and rows.traced:
            end = _along_valley(target, end)
        elif end.mode.ending != "converged" and rows.fallback:
            end = _maximise(target, rows.fallback)
        elif end.mode.ending != "converged" and _NonCentred.suits(target):
            end = _maximise(target := _NonCentred(rows, target.parameters, True, log_share), {})
        ends = [end]
        changes = [*_prior_starts(target, end)]
        moved = ({**start, **change} for start in starts for change in changes)
        for start in (*starts[1:], *rows.starts, *moved):
            if not (rows.traced and any(_climbs_to(old, _start(target, start)) for old in ends)):
                new = _maximise(target, start)
                ends += [] if any(_repeats(new, old) for old in ends) else [new]
        found += ends
    first = found[0]
    found.sort(key=lambda each: -each.mode.value - _TIE * (each is first))
    converged = [each for each in found if each.mode.ending == "converged"]
    # A function's far modes are no answer while the search from its best start is still rising.
    if rows.traced and converged and first.mode.value > converged[0].mode.value + _TIE:
        return [first]
    return converged or [first]


def _repeats(new: Optimum, old: Optimum) -> bool:
    alike = new.target.parameters.pinned == old.target.parameters.pinned
    return alike and old.mode.ending == "converged" and not differ(new.mode, old.mode)


def _climbs_to(known: Optimum, start: Floats) -> bool:
    """Ursem's hill-valley test: whether the density rises from a ``start`` right up to a mode."""
    if known.mode.ending != "converged" or known.target.parameters.pinned:
        return False
    line = np.linspace(known.target.parameters.point(start), known.mode.point, 16, axis=1)
    return bool((np.diff(known.target.values(line)) > 0).all())


def _start(target: RowsPosterior, changes: Start) -> Floats:
    """The typical values with some ``changes``, within their bounds."""
    parameters, rows = target.parameters, target.rows
    chosen = parameters.from_natural(np.array([*map(changes.get, rows.layout.names, rows.typical)]))
    inside = parameters.point(chosen, margin=min(0.1, 1 / rows.weight))
    return parameters.values(inside[:, None])[:, 0]


def _maximise(target: RowsPosterior, changes: Start) -> Optimum:
    parameters, rows = target.parameters, target.rows
    [optimum] = maximise(target, [_start(target, changes)], rows.sample)
    if rows.traced and rows.traced.cornered and len(optimum.mode.point):
        optimum = _at_corner(optimum)
    mode = optimum.mode
    if optimum.loose.any() or (rows.traced and _is_ridge(mode)):
        mode = replace(mode, ending="failed")
    elif not len(mode.point) and mode.value == math.inf:  # It is at a pole of its prior.
        mode = replace(mode, ending="converged")
    if target.jacobian:  # Chains take their differences along the mode's own axes.
        return Optimum(
            target.over(parameters, mode.factor.unwhiten(np.eye(len(parameters.free)))), mode
        )
    return Optimum(optimum.target, mode)


def _is_ridge(mode: Mode) -> bool:
    """Whether some parameters trade off so exactly that only rounding gives them a maximum."""
    if mode.ending != "converged" or not len(mode.point):
        return False
    root = mode.factor.unwhiten(np.eye(len(mode.point))) / mode.sds[:, None]
    return not (np.isfinite(root).all() and np.linalg.cond(root) < _MOST_CONDITION)


def _along_valley(target: RowsPosterior, end: Optimum) -> Optimum:
    """Carry on a search that is crawling along a curved valley.

    A free noise scale makes the curvature indefinite there, and steps are far longer without it.
    """
    parameters, names = target.parameters, target.rows.layout.names
    scales = parameters.free[parameters.bounds.which].tolist()
    for _ in range(_MOST_STAGES if 0 < len(scales) < len(parameters.free) else 0):
        held = target.over(parameters.pinning({at: end.values[at] for at in scales}))
        there = natural(maximise(held, [end.values])[0])
        last, end = end, _maximise(target, dict(zip(names, there.tolist(), strict=True)))
        if end.mode.ending != "failed" or not end.mode.value > last.mode.value + _TIE:
            break
    return end


def _at_corner(near: Optimum) -> Optimum:
    """Newton's method stops short of a corner. A simplex reaches it, which draws do not need."""
    target, mode = near.target, near.mode

    def placed(white: Floats) -> Floats:
        return mode.point[:, None] + mode.factor.unwhiten(white[:, None])

    near_enough = target.jacobian and mode.ending == "converged"
    if near_enough or not np.isfinite(mode.value + mode.sds).all():
        return near
    white = simplex_maximum(lambda at: target.values(placed(at))[0], len(mode.point))
    if white is None:
        return Optimum(target, replace(mode, ending="failed"))
    here = target.expand(point := placed(white)[:, 0])
    factor, damped = positive_factor(here.curvature)
    return Optimum(
        target, Mode(point, here.value, factor, "failed" if damped else "converged", 0 * point)
    )


def _at(target: RowsPosterior, known: Floats) -> Optimum:
    """The mode that the family's own fit found, which may be on a bound."""
    parameters = target.parameters
    values, (low, high) = parameters.from_natural(known), parameters.ranges
    if pinned := {
        j: values[j] for j in parameters.free.tolist() if not low[j] < values[j] < high[j]
    }:
        target = target.over(parameters := parameters.pinning(pinned))
    here = target.expand(point := parameters.point(values))
    factor, damped = positive_factor(here.curvature)
    ending: Ending = "failed" if damped else "converged"
    return Optimum(
        target, Mode(point, here.value, factor, ending, 0 * point, getattr(here, "nearby", None))
    )


def _prior_starts(target: RowsPosterior, first: Optimum) -> Iterator[Start]:
    """A prior that disagrees with the data, has heavy tails or is a mixture can add a mode."""
    doubters: dict[str, float] = {}
    searched = bool(target.rows.traced and target.rows.starts)  # Over the priors' whole range.
    converged = first.mode.ending == "converged"
    for block, value in zip(target.parameters.blocks, natural(first).tolist(), strict=True):
        if not isinstance(prior := block.prior, Univariate):
            continue
        if len(parts := components(prior)) > 1:
            yield from ({block.name: float(part.median)} for _, part in parts)
        elif has_heavy_tails(prior) or not (
            converged and (searched or 0.01 < prior.cdf(value) < 0.99)
        ):
            doubters[block.name] = float(prior.median)
    if doubters:
        yield doubters
    if 1 < len(doubters) <= 3:
        yield from ({name: value} for name, value in doubters.items())


def by_piece(optima: Sequence[Optimum]) -> list[list[Optimum]]:
    """Those that share their priors and ranges together, in the order of their highest."""
    pieces: dict[int, list[Optimum]] = {}
    for optimum in optima:
        pieces.setdefault(id(optimum.target.parameters.blocks), []).append(optimum)
    return [*pieces.values()]


def log_constant(rows: IndependentRows, optimum: Optimum) -> float:
    """What a piece's integral lacks: the likelihood's constant, and the blocks' units."""
    units = sum(math.log(block.unit) for block in rows.blocks if block.name not in rows.fixed)
    top = natural(optimum)
    partial = rows.log_likelihood(top[:, None] - rows.origins)[0]
    return float(rows.loglik(rows.layout.member(top)) - partial + units)


def no_mode(rows: IndependentRows, method: str, end: Optimum) -> FitError:
    """The error for a search that found no top, which names the parameter that went furthest."""
    parameters, what = end.target.parameters, "likelihood" if method == "mle" else "posterior"
    lack = "no peak, and may not exist" if method == "posterior" else "no single maximum"
    moved = np.zeros(parameters.size)
    start = parameters.point(parameters.from_natural(rows.typical))
    moved[parameters.free] = np.nan_to_num(abs(end.mode.point - start))
    name, value = rows.layout.names[moved.argmax()], natural(end)[moved.argmax()]
    if rows.traced and not end.mode.value > -math.inf:
        return FitError(
            "No values of the parameters were found at which the data are possible. Check the "
            "function and the priors, or give a start=."
        )
    return FitError(
        f"The {what} has {lack}: the density was still level or rising as {quoted([name])} reached "
        f"{value:.3g}. Give that a firmer prior, fix it, or add rows. {rows.advice}".rstrip()
    )
