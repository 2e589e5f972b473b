"""From a log posterior and some starts to an answer, by any method."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from credo.display.summary import number
from credo.distributions.core.univariate import Univariate
from credo.errors import FitError, quoted
from credo.inference.answer import Answer
from credo.inference.diagnostics.verdict import Diagnostics
from credo.inference.engine import CHEAP, USUAL_EFFORT, RouteChoice, sample_posterior
from credo.inference.hmc.adaptation import StiffPart
from credo.inference.hmc.sampler import Effort
from credo.inference.hmc.trace import Reader
from credo.inference.laplace import gaussian_draws
from credo.inference.log_posterior import LogPosterior
from credo.inference.prior_checks import (
    MOST_SD_ERROR,
    ModeAxis,
    has_heavy_tails,
    holds_mode,
    may_hide_mode,
    sd_error,
)
from credo.inference.target import Target, anchored
from credo.numerics.arrays import Flags, Floats, Integers
from credo.numerics.linalg.matrices import Affine, Matrix, by_rows, dense, identity
from credo.numerics.optimize.modes import differ, distinct, find_modes
from credo.numerics.optimize.newton import Mode, find_mode

POINT_DRAWS = 1024

_ANCHOR = 0.1  # The precision that gives a sample of rows a mode, however it fell.
_LOOSE, _LEVEL = 30.0, 1e-6


class Readout(NamedTuple):
    """The centred parameters are ``to_centred`` of the values, and ``to_printed`` prints those.

    Chains are checked on ``judge`` of the centred draws. ``own`` has the printed parameter that
    each value stands for, if they are not in the same order. ``priors`` has the user's own, by
    printed parameter.
    """

    names: Sequence[str]
    to_centred: Affine
    to_printed: Matrix
    judge: Reader = np.asarray
    own: Sequence[int] | Integers = ()
    priors: Mapping[int, Univariate] = MappingProxyType({})


@dataclass(frozen=True, eq=False)
class Optimum:
    """A ``mode``, with the ``target`` whose coordinates it is in, which pins what is on a bound."""

    target: LogPosterior
    mode: Mode

    @cached_property
    def values(self) -> Floats:
        return self.target.parameters.values(self.mode.point[:, None])[:, 0]

    @cached_property
    @np.errstate(all="ignore")
    def loose(self) -> Flags:
        """Which coordinates are bounded, and so like logarithms, yet have the density level."""
        which, loose = self.target.parameters.bounds.which, np.zeros(len(self.mode.point), bool)
        if len(which):
            loose[which] = self.mode.factor.sds(identity(len(loose))[which]) > _LOOSE
        return loose

    def reader(self, mapping: Affine) -> Reader:
        """``mapping`` of the values, as a function of columns of coordinates."""
        free = self.target.parameters.restrict(mapping)
        return lambda points: free(self.target.constrain(points))

    def _printer(self, readout: Readout) -> Reader:
        (matrix, shift), outer = readout.to_centred, readout.to_printed
        return self.reader(Affine(outer @ matrix, outer @ shift))

    def printed(self, readout: Readout) -> Floats:
        return self._printer(readout)(self.mode.point[:, None])[:, 0]

    def axis(self, readout: Readout) -> ModeAxis:
        """That of the one parameter that ``readout`` prints."""
        gradient = dense(self._gradients(readout))[0] / self.errors(readout)
        direction = self.mode.factor.solve(gradient)
        return ModeAxis(self.target, self.mode, direction, self._printer(readout))

    def _gradients(self, readout: Readout) -> Matrix:
        """Of each printed parameter, in the coordinates."""
        parameters = self.target.parameters
        rows = readout.to_printed @ parameters.restrict(readout.to_centred).matrix
        return by_rows(rows * parameters.slopes(self.mode.point))

    def errors(self, readout: Readout) -> Floats:
        """The printed parameters' sds, by the delta method."""
        return self.mode.factor.sds(self._gradients(readout))

    @np.errstate(invalid="ignore")
    def correlation(self, readout: Readout) -> Floats:
        rows = np.nan_to_num(dense(self._gradients(readout)) / self.errors(readout)[:, None])
        directions = self.mode.factor.whiten_gradient(rows.T)
        return directions.T @ directions


