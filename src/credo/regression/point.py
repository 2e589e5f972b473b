"""Point estimates: maximum likelihood, and the posterior's mode."""

import math

import numpy as np

from credo.display.summary import number
from credo.errors import quoted
from credo.inference.diagnostics.verdict import Diagnostics
from credo.inference.laplace import gaussian_draws
from credo.numerics.arrays import Floats
from credo.numerics.optimize.newton import Mode
from credo.regression.answer import Answer
from credo.regression.coordinates import Coordinates
from credo.regression.matrices import by_rows
from credo.regression.search import find_modes, limits_reached, no_maximum, no_mode
from credo.regression.setting import Setting
from credo.regression.target import RegressionTarget

DRAWS = 1024

_GAUSSIAN = Diagnostics("gaussian")


def estimate(setting: Setting, method: str, log_constant: float) -> Answer:
    """The highest point, with standard errors from the curvature there."""
    model = setting.priors.model
    known = model.se or isinstance(setting.priors.given.get("sigma"), float)
    if method == "mle" and model.likelihood.quadratic and not known:
        return _least_squares(setting, log_constant)
    target = setting.target(jacobian=False)
    mode, *others = find_modes(target, setting.starts())
    notes = setting.notes + other_modes(target.coordinates, mode, others)
    while mode.ending == "drifting" and (limits := limits_reached(target.coordinates, mode)):
        theta = target.coordinates.theta(mode.point)
        target = setting.target(False, target.coordinates.pinning(limits))
        [mode] = find_modes(target, [theta])
    if mode.ending != "converged":
        raise no_mode(target.coordinates, mode, method)

    loglik = mode.value
    if method == "map":
        loglik = target.likelihood.expand(target.coordinates.theta(mode.point)).value
    return _answer(target.coordinates, mode, method, notes, loglik + log_constant)


def _least_squares(setting: Setting, log_constant: float) -> Answer:
    """Sigma and the errors divide by n - p. The likelihood is highest where they divide by n."""
    coordinates, model, freedom = setting.coordinates, setting.priors.model, setting.residual_weight
    if freedom <= 0:
        raise no_maximum(model, "mle")
    weight, [start] = model.design.total_weight, setting.starts()
    start[setting.squares.sigma] *= math.sqrt(weight / freedom)
    unbiased = RegressionTarget(setting.squares.with_weight(freedom), coordinates, False)
    [mode] = find_modes(unbiased, [start])
    if mode.ending != "converged":
        raise no_mode(coordinates, mode, "mle")
    # At its peak, the log likelihood of m rows is -m (log sigma + 1/2).
    loglik = weight * (mode.value / freedom - math.log(freedom / weight) / 2)
    return _answer(coordinates, mode, "mle", setting.notes, loglik + log_constant, freedom)


def _answer(
    coordinates: Coordinates,
    mode: Mode,
    method: str,
    notes: list[str],
    loglik: float,
    freedom: float = math.inf,
) -> Answer:
    model, errors = coordinates.arrangement.model, printed_errors(coordinates, mode)
    centred = coordinates.centred(mode.point[:, None])
    for position in (coordinates.arrangement.order[at] for at in coordinates.pinned):
        errors[position] = math.nan
        notes.append(limit_note(model.names[position], model.printed(centred)[position, 0], method))

    def drawn() -> Floats:
        return coordinates.centred(gaussian_draws(mode, DRAWS, np.random.default_rng(0)))[..., None]

    return Answer(drawn, _GAUSSIAN, tuple(notes), centred[:, 0], errors, loglik, freedom)


def printed_errors(coordinates: Coordinates, mode: Mode) -> Floats:
    """The printed parameters' sds, by the delta method."""
    rows = coordinates.arrangement.model.to_printed @ coordinates.to_centred[0]
    return mode.factor.sds(by_rows(rows * coordinates.slopes(mode.point)))


def limit_note(name: str, value: float, method: str) -> str:
    what = "likelihood" if method == "mle" else "posterior"
    if math.isinf(value):
        simpler = "normal" if name == "df" else "poisson"
        return f"The {what} is highest at infinite {name}, so this is the {simpler} family's fit."
    return f"The {what} is highest at the bound on {quoted([name])}, which has no standard error."


def other_modes(coordinates: Coordinates, best: Mode, others: list[Mode]) -> list[str]:
    """A note on the second mode, if its coefficients are not the first's."""
    model = coordinates.arrangement.model
    for other in others:
        points = np.column_stack([best.point, other.point])
        first, second = model.printed(coordinates.centred(points))[model.coefficients[0]].T
        with np.errstate(all="ignore"):
            apart = np.nan_to_num(
                abs(first - second) / printed_errors(coordinates, best)[: len(first)]
            )
        if len(apart) and apart.max() > 1:
            listed = ", ".join(
                f"{model.names[j]} is {number(second[j])} (not {number(first[j])})"
                for j in np.argsort(-apart)[:3]
            )
            cause = (
                "" if coordinates.priors.humped else " The two treat different rows as outliers."
            )
            return [
                f"There is a second mode, lower by {number(best.value - other.value)} in log "
                f"density, where {listed}.{cause}"
            ]
    return []


def exact_fit(setting: Setting) -> Answer:
    """The answer where the predictors give the outcome with no error."""
    model, (mapping, base) = setting.priors.model, setting.rows.arrangement.to_centred
    centred, errors = mapping @ setting.squares.best + base, np.zeros(model.size)
    centred[model.shared] = [0.0, math.inf][: len(model.shared)]
    if setting.residual_weight <= 0:
        errors[:] = math.nan
    note = "The predictors give the outcome exactly, so sigma is 0. Is the outcome one of them?"
    draws = np.broadcast_to(centred[:, None, None], (model.size, 1000, 4))
    return Answer(draws, Diagnostics("exact"), (note,), centred, errors, math.inf)
