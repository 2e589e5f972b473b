"""What Gaussian and Student-t processes share, which is all but their degrees of freedom."""

import copy
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from credo.archive.saveable import Saveable
from credo.display.summary import Summarised, Summary
from credo.distributions.core.base import Shape
from credo.distributions.core.domains import POSITIVE, REAL
from credo.errors import DataError, ParameterError, require_choice
from credo.inference.diagnostics.verdict import Diagnostics
from credo.inference.hmc.sampler import Effort
from credo.numerics.arrays import Floats, Seed, frozen, generator
from credo.numerics.linalg import lapack
from credo.numerics.threads import using_threads
from credo.processes import fitting, views
from credo.processes.algebra import Covariance, restore
from credo.processes.backtest import Backtest
from credo.processes.fitting import LearnedSettings
from credo.processes.hyperparameters import checked, listed
from credo.processes.inputs import TrainingRows, read_inputs
from credo.processes.state import ProcessState
from credo.statistics.moments import Moments

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_PERIODS = 8


class Process(Saveable, Summarised):
    """A distribution over functions. ``fit`` and ``update`` return one that has seen rows."""

    _df: float

    def __init__(self, covariance: Covariance | None, mean: float | None, period: Any) -> None:
        if not (covariance is None or isinstance(covariance, Covariance)):
            raise ParameterError(
                "covariance must come from credo.covariances, as in covariances.Matern52(), not "
                f"{str(covariance)[:60]}."
            )
        self._template = covariance
        self._mean = None if mean is None else REAL.check(type(self).__name__, "mean", mean)
        if np.ndim(self._mean):  # type: ignore[arg-type]
            raise ParameterError("mean must be one number. Subtract any other mean from y.")
        self._periods = None if period is None else _periods(period)
        if self._periods and covariance is not None:
            raise ParameterError(
                "period adds seasons to the default covariance. Add a Periodic term to your own."
            )
        self._state: ProcessState | None = None

    def fit(
        self,
        x: Any,
        y: Any,
        *,
        data: Any = None,
        weights: Any = None,
        method: str | None = None,
        effort: float = 1.0,
        rng: Seed = None,
        threads: int | None = None,
    ) -> Self:
        """Learn the covariance's free settings from these rows, and condition on them.

        ``x`` holds numbers or dates, with a column for each input, or names columns of ``data``.
        Rows that miss a value are left out. ``method="posterior"`` draws the settings from their
        posterior, for up to 300 rows, and predictions then average over those draws. Left
        out, the method is "mle", but a Gaussian process with the default covariance draws its
        settings on under 30 rows.
        """
        if method is not None:
            require_choice("method", method, ["mle", "posterior"])
        source = (
            None if method == "mle" else generator(0 if rng is None and method is None else rng)
        )
        rows = TrainingRows.read(x, y, data, weights)
        if not len(rows.y):
            raise DataError("There is no row with a value for every input and for the outcome.")
        mean = Moments.of(np.sort(rows.y)).mean if self._mean is None else self._mean
        with using_threads(threads), lapack.threads_for(len(rows.y)):
            learned = fitting.fit(
                self._template,
                self._periods,
                rows,
                mean,
                self.df,
                source,
                Effort.checked(effort, None),
                asked=method is not None,
            )
            return self._holding(ProcessState.of(rows, learned, mean, self.df, len(rows.y)))

    @property
    def df(self) -> float:
        """The degrees of freedom, which are infinite for a Gaussian process."""
        return self._df

    def _holding(self, state: ProcessState) -> Self:
        process = copy.copy(self)
        process._state = state
        return process

    @property
    def _fitted(self) -> ProcessState:
        if self._state is None:
            raise ParameterError(f"This {type(self).__name__} has seen no rows. Call fit first.")
        return self._state

    def update(self, x: Any, y: Any, *, data: Any = None, weights: Any = None) -> Self:
        """Condition on more rows at the same hyperparameters, in time n² for each row."""
        if self._state is None:
            return self.fit(x, y, data=data, weights=weights)
        more = TrainingRows.read(x, y, data, weights, self._state.rows.inputs)
        return self._holding(self._state.extended(more))

    def predict(self, new: Any, *, noise: bool = True, joint: bool = False) -> Any:
        """The distribution of a new row at each point or, without ``noise``, of the function.

        It is a batch with a member for each point or, with ``joint``, one distribution of them all.
        Before ``fit`` it is the prior's.
        """
        if self._state is not None:
            return self._state.predict(self._state.rows.inputs.read(new), noise, joint)
        if self._template is None:
            raise ParameterError("Call fit first, or give a covariance with every setting.")
        inputs, x = read_inputs(new)
        rows, known = (
            TrainingRows(inputs, "y", x[:0], np.empty(0), 0),
            self._template._complete(inputs.names),
        )
        return ProcessState.of(
            rows, LearnedSettings(known, 0.0), self._mean or 0.0, self.df, 0
        ).predict(x, noise, joint)

    def predict_mean(self, new: Any) -> Floats:
        """``predict(new).mean`` alone, which is far quicker after a fit to many rows."""
        return self._fitted.means(self._fitted.rows.inputs.read(new))

    def sample(
        self, new: Any, size: int | Shape | None = None, *, noise: bool = False, rng: Seed = None
    ) -> Floats:
        """Whole functions at these points, with the axes of ``size`` first."""
        return np.asarray(self.predict(new, noise=noise, joint=True).sample(size, rng))

    def bands(self, new: Any, *, noise: bool = True, prob: float = 0.95, keep: bool = False) -> Any:
        """A table of each point's mean, lower and upper, which are missing where an input is.

        ``keep`` puts the columns of ``new`` first.
        """
        x = self._fitted.rows.inputs.read(new, gaps=True)
        return views.band_table(new, self._fitted.bands(x, noise, prob), keep)

    def loo(self) -> Any:
        """The distribution of each row of ``y`` given all the others, in closed form."""
        return self._fitted.leave_one_out()

    @property
    def prior(self) -> Self:
        """The process at the best hyperparameters, before it has seen any rows."""
        rows, learned = self._fitted.rows, LearnedSettings(*self._fitted.learned[:3])
        empty = rows._replace(x=rows.x[:0], y=rows.y[:0], dropped=0)
        return self._holding(ProcessState.of(empty, learned, self._fitted.best.mean, self.df, 0))

    @property
    def covariance(self) -> Covariance | None:
        """The covariance as it was given, or after a fit, with the settings that were learned."""
        return self._template if self._state is None else self._state.learned.covariance

    @property
    def mean(self) -> float | None:
        """The prior mean of the function, which is that of ``y`` unless it was given."""
        return self._mean if self._state is None else self._state.best.mean

    @property
    def x(self) -> Floats:
        """The inputs of the rows that were used, with dates as days since 1970."""
        return frozen(self._fitted.rows.x)

    @property
    def y(self) -> Floats:
        return frozen(self._fitted.rows.y)

    @property
    def log_evidence(self) -> float:
        """The log density of ``y``, in its own units, at the best hyperparameters."""
        return self._fitted.best.log_evidence

    @property
    def hyperparameters(self) -> dict[str, float]:
        """Every setting of the covariance, by name."""
        return views.hyperparameters(self._fitted)

    @property
    def draws(self) -> dict[str, Floats]:
        """After ``method="posterior"``, each learned setting's draws, as (chains, draws)."""
        return views.draws_by_name(self._fitted)

    @property
    def diagnostics(self) -> Diagnostics | None:
        """The checks on the posterior over the hyperparameters, if one was drawn."""
        return None if self._state is None else self._state.learned.diagnostics

    @property
    def backtest(self) -> Backtest | None:
        """How a default with seasons forecast the last rows of its fit from those before."""
        return self._fitted.learned.backtest

    def summary(self) -> Summary:
        return views.summarise(self._state, self._template, self.df)

    def record(self) -> dict[str, Any]:
        """The summary's numbers, for JSON."""
        return views.record(self._fitted)

    def plot(
        self, new: Any = None, *, along: Any = None, prob: float = 0.95, ax: "Axes | None" = None
    ) -> Any:
        """The mean with bands for the function and for new rows, over the data and out to ``new``.

        With several inputs, there is a panel ``along`` each, with the others at their medians.
        """
        from credo.processes.plot import plot

        return plot(self._fitted, new, along, prob, ax)

    def _arguments(self) -> dict[str, Any]:
        covariance = self._template and self._template._record()
        return {"covariance": covariance, "mean": self._mean, "period": self._periods}

    def _fields(self) -> dict[str, Any]:
        return {"arguments": self._arguments(), "state": self._state and self._state.fields()}

    @classmethod
    def _restore(cls, fields: dict[str, Any]) -> Self:
        template, state = fields["arguments"]["covariance"], fields["state"]
        process = cls(**fields["arguments"] | {"covariance": template and restore(template)})
        return process._holding(ProcessState.restore(state, process.df)) if state else process


def _periods(period: Any) -> tuple[float, ...]:
    periods = {checked("A process", "period", own, POSITIVE) for own in listed(period)}
    if not all(isinstance(own, float) for own in periods) or len(periods) > MOST_PERIODS:
        raise ParameterError(f"period must be a number, or a list of up to {MOST_PERIODS}.")
    return tuple(sorted(periods))
