"""The Kalman filter and de Jong's (1989) smoother, for a covariance of one input.

A component's feature has a state for each coefficient of its polynomial. Those move by a Jordan
block A, so that k(t + τ, t) = h(t + τ)ᵀ A(τ) v(t). The filter holds the covariance that earlier
rows explain, and not what is left of it, so it needs no stationary covariance of the states.
"""

import math
from typing import NamedTuple

import numpy as np

from credo.errors import LimitError
from credo.numerics.arrays import Flags, Floats, Integers
from credo.numerics.compiling import jitable, loop
from credo.numerics.simd.vectors import WIDTH, load, spread, store
from credo.numerics.threads import ranges
from credo.processes.algebra import Covariance

MOST_DENSE_ROWS = 20_000
MOST_STATES = 1000
_FEW_ROWS, _FEW_SEASONAL_ROWS = 300, 100
_CELLS_AT_ONCE = 2**17


def count_states(covariance: Covariance) -> float:
    """The size of the state for one input, which is infinite if there is no state-space form."""
    # A subclass may have changed the function, so it does not inherit the form.
    if not all("_component" in vars(type(term)) for term in covariance.terms):
        return math.inf
    return sum(own.states for own in covariance._components(np.empty(0)))


def suits(covariance: Covariance, x: Floats, many: bool = False) -> bool:
    """Whether to filter these rows and not factorise their matrix. It refuses if neither can be.

    On a few rows, only ``many`` members repay setting the filter up, and only if the size of the
    state does not depend on their settings.
    """
    rows, seasonal = len(x), any(term.harmonics for term in covariance.terms)
    many = many and all(own.harmonics or "period" not in own.per_input for own in covariance.terms)
    if rows <= (_FEW_SEASONAL_ROWS if seasonal else _FEW_ROWS) and not many:
        return False
    states = count_states(covariance) if x.shape[1] == 1 else math.inf
    if rows > MOST_DENSE_ROWS and states > MOST_STATES:
        raise LimitError(
            f"This process takes at most {MOST_DENSE_ROWS:,} rows, and there are {rows:,}, whose "
            f"covariance matrix alone would need {8e-9 * rows**2:,.1f} GB. Longer series need one "
            "input, and Matérn terms in place of SquaredExponential or your own, with at most "
            f"{MOST_STATES // 2} harmonics in all. Otherwise thin or average the rows, or use a "
            'regression with a spline, as in credo.regress("y ~ spline(x, 10)", data).'
        )
    return states <= min(2 * rows if many else rows / 2, MOST_STATES)


class StateSpace(NamedTuple):
    """A run of rows. State i has ``features[:, i]``, and is followed in its block by ``chain[i]``.

    h is the features times ``observed``, and v is the features times ``loadings``.
    """

    gaps: Floats
    features: Floats
    noise: Floats
    rates: Floats
    chain: Integers
    observed: Floats
    loadings: Floats

    @classmethod
    def of(
        cls, covariance: Covariance, t: Floats, start: int, stop: int, members: tuple[int, ...] = ()
    ) -> "StateSpace":
        """If the settings are columns for some ``members``, all that they move gains that axis."""
        components, rows, first = covariance._components(t[start:stop]), stop - start, 0
        states, noise = sum(own.states for own in components), np.zeros((*members, rows))
        features, (rates, loadings) = (
            np.empty((*members, rows, states)),
            np.empty((2, *members, states)),
        )
        chain, observed = np.empty(states, int), np.empty(states)
        for own in components:
            if own.is_noise:
                noise += np.square(own.scaled(rows)).sum(axis=-1)
                continue
            order, last = len(own.polynomial), first + own.states
            for power, c in enumerate(own.polynomial):
                at = slice(first + power, last, order)
                own.scaled(rows, features[..., at])
                rates[..., at], loadings[..., at] = own.rate, c * math.factorial(power)
                chain[at], observed[at] = order - 1 - power, power == 0
            first = last
        gaps = np.diff(t[start:stop], prepend=t[max(start - 1, 0)])
        return cls(gaps, features, noise, rates, chain, observed, loadings)


class Smoothed(NamedTuple):
    """Where y is missing, the function's mean and variance. Elsewhere K⁻¹ y and K⁻¹'s diagonal.

    ``joint`` is the lower triangle of the function's covariance at the missing rows, if asked for.
    """

    means: Floats
    variances: Floats
    joint: Floats


