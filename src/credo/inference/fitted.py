"""The result of any fit: its parameters by name, their intervals and tests, and their table."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from credo.archive.saveable import Saveable
from credo.data.frames import frame_like
from credo.display.summary import Summarised, TextTable, cell, chance
from credo.errors import LimitError, ParameterError, require_choice
from credo.inference.answer import Answer
from credo.inference.diagnostics.verdict import Diagnostics
from credo.inference.profile import LikelihoodRatio, Profile
from credo.inference.results import ByName, column, hdi, mean_and_sd, quantiles
from credo.numerics.arrays import Flags, Floats, Integers, frozen, tails
from credo.numerics.threads import ranges, serial_blas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_COVARIANCES, _LEAST_DISTINCT = 8192, 100


class Fitted(Summarised, Saveable):
    """An ``answer`` that ``method`` found. ``prob`` is the probability in each printed interval.

    A model says what its printed parameters are, and a *position* is an index among those.
    """

    answer: Answer
    method: str
    prob: float

    @property
    @abstractmethod
    def _names(self) -> Sequence[str]:
        """The name at each position."""

    @property
    @abstractmethod
    def _fixed(self) -> Mapping[int, float]:
        """The value at each position that was fixed."""

    @property
    @abstractmethod
    def _kind(self) -> str:
        """The library of the frame that was fitted."""

    @abstractmethod
    def _profile(self) -> Profile | None:
        """That of a point estimate, unless it was loaded and so has no rows."""

    @abstractmethod
    def _prior_texts(self, positions: list[int]) -> list[str]:
        """Each parameter's prior in brief, with a star on a default."""

    @abstractmethod
    def _verdict(self) -> str:
        """One line on how far to trust the fit."""

    @cached_property
    def shown(self) -> Integers:
        """The positions of the parameters that users see, in the order that they see them."""
        return frozen(np.arange(len(self._names)))

    def _to_printed(self, centred: Floats) -> Floats:
        """New columns of printed parameters, from columns of centred ones."""
        return centred.copy()

    def _signed(self, positions: Integers) -> Flags | None:
        """Which parameters may take either sign, if tables are to give the chance of each."""
        return None

    def _point_intervals(self, positions: Integers, prob: float) -> Floats:
        """The ends (2, positions) that tables give for a point estimate."""
        return np.array([self.interval(self._names[j], prob) for j in positions.tolist()]).T

    @property
    def diagnostics(self) -> Diagnostics:
        return self.answer.diagnostics

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader should know about this fit."""
        return tuple(filter(None, self.answer.notes))

    @property
    def loglik(self) -> float:
        """The log likelihood at a point estimate, with all its constants."""
        if self.answer.estimate is None:
            raise ParameterError('A posterior has no one log likelihood. Use method="mle".')
        return self.answer.loglik

    def _printed(self, centred: Floats) -> Floats:
        printed = self._to_printed(centred.reshape(len(centred), -1)).reshape(centred.shape)
        for position, value in self._fixed.items():
            printed[position] = value
        return frozen(printed)

    @cached_property
    def printed(self) -> Floats:
        """Draws of the printed parameters, as (parameters, draws, chains)."""
        return self._printed(self.answer.centred)

    def _by_name(self, figures: Sequence[object] | Floats) -> ByName[Any]:
        names = self._names
        return ByName([(names[j], figures[j]) for j in self.shown.tolist()])

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        if self.answer.estimate is not None and self.answer.errors is not None:
            means, sds = self._printed(self.answer.estimate), self.answer.errors.copy()
        elif self.answer.moments is not None:
            means, sds = self.answer.moments.copy()
        else:
            means, sds = mean_and_sd(self.printed.reshape(len(self.printed), -1))
        for position in self._fixed:
            sds[position] = 0.0
        return means, sds

    @cached_property
    def coef(self) -> ByName[float]:
        """Each parameter's posterior mean, or its estimate."""
        return self._by_name(self._moments[0].tolist())

    @cached_property
    def sd(self) -> ByName[float]:
        """Each parameter's posterior sd, or its standard error, which is NaN on a bound."""
        return self._by_name(self._moments[1].tolist())

    @cached_property
    def draws(self) -> ByName[Floats]:
        """Each parameter's equally weighted posterior draws, as (chains, draws)."""
        if self.answer.estimate is not None:
            raise ParameterError(f'method="{self.method}" has no draws. Use the default method.')
        return self._by_name(self.printed.swapaxes(1, 2))

    @cached_property
    def cov(self) -> Floats:
        """The covariance, in the order of ``coef``. For "mle" it is the inverse information."""
        if len(self.shown) > MOST_COVARIANCES:
            raise LimitError(
                f"cov takes at most {MOST_COVARIANCES:,} parameters, not {len(self.shown):,}. "
                "Use numpy.cov on the draws of those that you need."
            )
        errors = self._moments[1][self.shown]
        with np.errstate(all="ignore"):
            covariance: Floats = errors[:, None] * self._correlation() * errors
        return frozen(covariance)

    def _correlation(self) -> Floats:
        if (known := self.answer.correlation) is not None:
            return known.take(self.shown, 0).take(self.shown, 1)
        draws = self.printed[self.shown].reshape(len(self.shown), -1)
        if self.answer.estimate is not None and 2 * len(self.printed) > draws.shape[1]:
            raise LimitError(
                f"This point estimate keeps no covariance of its {len(draws):,} parameters. Use "
                "the default method, or if it was loaded, fit it again."
            )
        means, sds = mean_and_sd(draws)
        scores = np.nan_to_num((draws - means[:, None]) / sds[:, None])
        return np.asarray(scores @ scores.T / (draws.shape[1] - 1))

    @cached_property
    def _positions(self) -> ByName[int]:
        return self._by_name(range(len(self._names)))

    @cached_property
    def _profiled(self) -> dict[tuple[str, float], tuple[float, float]]:
        """The profile intervals that have been found, by name and probability."""
        return {}

    def interval(self, name: str, prob: float | None = None) -> tuple[float, float]:
        """A parameter's equal-tailed posterior interval, or a point estimate's profile interval.

        >>> import credo
        >>> fit = credo.estimate(credo.Poisson, [0, 0, 0], method="mle")
        >>> [round(end, 4) for end in fit.interval("rate")]
        [0.0, 0.6402]
        """
        tails(prob := self.prob if prob is None else prob)
        if name not in self.coef:
            require_choice("parameter", name, self.coef)
        if (position := self._positions[name]) in self._fixed:
            return self.coef[name], self.coef[name]
        if self.answer.estimate is None:
            low, high = self._posterior_intervals(np.array([position]), prob)[:, 0].tolist()
            return low, high
        if (key := (name, float(prob))) not in self._profiled:
            profile = self._live(f"the {100 * prob:.4g}% profile interval")
            with serial_blas():
                self._profiled[key] = profile.ends(position, profile.fall(prob))
        return self._profiled[key]

    def hdi(self, name: str, prob: float | None = None) -> tuple[float, float]:
        """The shortest interval that holds ``prob`` of a parameter's draws."""
        require_choice("parameter", name, self.coef)
        return hdi(self.draws[name], self.prob if prob is None else prob)

    def plot_joint(self, first: str, second: str, *, ax: "Axes | None" = None) -> "Axes":
        """The regions that hold 50, 80 and 95% of two parameters' joint posterior."""
        from credo.inference.plots import plot_joint

        for name in (first, second):
            require_choice("parameter", name, self.coef)
        draws = np.array([self.draws[name].ravel() for name in (first, second)])
        if first == second or min(len(np.unique(each)) for each in draws) < _LEAST_DISTINCT:
            raise ParameterError("A joint plot needs two parameters that vary continuously.")
        return plot_joint(draws, (first, second), ax)

    def test(self, values: Mapping[str, Any] | None = None, /, **fixed: Any) -> LikelihoodRatio:
        """The likelihood-ratio test of fixing some parameters, by keyword or in a dict.

        >>> import credo
        >>> fit = credo.estimate(credo.Categorical, [0, 1, 2], [10, 25, 25], method="mle")
        >>> fit.test(p=[1 / 3, 1 / 3, 1 / 3])
        LikelihoodRatio(statistic=8.451, df=2, p_value=0.0146)
        """
        if self.method != "mle":
            raise ParameterError('A likelihood-ratio test needs method="mle".')
        fixed = {**values, **fixed} if isinstance(values, Mapping) else fixed
        given = fixed and all(value is not None for value in fixed.values())
        if not (given and isinstance(values, Mapping | None)):
            example = {next(iter(self.coef)): 1}
            raise ParameterError(f"Give the values to test, as in test({example}).")
        fixed = {name: float(v) if isinstance(v, Real) else v for name, v in fixed.items()}
        with serial_blas():
            return self._live("a test").test(fixed)

    def _live(self, what: str) -> Profile:
        if (profile := self._profile()) is None:
            raise ParameterError(
                f"A loaded fit holds no rows, so it cannot give {what}. Fit it again."
            )
        return profile

    def _blocks(self, positions: Integers) -> Iterable[Floats]:
        """Copies of the draws, a few parameters at a time."""
        for start, stop in ranges(len(positions), 256):
            yield self.printed[positions[start:stop]].reshape(stop - start, -1)

    @np.errstate(all="ignore")
    def _posterior_intervals(self, positions: Integers, prob: float) -> Floats:
        levels, (means, sds) = np.array(tails(prob)), self._moments
        ends = [np.empty((2, 0)), *(quantiles(block, levels) for block in self._blocks(positions))]
        return np.where(sds[positions] == 0, means[positions], np.hstack(ends))

    def _columns(self, prob: float | None, which: Iterable[int] | None = None) -> dict[str, Any]:
        """The figures of the parameters at the positions ``which``, or of all that are shown."""
        tails(prob := self.prob if prob is None else prob)
        positions = self.shown if which is None else np.fromiter(which, np.intp)
        sampled, names = self.answer.estimate is None, self._names
        ends = (self._posterior_intervals if sampled else self._point_intervals)(positions, prob)
        keys = [*(("mean", "sd") if sampled else ("estimate", "se")), "lower", "upper"]
        figures = [*(moment[positions] for moment in self._moments), *ends]
        columns: dict[str, Any] = {"parameter": [names[j] for j in positions.tolist()]}
        columns |= zip(keys, figures, strict=True)
        if sampled and (signed := self._signed(positions)) is not None:
            above = [np.empty(0), *((block > 0).mean(axis=1) for block in self._blocks(positions))]
            return columns | {"p_positive": np.where(signed, np.concatenate(above), math.nan)}
        return columns

    def table(self, prob: float | None = None) -> Any:
        """Every parameter in a frame like the data's: its mean or estimate, sd and interval."""
        return frame_like(self._kind, self._columns(prob))

    def __getitem__(self, name: str) -> np.ndarray:
        """A column of ``table()``. "estimate" and "sd" work under every method."""
        return column(self._columns(None), name)

    def _parameter_table(
        self, prob: float, positions: list[int], left_out: Mapping[int, int]
    ) -> TextTable:
        """The summary's table, which says how many rows are ``left_out`` after some positions."""
        columns, priors = self._columns(prob, positions), self._prior_texts(positions)
        header = ["", *[*columns][1:3], *(f"{100 * level:.4g}%" for level in tails(prob))]
        header += ["P(>0)"] * ("p_positive" in columns) + ["prior"] * any(priors)
        rows = []
        for position, prior, name, *all_ in zip(positions, priors, *columns.values(), strict=True):
            value, sd, low, high, *above = all_
            # A skewed interval has a short side, and a parameter on a bound has no error.
            with np.errstate(invalid="ignore"):
                sides = [side for side in (sd, value - low, high - value) if 0 < side < math.inf]
            beside = min(sides, default=low / 10 if 0 < low < high else 0.0)
            row = [name, *(cell(figure, beside) for figure in (value, sd, low, high))]
            row += [chance(each) if sd else "" for each in above]
            rows.append(row + [prior] * any(priors))
            if left_out.get(position):
                rows.append([f"... {left_out[position]:,} more", *[""] * (len(header) - 1)])
        return TextTable(header, rows, remarks=any(priors))

    def _record(self) -> dict[str, Any]:
        """The part of ``record()`` that every fit has."""
        names, _, _, *figures = (columns := self._columns(None)).values()
        lists = dict(zip([*columns][3:], (each.tolist() for each in figures), strict=True))
        lists["priors"] = self._prior_texts(self.shown.tolist())
        checks, answer = self.answer.diagnostics, self.answer
        return {
            "coef": self.coef,
            "sd": self.sd,
            "prob": self.prob,
            **{key: dict(zip(names, values, strict=True)) for key, values in lists.items()},
            **({} if answer.estimate is None else {"loglik": self.loglik}),
            **({} if answer.inherited is None else {"update_error": answer.inherited}),
            "diagnostics": {"ok": checks.ok, **vars(checks), "verdict": self._verdict()},
            "notes": self.notes,
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return self._restore, (self._fields(),)
