"""A fitted regression, with the methods that answer questions about it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from credo.errors import ParameterError, require_choice
from credo.files import PathLike
from credo.numerics.arrays import Seed
from credo.numerics.threads import serial_blas, using_threads
from credo.regression.fit import FittedRegression
from credo.regression.predict import Predictions

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from credo.analysis.checks.check import Checks
    from credo.analysis.checks.sensitivity import Sensitivity
    from credo.analysis.comparison.evidence import Evidence
    from credo.analysis.comparison.loo import Loo
    from credo.analysis.curves import Curve
    from credo.analysis.effects import Effects
    from credo.analysis.ratios import Ratios

PLOTS = "coefficients", "effects", "checks", "traces", "groups"


@contextmanager
def working(threads: int | None) -> Iterator[None]:
    """Apply a ``threads=`` argument. Far draws may overflow, which shows in the results."""
    with using_threads(threads), serial_blas(), np.errstate(all="ignore"):
        yield


class Regression(FittedRegression):
    """What ``credo.regress`` returns. ``prob`` is the probability in each printed interval.

    A loaded model holds no rows, so the methods that need them take them as ``data``.
    """

    def _prob(self, prob: float | None) -> float:
        return self.prob if prob is None else prob

    def predict(
        self,
        new: Any = None,
        *,
        interval: str | None = None,
        groups: str = "own",
        prob: float | None = None,
        keep: bool = False,
        to: PathLike | None = None,
        rng: Seed = 0,
        threads: int | None = None,
    ) -> Any:
        """Predict each row of ``new``, or of the table that was fitted.

        The columns are ``mean``, ``lower`` and ``upper``. The interval is for the mean, or, with
        ``interval="outcome"``, for a new outcome. An outcome with several levels gets the
        probability of each, and bounds only if an ``interval`` is named. A row with a missing
        value gets missing predictions. ``keep`` puts the table's own columns first, and ``to``
        writes the result to a file (or "-", standard output) as it goes, in bounded memory.

        With group terms, a row uses its ``"own"`` group's effects, and a group that was not
        fitted adds the spread between groups. ``groups="new"`` treats every row so, and
        ``"population"`` sets the effects to 0.

        >>> import credo
        >>> table = {"x": [1, 2, 3, 4, 5, 6], "y": [1, 3, 2, 5, 4, 6]}
        >>> fit = credo.regress("y ~ x", table, method="mle")
        >>> fit.predict({"x": [1, None, 6]})["mean"].round(3).to_list()
        [1.286, nan, 5.714]
        """
        predictor = Predictions(
            self.model,
            self.answer,
            interval,
            groups,
            self.prob if prob is None else prob,
            rng,
            threads,
        )
        work = partial(predictor.frame, keep=keep)
        rows, model = self.rows(new), self.model
        if not keep:
            sizes = [name for name in (model.trials, model.se) if name and rows.find(name)]
            rows = rows.only([*model.design.variables, *sizes])
        return rows.answer(work) if to is None else rows.write(work, to)

    def effects(
        self,
        variable: str | Sequence[str] | None = None,
        by: str | None = None,
        *,
        change: float | None = None,
        between: Sequence[Any] | None = None,
        scale: str = "difference",
        data: Any = None,
        prob: float | None = None,
        threads: int | None = None,
    ) -> "Effects":
        """The average change in the prediction when a column changes in every row.

        A number gets its average slope, and a factor each level against its first. ``change``
        adds an amount instead, and ``between`` sets each later value against the first. ``by``
        averages within the levels, or the quartiles, of another column. ``scale`` may be "ratio"
        or "odds", for the ratio of the averages or of their odds. ``data`` may be any rows.

        >>> import credo
        >>> table = {"x": [1, 2, 3, 4, 5], "y": [1.1, 3.8, 9.2, 15.8, 25.1]}
        >>> credo.regress("y ~ x + x^2", table, method="mle").effects("x")["estimate"].round(2)
        array([6.])
        """
        from credo.analysis.effects import effects

        with working(threads):
            return effects(self, variable, by, change, between, scale, data, self._prob(prob))

    def curve(
        self,
        variable: str,
        by: str | None = None,
        *,
        at: Sequence[Any] | None = None,
        data: Any = None,
        prob: float | None = None,
        threads: int | None = None,
    ) -> "Curve":
        """The average prediction with a column set to each value ``at``, or across its range."""
        from credo.analysis.curves import curves

        with working(threads):
            return curves(self, str(variable), by, at, data, self._prob(prob))[0]

    def ratios(self, prob: float | None = None) -> "Ratios":
        """Odds ratios, or rate ratios for counts: exp of each coefficient, with its interval."""
        from credo.analysis.ratios import ratios

        return ratios(self, self._prob(prob))

    def probability(self, statement: str) -> float:
        """The posterior probability of a statement such as ``"a > b and abs(g[x]) < 0.1"``.

        It may use parameters' names, numbers, arithmetic, a formula's functions, the comparisons
        ``< <= > >=``, and ``and``, ``or`` and ``not``. It is never run as Python.
        """
        from credo.analysis.statements import probability

        return probability(statement, self.draws)

    def loo(
        self,
        data: Any = None,
        *,
        refits: int | None = None,
        rng: Seed = 0,
        threads: int | None = None,
    ) -> "Loo":
        """Leave-one-out cross-validation, by Pareto-smoothed importance sampling.

        Up to ``refits`` rows on which that is unreliable are left out exactly, by fitting again.
        """
        from credo.analysis.comparison.loo import loo

        with working(threads):
            return loo(self, data, refits, rng)

    def evidence(
        self, data: Any = None, *, rng: Seed = 0, threads: int | None = None
    ) -> "Evidence":
        """The log of the probability of the data under the priors, with its error."""
        from credo.analysis.comparison.evidence import evidence

        with working(threads):
            return evidence(self, data, rng)

    def check(self, data: Any = None, *, rng: Seed = 0, threads: int | None = None) -> "Checks":
        """The prior and posterior predictive checks that suit the family, each in a sentence."""
        from credo.analysis.checks.check import check

        with working(threads):
            return check(self, data, rng)

    def sensitivity(
        self, data: Any = None, *, factor: float = 2.0, rng: Seed = 0, threads: int | None = None
    ) -> "Sensitivity":
        """Fit again with every prior ``factor`` times as tight and as wide, and say what moves."""
        from credo.analysis.checks.sensitivity import sensitivity

        with working(threads):
            return sensitivity(self, data, factor, rng)

    def update(
        self,
        more: Any,
        data: Any = None,
        *,
        weights: str | None = None,
        rng: Seed = None,
        threads: int | None = None,
    ) -> "Regression":
        """A new fit that has also learned from the rows ``more``, under the first fit's priors.

        If the earlier rows are given as ``data``, or are few and at hand, it fits all the rows.
        Otherwise the posterior so far is the prior, and the summary states the error in that. If
        it would pass 0.1 sd, the update asks for the earlier rows.

        ``weights`` names a column of ``more``, and by default is that of the first fit.
        """
        from credo.analysis.updating.update import update

        with working(threads):
            return update(self, more, data, weights, rng)

    def row_weights(
        self,
        data: Any = None,
        *,
        keep: bool = False,
        to: PathLike | None = None,
        threads: int | None = None,
    ) -> Any:
        """How much each row counts in a Student-t fit: about 1, and near 0 for an outlier.

        The columns are ``weight`` and ``residual``. ``keep`` and ``to`` are as in ``predict``.
        """
        from credo.analysis.checks.row_weights import row_weights

        with working(threads):
            return row_weights(self, data, keep, to)

    def plot(
        self,
        kind: str = "coefficients",
        names: str | Sequence[str] | None = None,
        *,
        by: str | None = None,
        data: Any = None,
        prob: float | None = None,
        ax: "Axes | None" = None,
    ) -> Any:
        """Plot "coefficients" on axes, or a figure of "effects", "checks", "traces" or "groups".

        ``names`` chooses the parameters, the variables or the grouping.
        """
        from credo.analysis.report import plots as fit_plots

        require_choice("plot", kind, PLOTS)
        if (by is not None and kind != "effects") or (ax is not None and kind != "coefficients"):
            raise ParameterError('by= is for the plot of "effects", and ax= for "coefficients".')
        fit, prob = self, self._prob(prob)
        with working(None):
            if kind == "effects":
                from credo.analysis.curve_plots import plot_curves
                from credo.analysis.curves import curves

                return plot_curves(curves(fit, names, by, None, data, prob))
            if kind == "checks":
                return self.check(data).plot()
            if kind == "traces":
                return fit_plots.plot_traces(fit, names)
            if kind == "groups":
                return fit_plots.plot_groups(fit, names, prob)
            return fit_plots.plot_coefficients(fit, names, prob, ax)

    def report(
        self,
        path: PathLike,
        data: Any = None,
        *,
        command: str | None = None,
        rng: Seed = 0,
        threads: int | None = None,
    ) -> None:
        """Write one HTML page that works offline: the model, verdict, effects, checks and priors.

        It shows the Python that reproduces it, and the shell ``command`` if one is given.
        """
        from credo.analysis.report.page import report

        with working(threads):
            report(self, path, data, command, rng)