def search(
    target: LogPosterior, starts: Iterable[Floats], sample: Target | None = None
) -> list[Mode]:
    """The distinct modes above these values, from the highest.

    With the likelihood of a ``sample`` of the rows, about three passes over them all are enough.
    """
    points = [target.parameters.point(values) for values in starts]
    max_step = target.parameters.max_step
    if sample is not None:
        rough = target.on(sample)
        ends = distinct(find_mode(anchored(rough, at, _ANCHOR), at, max_step) for at in points)
        found = find_modes(target, [end.point for end in ends if end.ending != "failed"], max_step)
        if found and found[0].ending != "failed":  # An unlucky sample can lead far astray.
            return found
    return find_modes(target, points, max_step, target.enough)


def maximise(
    target: LogPosterior, starts: Iterable[Floats], sample: Target | None = None
) -> list[Optimum]:
    """``search``, and for a point estimate, pin each parameter that drifts to a bound."""
    optima = [Optimum(target, mode) for mode in search(target, starts, sample)]
    return optima if target.jacobian else [_pinned(optimum, sample) for optimum in optima]


def _pinned(optimum: Optimum, sample: Target | None) -> Optimum:
    """The mode with what has run to a limit held there, if that is no lower."""
    mode, parameters = optimum.mode, optimum.target.parameters
    # Rounding may end a search far out along a level stretch, before it shows as a drift.
    heading = mode.step if mode.ending == "drifting" else np.where(optimum.loose, mode.point, 0.0)
    if not (heading.any() and (limits := parameters.limits_reached(heading))):
        return optimum
    target = optimum.target.over(parameters.pinning(limits))
    [there] = maximise(target, [optimum.values], sample)
    no_lower = there.mode.value > mode.value - _LEVEL or mode.ending == "drifting"
    return there if no_lower else optimum


def with_prior_modes(optima: Sequence[Optimum], readout: Readout) -> list[Optimum]:
    """Add any mode at the centre of a heavy-tailed prior that the data have pulled away from.

    A Gaussian understates what is there, since the noise can grow to meet the prior.
    """
    best, found = optima[0], list(optima)
    heavy = {j: prior for j, prior in readout.priors.items() if has_heavy_tails(prior)}
    if not heavy or best.mode.ending != "converged":
        return found
    target, parameters = best.target, best.target.parameters
    values, sds = best.printed(readout), best.errors(readout)
    for j, prior in heavy.items():
        if not may_hide_mode(prior, values[j], sds[j], few_rows=target.cost <= CHEAP):
            continue
        own = readout._replace(to_printed=readout.to_printed[[j]])
        if (start := best.axis(own).reaching(prior.median)) is None:
            continue
        # The others adapt first, or the data would pull this one straight back.
        moving = np.flatnonzero(dense(best._gradients(own))[0, : len(best.mode.factor.head)])
        there = parameters.values(start[:, None])[:, 0]
        held = target.over(parameters.pinning({at: there[at] for at in parameters.free[moving]}))
        [mode] = search(target, [Optimum(held, search(held, [there])[0]).values])
        alike = (each.mode for each in found if len(each.mode.point) == len(start))
        if mode.ending == "converged" and all(differ(mode, other) for other in alike):
            found.append(Optimum(target, mode))
    return sorted(found, key=lambda each: (each.mode.ending != "converged", -each.mode.value))


