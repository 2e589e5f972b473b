"""The posterior: by rejection where that passes its check, or else from the shared engine."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from credo.estimation.answer import Answer
from credo.estimation.density import Density, Uncentred
from credo.estimation.frame import Frame
from credo.estimation.model import Model
from credo.estimation.peaks import Peak, find_peaks, no_peak, other_mode
from credo.estimation.priors import Priors
from credo.inference.engine import infer
from credo.inference.hmc.sampler import Effort, Posterior
from credo.inference.rejection import sample_by_rejection
from credo.inference.results import mean_and_sd, quantiles
from credo.numerics.arrays import Floats
from credo.numerics.linalg.curvature import Curvature
from credo.numerics.optimize.newton import Mode


def posterior(model: Model, priors: Priors, effort: Effort, rng: np.random.Generator) -> Answer:
    density = Density(model, priors.by_name, jacobian=True)
    peaks = find_peaks(density)
    if not peaks[0].converged and Uncentred.suits(density):
        peaks = find_peaks(density := Uncentred(model, priors.by_name, jacobian=True))
    if not peaks[0].converged:
        raise no_peak(peaks[0], "posterior has no peak, and may not exist")
    found = _draws(peaks, effort, rng)
    offsets = found.draws.reshape(len(found.draws), -1)
    extremes = np.unique([offsets.argmin(axis=1), offsets.argmax(axis=1)])
    if finer := model.refined(offsets[:, extremes]):
        return posterior(finer, priors, effort, rng)
    draws = density.from_offsets(offsets)
    means, sds = mean_and_sd(draws)
    scores = np.nan_to_num((draws - means[:, None]) / sds[:, None])
    # Means keep a vector's constraints. Medians keep the ratios that tie skewed scalars together.
    central = means if model.layout.vector else quantiles(draws.copy(), np.array(0.5))
    return Answer(
        model.layout,
        means,
        sds,
        scores @ scores.T / (draws.shape[1] - 1),
        model.layout.member(central),
        priors,
        model.weight,
        found.diagnostics,
        (model.note, other_mode(peaks)),
        draws=draws.reshape(-1, *found.draws.shape[1:]),
    )


def _draws(peaks: list[Peak], effort: Effort, rng: np.random.Generator) -> Posterior:
    pieces, size = _Overlaid.of(peaks), peaks[0].frame.size
    keep = partial(pieces.offsets, rng)
    found = None
    if len(pieces.modes) == 1 and pieces.cost <= 5e-5:
        found = sample_by_rejection(pieces.value, size, pieces.cost, keep, effort.draws, rng)
    return (found and Posterior(found.centred, found.diagnostics)) or infer(
        pieces.target, pieces.modes, rng, keep=keep, effort=effort
    )


def _mode(frame: Frame, peak: Peak) -> Mode:
    """A peak in the coordinates of ``frame``."""
    point = np.linalg.solve(frame.axes, peak.frame.centre - frame.centre).astype(float)
    change = np.linalg.solve(peak.frame.axes, frame.axes)
    factor = Curvature.dense(change.T @ change).factor()
    assert factor is not None
    return Mode(point, peak.value + _log_volume(frame), factor, "converged", np.zeros_like(point))


@dataclass(frozen=True)
class _Overlaid:
    """The smooth pieces of a density, each about its own peak, laid on top of one another.

    Their sum has no jump for a trajectory to meet. A draw from it belongs to each piece in
    proportion to that piece's part of the sum. Unless a prior is a mixture, there is one piece.
    """

    frames: list[Frame]
    log_volumes: Floats
    modes: list[Mode]

    @classmethod
    def of(cls, peaks: list[Peak]) -> "_Overlaid":
        frames: dict[Density, Frame] = {}
        modes: list[Mode] = []
        for peak in peaks:
            frame = frames.setdefault(peak.frame.density, peak.frame)
            if frame is not peak.frame or not modes:
                modes.append(_mode(frame, peak))
        volumes = np.array([[_log_volume(frame)] for frame in frames.values()])
        return cls([*frames.values()], volumes, modes)

    @property
    def target(self) -> "Frame | _Overlaid":
        return self if len(self.frames) > 1 else self.frames[0]

    @property
    def cost(self) -> float:
        return sum(frame.cost for frame in self.frames)

    def _parts(self, points: Floats) -> Floats:
        return np.array([frame.value(points) for frame in self.frames]) + self.log_volumes

    def value(self, points: Floats) -> Floats:
        return np.asarray(np.logaddexp.reduce(self._parts(points)))

    def gradient(self, points: Floats) -> tuple[Floats, Floats]:
        values, slopes = zip(*(frame.gradient(points) for frame in self.frames), strict=True)
        parts = np.array(values) + self.log_volumes
        total = np.logaddexp.reduce(parts)
        shares = np.exp(parts - total)[:, None]
        return total, np.where(shares > 0, shares * np.array(slopes), 0.0).sum(axis=0)

    def offsets(self, rng: np.random.Generator, points: Floats) -> Floats:
        each = [frame.density.offsets(frame.points(points)) for frame in self.frames]
        if len(each) == 1:
            return each[0]
        parts = self._parts(points)
        chosen = (parts + rng.gumbel(size=parts.shape)).argmax(axis=0)
        return np.asarray(np.take_along_axis(np.array(each), chosen[None, None], axis=0)[0])


def _log_volume(frame: Frame) -> float:
    return float(np.linalg.slogdet(frame.axes).logabsdet)
