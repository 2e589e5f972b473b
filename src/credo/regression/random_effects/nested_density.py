"""The density that chains sample in a model with learned scales, and its map to the parameters."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from credo.inference.hmc.mode_jumps import weighty
from credo.inference.warps.quantiles import QuantileWarp
from credo.inference.warps.score_matching import fitted_warp, matched_gaussian
from credo.inference.warps.skew import Warp
from credo.numerics.arrays import Floats
from credo.numerics.linalg.matrices import Affine, stack
from credo.numerics.optimize.newton import Mode
from credo.numerics.simd.vectors import padded
from credo.regression.constraints import Parametrisation
from credo.regression.random_effects.collapsed import Collapsed
from credo.regression.random_effects.marginal import Marginal
from credo.regression.random_effects.partial_noncentring import PartiallyNoncentred
from credo.regression.random_effects.search import NestedMode
from credo.regression.random_effects.variance_share import VarianceShare

_LEAST_WARPED = 20


class NestedDensity:
    """The collapsed density if there is one, or else the partially non-centred, after some warps.

    Its coordinates start with the marginal's, and ``modes`` has the Gaussians to start from.
    """

    def __init__(self, parametrisation: Parametrisation, found: NestedMode) -> None:
        marginal, mode, at, _, others = found
        self._parametrisation, self._marginal = parametrisation, marginal
        self._scales, self._changes = len(mode.point), list[VarianceShare | Warp | QuantileWarp]()
        self.plain: Collapsed | PartiallyNoncentred
        self.is_collapsed = bool(marginal.collapsed and self._scales)
        if marginal.collapsed and self.is_collapsed:
            self.plain, self.modes = marginal.collapsed, weighty([mode, *others])
            if len(self.modes) > 1:
                return
        self._changes += filter(None, [_variance_share(marginal, mode)])
        warp = None
        if not self.is_collapsed:
            self.plain = plain = PartiallyNoncentred(marginal, mode, at)
            mode, driver = plain.gaussian, self._driver(plain)
            if driver is not None:
                others = sorted({*range(plain.leading)} - {driver})
                warp, centre = fitted_warp(self, mode, plain.skewed, [driver, *others])
                mode = replace(mode, point=centre)
                self._changes.insert(0, warp)
        mode = self._straighten_scales(mode, warp) if self._scales else mode
        self.modes = [matched_gaussian(self, mode, plain.leading) if warp else mode]

    def _driver(self, plain: PartiallyNoncentred) -> int | None:
        """The coordinate on which the effects' skewness most depends, if it is worth taking out."""
        if plain.skewed < _LEAST_WARPED:
            return None
        driver = len(self._marginal.outer) + self._marginal.scales.last_sd
        return driver if driver < plain.gaussian.factor.size - plain.skewed else None

    def _straighten_scales(self, gaussian: Mode, warp: Warp | None) -> Mode:
        """Make each about a standard normal, with the correlations that they have at the mode."""
        own, point, factor = slice(self._scales), gaussian.point.copy(), gaussian.factor
        head, typical = factor.head.copy(), point.copy()
        root = head[own, own]
        if warp:
            # At 0, what the warp misses in each effect would add up, where in a draw it cancels.
            typical[len(warp.follow) :] = np.random.default_rng(0).standard_normal(len(warp.terms))
            if (driver := warp.drivers[0]) < self._scales:
                root[:, driver] /= np.hypot.reduce(root[:, driver]) * warp.whitening[0, 0]
        self._changes.insert(0, QuantileWarp.fitted(self, typical, root.T @ root))
        root /= np.hypot.reduce(root)
        point[own] = 0.0
        return replace(gaussian, point=point, factor=replace(factor, head=head))

    @property
    def cost(self) -> float:
        return self.plain.cost

    def _plain_points(self, points: Floats) -> tuple[Floats, Floats]:
        """With the log Jacobian."""
        value = np.zeros(points.shape[1])
        for change in self._changes:
            points, log_jacobian, _ = change(points)
            value += log_jacobian
        return points, value

    def values(self, points: Floats) -> Floats:
        points, log_jacobian = self._plain_points(points)
        return log_jacobian + self.plain.values(points)

    def gradient(self, points: Floats) -> tuple[Floats, Floats]:
        value, pulls = np.zeros(points.shape[1]), []
        for change in self._changes:
            points, log_jacobian, pull = change(points)
            value += log_jacobian
            pulls.append(pull)
        own, gradient = self.plain.gradient(points)
        for pull in reversed(pulls):
            pull(gradient)
        return value + own, gradient

    def centred(self, points: Floats, rng: np.random.Generator) -> Floats:
        """The model's centred parameters, then its scales. What was integrated out is drawn."""
        count, marginal = points.shape[1], self._marginal
        filled = np.pad(points, [(0, 0), (0, padded(count) - count)]) if count % 16 else points
        filled = self._plain_points(filled)[0]
        centred = self._to_centred(self.plain.free_values(filled, rng))[:, :count]
        own = filled[len(marginal.outer) : self._scales, :count]
        centred[marginal.scales.layout.model.size :] = marginal.scales.centred(own)
        return centred

    @cached_property
    def _to_centred(self) -> Affine:
        """With empty rows for the scales, which spares a copy of many draws."""
        given, model = self._parametrisation, self._parametrisation.layout.model
        matrix, shift = given.parameters.restrict(given.to_centred)
        more = model.parameter_count - model.size
        return Affine(stack([matrix, np.zeros((more, matrix.shape[1]))]), np.pad(shift, (0, more)))


def _variance_share(marginal: Marginal, mode: Mode) -> VarianceShare | None:
    """For a free sigma beside a serial term, or beside more shrunk slopes than rows."""
    model, free = marginal.scales.layout.model, marginal.scales.parameters.free
    rows = model.design.rows_used
    wide = [[p.start] for p in model.penalties if len(p.effects) >= rows and not p.is_horseshoe]
    for positions in [[model.serial.start, model.serial.start + 1]] if model.serial else wide:
        own = np.flatnonzero(np.isin(free + model.size, positions)) + 1
        if len(marginal.outer) and len(own) == len(positions):
            return VarianceShare.of([0, *own.tolist()], mode)
    return None
