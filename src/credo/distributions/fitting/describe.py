"""Which family suits a column: fit those that could, and rank them."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from credo.archive.saveable import Saveable
from credo.display.plots import canvas
from credo.display.summary import Summarised, Summary, TextTable, harmless, number
from credo.distributions.continuous.beta import Beta
from credo.distributions.continuous.exponential import Exponential
from credo.distributions.continuous.gamma import Gamma
from credo.distributions.continuous.half_cauchy import HalfCauchy
from credo.distributions.continuous.half_normal import HalfNormal
from credo.distributions.continuous.inverse_gamma import InverseGamma
from credo.distributions.continuous.laplace import Laplace
from credo.distributions.continuous.log_logistic import LogLogistic
from credo.distributions.continuous.log_normal import LogNormal
from credo.distributions.continuous.logistic import Logistic
from credo.distributions.continuous.normal import Normal
from credo.distributions.continuous.student_t import StudentT
from credo.distributions.continuous.uniform import Uniform
from credo.distributions.continuous.weibull import Weibull
from credo.distributions.core.domains import REAL
from credo.distributions.core.family import Parametric
from credo.distributions.core.univariate_display import PLOTTED_VALUES, Histogram, draw
from credo.distributions.counts.bernoulli import Bernoulli
from credo.distributions.counts.binomial import Binomial
from credo.distributions.counts.geometric import Geometric
from credo.distributions.counts.negative_binomial import NegativeBinomial
from credo.distributions.counts.poisson import Poisson
from credo.distributions.derived.mixture import Mixture
from credo.errors import DataError, FitError, quoted
from credo.numerics.arrays import Floats
from credo.numerics.keywords import strict
from credo.statistics.batch import Batch
from credo.statistics.dataset import Observations
from credo.statistics.moments import Tally

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CONTINUOUS: tuple[type[Parametric], ...] = (
    *(Normal, StudentT, Logistic, Uniform, LogNormal, Gamma, InverseGamma, Beta),
    *(Exponential, HalfNormal, HalfCauchy, Weibull, LogLogistic, Laplace),
)
_COUNTING: tuple[type[Parametric], ...] = (Poisson, NegativeBinomial, Binomial, Geometric)
# Whole numbers with this spread, or far from 0, may be rounded measurements: densities compete.
_ROUNDED_SD = 3.0
# Past this spread, the density at a whole number is its mass, and much quicker to find.
_FINE_SD = 1000.0
# Lilliefors's 1% point for √n times the gap, and a gap too small to matter at any n.
_GAP_BY_CHANCE, _SMALL_GAP = 1.05, 0.02


class Candidate(NamedTuple):
    """A fitted family. ``gap`` is the largest distance between its cdf and the data's."""

    distribution: Parametric | Mixture
    loglik: float
    aic: float
    gap: float