def point_estimate(optimum: Optimum, readout: Readout) -> Answer:
    """The mode, with standard errors from the curvature there and the likelihood's own value."""
    target, mode, centred = optimum.target, optimum.mode, optimum.reader(readout.to_centred)
    errors, loglik = optimum.errors(readout), mode.value
    if pinned := [*target.parameters.pinned]:
        errors[[readout.own[at] for at in pinned] if len(readout.own) else pinned] = np.nan
    if target.parameters.priors:
        loglik -= float(target.transform(mode.point[:, None]).log_prior[0])

    def drawn() -> Floats:
        return centred(gaussian_draws(mode, POINT_DRAWS, np.random.default_rng(0)))[..., None]

    return Answer(
        drawn,
        Diagnostics("gaussian"),
        estimate=centred(mode.point[:, None])[:, 0],
        errors=errors,
        loglik=loglik,
        log_density=np.array([mode.value]),
        correlated=lambda: optimum.correlation(readout),
    )


def fit(
    optima: Sequence[Optimum],
    readout: Readout,
    refusal: Callable[[Optimum], FitError],
    rng: np.random.Generator,
    effort: Effort = USUAL_EFFORT,
    route: RouteChoice = "auto",
    surrogate: Callable[[Answer], Answer | None] | None = None,
    stiff: StiffPart | None = None,
) -> Answer:
    """Draws from a target that has its Jacobian, and otherwise a point estimate.

    ``optima`` are what ``maximise`` found, and ``refusal`` says why the first is no mode.
    """
    best, target = optima[0], optima[0].target
    if best.mode.ending != "converged":
        raise refusal(best)
    if not target.jacobian:
        return point_estimate(best, readout)
    modes = [each.mode for each in optima if each.mode.ending == "converged"]
    keep, judge = best.reader(readout.to_centred), readout.judge
    answer = sample_posterior(
        target,
        modes,
        rng,
        keep=keep,
        judge=judge,
        effort=effort,
        route=route,
        surrogate=surrogate,
        stiff=stiff,
    )
    return with_tails_checked(answer, optima, readout)


def with_tails_checked(answer: Answer, optima: Sequence[Optimum], readout: Readout) -> Answer:
    """Fail the verdict where a narrow, heavy-tailed prior leaves an sd that draws cannot give."""
    heavy = [j for j, prior in readout.priors.items() if has_heavy_tails(prior)]
    if not heavy or not (checks := answer.diagnostics).ok:
        return answer
    centred = answer.centred.reshape(len(answer.centred), -1)[: readout.to_printed.shape[1]]
    ess = float(np.fmin(np.fmin(checks.bulk_ess, checks.tail_ess), centred.shape[1]))
    found = [each for each in optima if each.mode.ending == "converged"]
    figures = [(each.printed(readout), each.errors(readout)) for each in found]
    for j in heavy:
        prior, outer = readout.priors[j], readout.to_printed[[j]]
        if any(holds_mode(prior, values[j], sds[j]) for values, sds in figures):
            axes = [each.axis(readout._replace(to_printed=outer)) for each in found]
            if not sd_error(axes, prior, (outer @ centred)[0], ess) <= MOST_SD_ERROR:
                warning = (
                    f"the prior on {quoted([readout.names[j]])} is narrow with heavy tails, so the "
                    "sd rests on values too rare to draw (widen that prior, or use a Normal)"
                )
                return replace(answer, diagnostics=replace(checks, warning=warning))
    return answer


def second_mode(optima: Sequence[Optimum], readout: Readout, among: slice = slice(None)) -> str:
    """A note on the next mode that differs from the first ``among`` these printed parameters."""
    best, *others = optima
    for other in (each for each in others if each.mode.ending == "converged"):
        first, second = (each.printed(readout)[among] for each in (best, other))
        with np.errstate(all="ignore"):
            apart = np.nan_to_num(abs(first - second) / best.errors(readout)[among])
        if apart.max(initial=0.0) > 1:
            names, furthest = readout.names[among], np.argsort(-apart)[:3]
            listed = ", ".join(
                f"{names[j]} is {number(second[j])} (not {number(first[j])})" for j in furthest
            )
            fall = number(abs(best.mode.value - other.mode.value))
            return f"There is a second mode, lower by {fall} in log density, where {listed}."
    return ""
