"""Point estimates: maximum likelihood, and the posterior's mode."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from credo.errors import ParameterError, quoted
from credo.estimation.answer import Answer, LikelihoodRatio
from credo.estimation.density import Density
from credo.estimation.frame import Frame
from credo.estimation.model import Model, chi_squared_tail
from credo.estimation.peaks import Peak, find_peaks, no_peak, other_mode
from credo.estimation.priors import Priors
from credo.estimation.profile import profile_ends
from credo.inference.diagnostics.verdict import Diagnostics
from credo.numerics.threads import serial_blas

_CHECKS = Diagnostics("gaussian")


@dataclass(frozen=True)
class Summit:
    """A ``Surface`` whose peaks are ``found`` numerically, highest first, or else when needed."""

    model: Model
    loglik: float
    found: list[Peak] | None = None

    @cached_property
    def peaks(self) -> list[Peak]:
        return self.found or [_peak_at(Density(self.model, {}, False), self.model.best())]

    def fall(self, prob: float) -> float:
        return self.model.fall(prob)

    @np.errstate(all="ignore")
    def ends(self, position: int, fall: float) -> tuple[float, float]:
        return profile_ends(self.peaks, position, fall)

    @np.errstate(all="ignore")
    def test(self, fixed: Mapping[str, Any]) -> LikelihoodRatio:
        model = self.model
        for name in fixed.keys() & {*model.fixed, *model.layout.known}:
            raise ParameterError(f"{quoted([name])} is fixed already, so it cannot be tested.")
        for name, *_, (least, most) in model.parameters:
            if isinstance(value := fixed.get(name), float) and (value < least or value > most):
                return LikelihoodRatio(math.inf, len(fixed), 0.0)
        narrow = model.given(fixed)
        count = len(narrow.fixed) - len(model.fixed)
        if (best := narrow.best()) is None:
            best = narrow.layout.member(_peaks(Density(narrow, {}, False), "mle")[0].printed)
        fall = max(self.loglik - narrow.loglik(best), 0.0)
        p_value = model.p_value(fall, count)
        if any(narrow.fixed[name] == math.inf for name in narrow.fixed.keys() - model.fixed.keys()):
            # Half of all samples have their maximum at the limit, where fixing it costs nothing.
            p_value = (p_value + chi_squared_tail(fall if fall > 1e-9 else 0.0, count - 1)) / 2
        return LikelihoodRatio(2 * fall, count, p_value)


def point_estimate(model: Model, priors: Priors, method: str) -> tuple[Answer, Summit]:
    """The highest point, with standard errors from the curvature there."""
    if method != "mle" or (closed := model.closed_form()) is None:
        with serial_blas():
            return _by_search(model, priors, method)
    (sds, correlation), loglik = closed
    best = model.best()
    figures = model.layout.values(best), sds / math.sqrt(model.weight), correlation
    answer = Answer(
        model.layout, *figures, best, priors, model.weight, _CHECKS, (model.note,), loglik
    )
    return answer, Summit(model, loglik)


def _by_search(model: Model, priors: Priors, method: str) -> tuple[Answer, Summit]:
    density = Density(model, priors.by_name, jacobian=False)
    best = model.best() if method == "mle" else None
    known = None if best is None else _peak_at(density, best)
    top, *others = peaks = _peaks(density, method, known)
    searched = others or top is not known
    if searched and (finer := model.refined(np.hstack([peak.offsets for peak in peaks]))):
        return _by_search(finer, priors, method)
    best = best if top is known else None
    values = top.printed if best is None else model.layout.values(best)
    best = model.layout.member(values) if best is None else best
    loglik, pinned = model.loglik(best), density.free[np.isinf(top.frame.centre)]
    at_limit = method == "mle" and np.isinf(values[pinned]).any()
    if at_limit:
        # The limit may belong to another family, where this one's formulas do not reach.
        reached = top.value if len(pinned) < len(density.free) else loglik
        peaks[0] = top._replace(value=reached)
    errors, correlation = top.errors()
    errors[pinned] = math.nan
    notes = (
        best.note if at_limit else model.note,
        _bound_note([model.layout.names[j] for j in pinned]),
        other_mode(peaks),
    )
    figures = values, errors, correlation
    answer = Answer(model.layout, *figures, best, priors, model.weight, _CHECKS, notes, loglik)
    return answer, Summit(model, loglik, peaks)


def _peak_at(density: Density, best: Any) -> Peak:
    return Peak.at(Frame.about(density, density.exact_point(density.model.layout.values(best))))


def _peaks(density: Density, method: str, known: Peak | None = None) -> list[Peak]:
    peaks = find_peaks(density, known)
    if not peaks[0].converged:
        what = "likelihood" if method == "mle" else "posterior"
        raise no_peak(peaks[0], f"{what} has no single maximum")
    return peaks


def _bound_note(names: list[str]) -> str:
    if not names:
        return ""
    verb = "lies" if len(names) == 1 else "lie"
    return f"{quoted(names, 4)} {verb} on a bound, with no standard error. Use the interval."