@dataclass(frozen=True, repr=False, eq=False)
class Description(Summarised, Saveable):
    """A column's fitted families, best first, and why any others were left out.

    Of the values it keeps only a histogram, and the least, the median and the most.
    """

    column: str
    rows: float
    mean: float
    sd: float
    candidates: tuple[Candidate, ...]
    notes: tuple[str, ...]
    _landmarks: tuple[float, ...]
    _histogram: Histogram

    @property
    def best(self) -> Parametric | Mixture:
        """The family with the lowest AIC."""
        return self.candidates[0].distribution

    def summary(self) -> Summary:
        least, median, most = (number(x, self.sd / 10) for x in self._landmarks)
        best, mean = self.candidates[0], number(self.mean, self.sd / 10)
        rows = [
            [_named(c.distribution), f"{c.loglik:,.1f}", f"{c.aic - best.aic:,.1f}", f"{c.gap:.1%}"]
            for c in self.candidates
        ]
        return Summary(
            f"{quoted([self.column])}: {self.rows:,.10g} rows, mean {mean}, "
            f"sd {number(self.sd)}, median {median}, from {least} to {most}",
            [
                TextTable(["fit", "log-likelihood", "AIC above best", "largest cdf gap"], rows),
                self._verdict(),
                *self.notes,
            ],
        )

    def _verdict(self) -> str:
        best, *others = self.candidates
        name = type(best.distribution).__name__
        if best.gap > max(_GAP_BY_CHANCE / math.sqrt(self.rows), _SMALL_GAP):
            return (
                f"{name} ranks first but fits poorly: its cdf misses the data's by {best.gap:.1%}, "
                "which is more than chance explains. Plot it, and look for groups or rounding."
            )
        close = [type(c.distribution).__name__ for c in others if c.aic - best.aic < 2]
        ties = f" The data cannot tell it from {' or '.join(close)}." if close else ""
        humps = " It has two humps, so look for two groups." * (name == "Mixture")
        return f"{name} fits best.{ties}{humps}"

    def record(self) -> dict[str, object]:
        """The same facts as plain data."""
        fits = [
            {
                "family": type(fit).__name__,
                "parameters": fit.record() if isinstance(fit, Mixture) else fit._arguments(),
                "loglik": loglik,
                "aic": aic,
                "gap": gap,
            }
            for fit, loglik, aic, gap in self.candidates
        ]
        facts = {name: getattr(self, name) for name in ("column", "rows", "mean", "sd", "notes")}
        return facts | {"fits": fits}

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the three best fits over a histogram of the data."""
        fits = [candidate.distribution for candidate in self.candidates[:3]]
        with canvas(ax) as axes:
            draw(axes, [(fit, [_named(fit)]) for fit in fits], self._histogram)
            axes.set_xlabel(harmless(self.column))
        return axes

    def _fields(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def _restore(cls, fields: dict[str, Any]) -> Self:
        candidates = tuple(Candidate(fit, *map(float, rest)) for fit, *rest in fields["candidates"])
        rows, mean, sd = (float(fields[name]) for name in ("rows", "mean", "sd"))
        marks, bars = tuple(map(float, fields["_landmarks"])), Histogram(*fields["_histogram"])
        if not (
            candidates
            and all(isinstance(each.distribution, Parametric | Mixture) for each in candidates)
            and rows > 0
            and len(marks) == 3
            and bars.edges[1:].shape == bars.shares.shape
        ):
            raise ValueError("its fits do not match its column")
        notes = tuple(map(str, fields["notes"]))
        return cls(str(fields["column"]), rows, mean, sd, candidates, notes, marks, bars)


@strict
def describe(data: object, column: str | None = None, weights: object = None) -> Description:
    """Fit each family that suits an array, or a table's ``column``, and rank the fits by AIC.

    >>> import credo
    >>> describe(credo.LogNormal(0, 1).sample(500, rng=0)).best
    LogNormal(...)
    """
    observed = Observations.read(data, weights, column)
    observed.require(REAL, "a column", verb="describe")
    moments = observed.moments
    if moments.low == moments.high:
        raise DataError(
            f"{quoted([observed.name])} is constant: every value is {moments.low:.15g}. "
            "There is no spread to describe, so choose another column."
        )
    whole = max(-moments.low, moments.high) < 2**52 and observed.reduce(
        lambda rows: bool((rows.x == np.floor(rows.x)).all()), min
    )
    shape, candidates, notes = _shape(observed), [], [observed.note]
    for family in _suitable(observed, whole):
        try:
            with np.errstate(all="ignore"):
                fit = family._fit(observed)
        except FitError as error:
            notes.append(f"{family.__name__} is left out. {str(error).split('. ')[0]}.")
            continue
        if not fit.note:  # A fit with a note is a limit, which another family already gives.
            candidates.append(_judge(fit, observed, shape, whole))
    if not all(candidate.distribution.discrete for candidate in candidates):
        candidates += _two_humps(observed, shape, whole, min(each.aic for each in candidates))
    if whole and not all(candidate.distribution.discrete for candidate in candidates):
        notes.append(
            "The values are whole, so each density is scored by its mass within ½ of them."
        )
    ranked = tuple(sorted(candidates, key=lambda candidate: candidate.aic))
    kept = tuple(filter(None, notes))
    marks, bars = tuple(shape.quantiles([0, 0.5, 1]).tolist()), Histogram.of(shape, moments.weight)
    return Description(
        observed.name, moments.weight, moments.mean, moments.sd, ranked, kept, marks, bars
    )


def _two_humps(observed: Observations, shape: Tally, whole: bool, aic: float) -> list[Candidate]:
    """A mixture of two normals, if it has two modes and clearly beats the best ``aic`` so far."""
    try:
        fit = Mixture.fit(shape.values, weights=shape.weights, starts=6, rng=0)
    except FitError:
        return []
    first, second = fit.components
    rises = np.diff(fit.logpdf(np.linspace(first.mean, second.mean, 200))) > 0
    if fit.note or not (rises[1:] & ~rises[:-1]).any():
        return []
    found = _judge(Mixture(fit.components, fit.weights), observed, shape, whole)
    # A mixture can fit chance bumps, so its three further parameters pay BIC's price.
    return [found] if found.aic + 3 * (math.log(observed.moments.weight) - 2) < aic else []


def _named(fit: Parametric | Mixture) -> str:
    if not isinstance(fit, Mixture):
        return fit._call()
    parts = zip(fit.weights, fit.components, strict=True)
    return " + ".join(f"{w:.0%} Normal({number(d.mean, d.sd)}, {number(d.sd)})" for w, d in parts)


def _shape(observed: Observations) -> Tally:
    """A sketch of the data that reaches its two extremes."""
    ends = np.array([observed.moments.low, observed.moments.high])
    return observed.sketch(PLOTTED_VALUES).merge(
        Tally(ends, np.full(2, 1e-12 * observed.moments.weight))
    )


def _suitable(observed: Observations, whole: bool) -> list[type[Parametric]]:
    moments = observed.moments
    counts = whole and moments.low >= 0
    if counts and moments.high == 1:
        return [Bernoulli]
    measured = not counts or moments.sd >= _ROUNDED_SD or moments.low > 10 * moments.sd
    return [
        *_COUNTING * counts,
        *(f for f in CONTINUOUS * measured if observed.within(f.observable)),
    ]


def _judge(
    fit: Parametric | Mixture, observed: Observations, shape: Tally, whole: bool
) -> Candidate:
    def log_masses(x: Floats) -> Floats:
        binned = whole and not fit.discrete and observed.moments.sd < _FINE_SD
        return np.asarray(fit._log_between(x - 0.5, x + 0.5) if binned else fit.logpdf(x))

    def total(rows: Batch) -> float:
        x, weights = Tally.of(rows.x, rows.weights) if whole else (rows.x, rows.weights)
        return float(np.sum(log_masses(x) * (1.0 if weights is None else weights)))

    loglik = observed.reduce(total, lambda first, second: first + second)
    after = np.cumsum(shape.weights) / shape.weights.sum()
    before, reach = after - shape.weights / shape.weights.sum(), 0.5 * whole
    gaps = fit.cdf(shape.values + reach) - after, fit.cdf(shape.values - reach) - before
    free = 5 if isinstance(fit, Mixture) else len(fit.parameters)
    return Candidate(fit, loglik, 2 * free - 2 * loglik, float(np.max(np.abs(gaps))))