def _runs(covariance: Covariance, rows: int) -> tuple[list[tuple[int, int]], Floats]:
    """The runs of rows, and what is carried between them: a matrix, the last gain and the mean."""
    states = int(count_states(covariance))
    size = max(_CELLS_AT_ONCE // (states + 2), 16 * states)
    return list(ranges(rows, size)), np.zeros((states + 2, states))


def innovations(
    covariance: Covariance, t: Floats, y: Floats, jitter: float, members: int = 1
) -> Floats:
    """Each row's error and variance given the rows before it, as (members, 2, rows).

    ``t`` is sorted. A setting may be a column, with a row for each member.
    """
    (runs, carried), found = _runs(covariance, len(t)), np.empty((members, 2, len(t)))
    carried, no_gains = carried[None].repeat(members, axis=0), np.empty((0, 0))
    for start, stop in runs:
        model, rows = StateSpace.of(covariance, t, start, stop, (members,)), slice(start, stop)
        gaps, features, noise, rates, chain, observed, loadings = model
        for k, (errors, variances) in enumerate(found[..., rows]):
            own = gaps, features[k], noise[k], rates[k], chain, observed, loadings[k]
            _filter(*own, y[rows], jitter, carried[k], errors, variances, no_gains)
    return found


def smooth(covariance: Covariance, t: Floats, y: Floats, jitter: float, joint: bool) -> Smoothed:
    """Each run is filtered again on the way back, so that only one run's gains are ever held."""
    (runs, carried), missing = _runs(covariance, len(t)), np.isnan(y)
    (means, variances), states = np.empty((2, len(t))), carried.shape[1]

    def forward(start: int, stop: int, carried: Floats) -> tuple[StateSpace, Floats]:
        model, gains = StateSpace.of(covariance, t, start, stop), np.empty((stop - start, states))
        rows = slice(start, stop)
        _filter(*model, y[rows], jitter, carried, means[rows], variances[rows], gains)
        return model, gains

    checkpoints = [carried]
    for run in runs[:-1]:
        checkpoints.append(checkpoints[-1].copy())
        forward(*run, checkpoints[-1])
    count = int(missing.sum()) * joint
    information, scores = np.zeros((states, states)), np.zeros((count + 1, states))
    matrix, first = np.zeros((count, count)), missing.argmax()
    for (start, stop), checkpoint in zip(runs[::-1], checkpoints[::-1], strict=True):
        if stop > first:
            (model, gains), rows = forward(start, stop, checkpoint), slice(start, stop)
            later = int(missing[stop:].sum()) if joint else 0
            filtered = missing[rows], gains, means[rows], variances[rows]
            _smooth(*model, *filtered, information, scores, later, matrix)
    return Smoothed(means, variances, matrix)


def multiply(covariance: Covariance, t: Floats, weights: Floats, new: Floats) -> Floats:
    """The covariance between a few ``new`` times and the times ``t``, times their ``weights``."""
    total, ours = np.zeros(len(new)), covariance._components(new)
    for start, stop in ranges(len(t), _CELLS_AT_ONCE // len(new)):
        gaps = abs(new[:, None] - t[start:stop])
        for own, other in zip(ours, covariance._components(t[start:stop]), strict=True):
            steps = own.rate * gaps
            envelope = np.polyval(own.polynomial[::-1], steps) * np.exp(-steps)
            total += (own.scaled(len(new)) @ other.scaled(stop - start).T * envelope) @ weights[
                start:stop
            ]
    return total


@jitable
def _decays(gap: float, rates: Floats, steps: Floats, decays: Floats) -> None:
    for i in range(len(rates)):
        steps[i] = min(rates[i] * gap, 92.0)  # So that products never turn subnormal.
        decays[i] = decays[i - 1] if i and rates[i] == rates[i - 1] else math.exp(-steps[i])


@jitable
def _shear(matrix: Floats, to: int, source: int, weight: float, square: bool) -> None:
    """Add a multiple of one state to another in each row, and in each column of the ``square``."""
    for row in range(len(matrix)):
        matrix[row, to] += weight * matrix[row, source]
    if square:
        for column in range(matrix.shape[1]):
            matrix[to, column] += weight * matrix[source, column]


@loop
def _filter(
    gaps: Floats,
    features: Floats,
    noise: Floats,
    rates: Floats,
    chain: Integers,
    observed: Floats,
    loadings: Floats,
    y: Floats,
    jitter: float,
    carried: Floats,
    errors: Floats,
    variances: Floats,
    gains: Floats,
) -> None:
    """Where y is missing, it writes the function's mean and variance given the rows before."""
    size = len(rates)
    width, steps, h = -(-size // WIDTH) * WIDTH, np.empty(size), np.empty(size)
    # Rows are whole lanes, and start cache lines.
    room = np.zeros((size + 5) * width)
    rows = room[(64 - room.ctypes.data % 64) // 8 :][: (size + 4) * width].reshape(-1, width)
    state, decays, gain = rows[: size + 2], rows[size + 2], rows[size + 3]
    last, mean = state[size], state[size + 1]
    _copy(carried, state, size)
    for n in range(len(y)):
        if n == 0 or gaps[n] != gaps[n - 1]:
            _decays(gaps[n], rates, steps, decays)
        prior = 0.0
        for i in range(size):
            weight = 1.0
            for k in range(1, chain[i] + 1):
                weight *= steps[i] / k
                _shear(state, i, i + k, weight, True)
            h[i], gain[i] = features[n, i] * observed[i], features[n, i] * loadings[i]
            prior += h[i] * gain[i]
        for j in range(0, size, WIDTH):
            across, others, seen = load(decays, j), load(last, j), spread(0.0)
            for i in range(size):
                explained = across * decays[i] * (load(state, i * width + j) + others * last[i])
                store(state, i * width + j, explained)
                seen += explained * h[i]
            store(gain, j, load(gain, j) - seen)
        expected = variance = 0.0
        for i in range(size):
            mean[i] *= decays[i]
            expected += h[i] * mean[i]
            variance += h[i] * gain[i]
        errors[n], scale, step = expected, 0.0, 0.0
        if y[n] == y[n]:
            variance += noise[n] + jitter * (prior + noise[n])
            errors[n] = y[n] - expected
            scale, step = 1 / np.sqrt(variance), errors[n] / variance
        variances[n] = variance
        for i in range(size):
            last[i] = gain[i] * scale
            mean[i] += gain[i] * step
            if len(gains):
                gains[n, i] = gain[i]
    _copy(state, carried, size)


@jitable
def _copy(source: Floats, to: Floats, columns: int) -> None:
    for i in range(len(source)):
        for j in range(columns):
            to[i, j] = source[i, j]


@loop
def _smooth(
    gaps: Floats,
    features: Floats,
    noise: Floats,
    rates: Floats,
    chain: Integers,
    observed: Floats,
    loadings: Floats,
    missing: Flags,
    gains: Floats,
    means: Floats,
    variances: Floats,
    information: Floats,
    scores: Floats,
    later: int,
    joint: Floats,
) -> None:
    """``scores[0]`` is de Jong's r. Each ``later`` missing row's covariance moves as that does."""
    size = len(rates)
    steps, decays, h, pushed = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    for n in range(len(gaps) - 1, -1, -1):
        lost, error, variance = 0.0, means[n], variances[n]
        for i in range(size):
            h[i], pushed[i] = features[n, i] * observed[i], 0.0
        for i in range(size):
            for j in range(size):
                pushed[j] += gains[n, i] * information[i, j]
        for i in range(size):
            lost += gains[n, i] * pushed[i]
        for k in range(later + 1):
            told = 0.0
            for i in range(size):
                told += gains[n, i] * scores[k, i]
            if not missing[n]:
                told = ((0.0 if k else error) - told) / variance
                for i in range(size):
                    scores[k, i] += h[i] * told
            if k == 0:
                means[n] = error + told if missing[n] else told
            elif missing[n]:
                joint[len(joint) - k, len(joint) - 1 - later] = told
        if not missing[n]:
            variances[n] = precision = (1 + lost / variance) / variance
            for i in range(size):
                along, across = precision * h[i] - pushed[i] / variance, h[i] / variance
                for j in range(size):
                    information[i, j] += along * h[j] - across * pushed[j]
        else:
            variances[n] = variance - lost
            if len(joint):
                later += 1
                joint[len(joint) - later, len(joint) - later] = variances[n]
                for i in range(size):
                    scores[later, i] = h[i] - pushed[i]
        _decays(gaps[n], rates, steps, decays)
        for i in range(size - 1, -1, -1):
            weight = 1.0
            for k in range(1, chain[i] + 1):
                weight *= steps[i] / k
                _shear(information, i + k, i, weight, True)
                _shear(scores[: later + 1], i + k, i, weight, False)
        for i in range(size):
            for j in range(size):
                information[i, j] *= decays[i] * decays[j]
            for k in range(later + 1):
                scores[k, i] *= decays[i]
