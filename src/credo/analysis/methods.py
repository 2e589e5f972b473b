"""A fitted regression, with the methods that answer questions about it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np

from credo.errors import ParameterError, require_choice
from credo.files import PathLike
from credo.numerics.arrays import Floats, Seed
from credo.numerics.threads import serial_blas, using_threads
from credo.progress import progress
from credo.regression.fit import FittedRegression

# A fit is often made only to be printed, so each answer's module loads when it is asked for.
if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from credo.analysis.checks.check import Checks
    from credo.analysis.checks.sensitivity import Sensitivity
    from credo.analysis.comparison.loo import Loo
    from credo.analysis.comparison.score import Score
    from credo.analysis.effects import Effects
    from credo.analysis.estimates import Estimates
    from credo.analysis.means import Means
    from credo.analysis.ratios import Ratios
    from credo.analysis.report.verdict import Conclusion
    from credo.analysis.survival.curves import Survival
    from credo.inference.evidence import Evidence

Names: TypeAlias = str | Sequence[str] | None

PLOTS = "coefficients", "effects", "checks", "traces", "groups", "forest", "survival"


@contextmanager
def working(stage: str, threads: int | None = None) -> Iterator[None]:
    """Show progress, and apply ``threads=``. Far draws may overflow, which shows in the results."""
    with progress(stage), using_threads(threads), serial_blas(), np.errstate(all="ignore"):
        yield


@dataclass(frozen=True, eq=False, repr=False)
class Regression(FittedRegression):
    """What ``credo.regress`` returns. ``prob`` is the probability in each printed interval.

    A loaded model holds no rows, so the methods that need them take them as ``data``.
    """

    anchors: Floats | None = field(default=None, kw_only=True)
    """Where updates summed up earlier rows, from which later ones work out their error."""

    def _fields(self) -> dict[str, Any]:
        return super()._fields() | ({} if self.anchors is None else {"anchors": self.anchors})

    @classmethod
    def _restore(cls, fields: dict[str, Any]) -> Self:
        fit = super()._restore(fields)
        if "anchors" not in fields:
            return fit
        anchors = np.asarray(fields["anchors"], np.float64)
        return replace(fit, anchors=anchors.reshape(1 + len(fit.answer.centred), -1))

    def _prob(self, prob: float | None) -> float:
        return self.prob if prob is None else prob

    def predict(
        self,
        new: object = None,
        *,
        interval: str | None = None,
        groups: str = "own",
        scale: str = "modelled",
        new_levels: str = "error",
        prob: float | None = None,
        keep: bool = False,
        to: PathLike | None = None,
        rng: Seed = 0,
        threads: int | None = None,
    ) -> Any:
        """Predict each row of ``new``, or of the table that was fitted.

        The columns are ``mean``, ``lower`` and ``upper``. The interval is for the mean, or, with
        ``interval="outcome"``, for a new outcome. An outcome with several levels gets the
        probability of each, and bounds only if an ``interval`` is named. ``keep`` puts the table's
        own columns first, and ``to`` writes the result to a file (or "-", standard output) as it
        goes, in bounded memory. ``scale="original"`` undoes a transform such as ``log(y)``.

        A row with a missing value gets no prediction, and a warning in the log counts those. A
        level that was not fitted is an "error", unless ``new_levels`` is "empty" or "average".

        With group terms, a row uses its ``"own"`` group's effects, and a group that was not
        fitted adds the spread between groups. ``groups="new"`` treats every row so, ``"average"``
        averages over all groups, and ``"typical"`` (or ``"population"``) sets the effects to 0.

        >>> import credo
        >>> table = {"x": [1, 2, 3, 4, 5, 6], "y": [1, 3, 2, 5, 4, 6]}
        >>> fit = credo.regress("y ~ x", table, method="mle")
        >>> fit.predict({"x": [1, None, 6]})["mean"].round(3).to_list()
        [1.286, None, 5.714]
        """
        from credo.analysis.predictions import predict, settings

        how = settings(self, interval, groups, scale, new_levels, self._prob(prob), rng, threads)
        return predict(how, self.rows(new), keep, to)

    def predict_draws(
        self,
        new: object = None,
        outcome: bool = False,
        *,
        groups: str = "own",
        scale: str = "modelled",
        new_levels: str = "error",
        draws: int | None = None,
        rng: Seed = 0,
        threads: int | None = None,
    ) -> Floats:
        """Joint draws of each row's mean, or of a new ``outcome``, as (draws, rows).

        There are at most ``draws``. With several levels, a last axis has their probabilities, and
        an outcome is a position in ``levels``. The other keywords are those of ``predict``.
        """
        from credo.analysis.predictions import predict_draws, settings

        interval = "outcome" if outcome else "mean"
        how = settings(self, interval, groups, scale, new_levels, self.prob, rng, threads)
        with working("Drawing predictions", threads):
            return predict_draws(how, self.rows(new), draws)

    def means(
        self,
        variable: Names = None,
        by: Names = None,
        *,
        at: Mapping[str, object] | None = None,
        within: Names = None,
        over: str = "rows",
        groups: str | None = None,
        scale: str = "modelled",
        data: object = None,
        weights: str | None = None,
        prob: float | None = None,
        threads: int | None = None,
    ) -> "Means":
        """Marginal means: the average prediction with ``variable`` and ``by`` set in every row.

        ``at`` gives the values for any column. ``within`` splits the rows instead, as ``by`` does
        with no ``variable``, or for a column that is no predictor. The average is ``over`` the
        "rows" of ``data``, which count by ``weights``, or is "balanced" over the other factors.
        ``groups`` is "average", "own", "new" or "typical". By default it is "average", but for
        groups that split the rows. ``scale`` is "modelled", "original" or "link".

        >>> import credo
        >>> table = {"g": [*"aabbb"], "y": [1, 3, 4, 5, 9]}
        >>> means = credo.regress("y ~ g", table, method="mle").means("g")
        >>> means["estimate"].round(6), means.pairs()["estimate"].round(6)
        (array([2., 6.]), array([4.]))
        """
        from credo.analysis.averages import Request
        from credo.analysis.means import means

        request = Request(by, within, at, over, groups, data, weights, self._prob(prob))
        with working("Averaging", threads):
            return means(self, variable, scale, request)

    def curve(
        self,
        variable: str,
        by: Names = None,
        *,
        at: Sequence[object] | Mapping[str, object] | None = None,
        within: Names = None,
        over: str = "rows",
        groups: str | None = None,
        scale: str = "modelled",
        data: object = None,
        weights: str | None = None,
        prob: float | None = None,
        threads: int | None = None,
    ) -> "Means":
        """The ``means`` across a column's whole range, or ``at`` a list of its values."""
        from credo.analysis.averages import Request
        from credo.analysis.means import Curve, means

        at = at if isinstance(at, Mapping | None) else {variable: at}
        request = Request(by, within, at, over, groups, data, weights, self._prob(prob))
        with working("Averaging", threads):
            return means(self, str(variable), scale, request, Curve)

    def effects(
        self,
        variable: Names = None,
        by: Names = None,
        *,
        change: float | None = None,
        between: Sequence[object] | None = None,
        scale: str = "difference",
        at: Mapping[str, object] | None = None,
        within: Names = None,
        over: str = "rows",
        groups: str | None = None,
        data: object = None,
        weights: str | None = None,
        prob: float | None = None,
        threads: int | None = None,
    ) -> "Effects":
        """The average change in the prediction when a column changes in every row.

        A number gets its average slope, and a factor each level against its first. ``change``
        adds an amount instead, and ``between`` sets each later value against the first. ``scale``
        may be "ratio" or "odds", for the ratio of the averages or of their odds, or "original" or
        "link", for a difference on that scale. The other keywords are those of ``means``.

        >>> import credo
        >>> table = {"x": [1, 2, 3, 4, 5], "y": [1.1, 3.8, 9.2, 15.8, 25.1]}
        >>> credo.regress("y ~ x + x^2", table, method="mle").effects("x")["estimate"].round(2)
        array([6.])
        """
        from credo.analysis.averages import Request
        from credo.analysis.effects import effects

        request = Request(by, within, at, over, groups, data, weights, self._prob(prob))
        with working("Averaging", threads):
            return effects(self, variable, change, between, scale, request)

    def survival(
        self,
        new: object = None,
        times: float | Sequence[float | str] | None = None,
        *,
        by: Names = None,
        at: Mapping[str, object] | None = None,
        within: Names = None,
        groups: str | None = None,
        data: object = None,
        prob: float | None = None,
        threads: int | None = None,
    ) -> "Survival":
        """The chance of no event by each of the ``times``, for each row of ``new``.

        Without ``new``, curves are averages over the rows, with the keywords of ``means``. The
        result also has ``medians``, and ``restricted_means`` up to the last of the times.
        """
        from credo.analysis.averages import Request
        from credo.analysis.survival.curves import survival

        request = Request(by, within, at, groups=groups, data=data, prob=self._prob(prob))
        with working("Averaging", threads):
            return survival(self, new, times, request)

    def derive(
        self,
        expression: str | Sequence[str] | Mapping[str, str],
        *,
        data: object = None,
        prob: float | None = None,
    ) -> "Estimates":
        """Any arithmetic on parameters, such as ``"-Intercept / dose"``, or a list or dict of them.

        Only a loaded model with collinear columns needs its rows, to say what they identify.
        """
        from credo.analysis.derived import derive

        with working("Deriving"):
            return derive(self, expression, data, self._prob(prob))

    def r2(
        self, data: object = None, *, prob: float | None = None, threads: int | None = None
    ) -> "Estimates":
        """The share of the outcome's variance that is predicted, with and without any groups."""
        from credo.analysis.derived import r2

        with working("Averaging", threads):
            return r2(self, data, self._prob(prob))

    def variance_shares(
        self, data: object = None, *, prob: float | None = None, threads: int | None = None
    ) -> "Estimates":
        """Each grouping's share of the variance that is left: the ICC, or with ``se=``, I²."""
        from credo.analysis.derived import variance_shares

        with working("Averaging", threads):
            return variance_shares(self, data, self._prob(prob))

    def ratios(self, prob: float | None = None) -> "Ratios":
        """Odds ratios, or rate ratios for counts: exp of each coefficient, with its interval."""
        from credo.analysis.ratios import ratios

        with working("Deriving"):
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
        data: object = None,
        *,
        by: str | None = None,
        refits: int | None = None,
        rng: Seed = 0,
        threads: int | None = None,
    ) -> "Loo":
        """Leave-one-out cross-validation, by Pareto-smoothed importance sampling.

        ``by`` leaves out each level of a column in turn, and so judges predictions of new groups.
        Up to ``refits`` rows or groups on which that is unreliable are left out by fitting again.
        """
        from credo.analysis.comparison.loo import loo

        with working("Preparing to cross-validate", threads):
            return loo(self, data, by, refits, rng)

    def score(
        self,
        holdout: object,
        *,
        prob: float | None = None,
        rng: Seed = 0,
        threads: int | None = None,
    ) -> "Score":
        """How well it predicts rows that it was not fitted to, whose groups may be new."""
        from credo.analysis.comparison.score import score

        with working("Scoring", threads):
            return score(self, holdout, self._prob(prob), rng)

    def evidence(
        self, data: object = None, *, rng: Seed = 0, threads: int | None = None
    ) -> "Evidence":
        """The log of the probability of the data under the priors, with its error."""
        from credo.analysis.comparison.evidence import evidence

        with working("Finding the evidence", threads):
            return evidence(self, data, rng)

    def check(self, data: object = None, *, rng: Seed = 0, threads: int | None = None) -> "Checks":
        """The prior and posterior predictive checks that suit the family, each in a sentence."""
        from credo.analysis.checks.check import check

        with working("Checking the model", threads):
            return check(self, data, rng)

    def sensitivity(
        self, data: object = None, *, factor: float = 2.0, rng: Seed = 0, threads: int | None = None
    ) -> "Sensitivity":
        """Fit again with every prior ``factor`` times as tight and as wide, and say what moves."""
        from credo.analysis.checks.sensitivity import sensitivity

        with working("Fitting with other priors", threads):
            return sensitivity(self, data, factor, rng)

    def update(
        self,
        more: object,
        data: object = None,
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

        with working("Updating", threads):
            return replace(self, **update(self, self.anchors, more, data, weights, rng))

    def row_weights(
        self,
        data: object = None,
        *,
        keep: bool = False,
        to: PathLike | None = None,
        threads: int | None = None,
    ) -> Any:
        """How much each row counts in a Student-t fit: about 1, and near 0 for an outlier.

        The columns are ``weight`` and ``residual``. ``keep`` and ``to`` are as in ``predict``.
        """
        from credo.analysis.checks.row_weights import row_weights

        with working("Weighing rows", threads):
            return row_weights(self, data, keep, to)

    def plot(
        self,
        kind: str = "coefficients",
        names: str | Sequence[str] | None = None,
        *,
        by: Names = None,
        data: object = None,
        prob: float | None = None,
        ax: "Axes | None" = None,
    ) -> Any:
        """Plot "coefficients", "forest", "survival", "effects", "checks", "traces" or "groups".

        The first three give axes, and the others a figure. ``names`` chooses the parameters, the
        variables or the grouping.
        """
        from credo.analysis.averages import Request
        from credo.analysis.report import plots
        from credo.analysis.survival.kaplan_meier import plot_survival

        require_choice("plot", kind, PLOTS)
        if by and kind not in ("effects", "survival"):
            raise ParameterError('by= is for the plots "effects" and "survival".')
        if ax is not None and kind not in ("coefficients", "forest", "survival"):
            raise ParameterError('ax= is for the plots "coefficients", "forest" and "survival".')
        prob = self._prob(prob)
        with working("Plotting"):
            if kind == "effects":
                return plots.plot_effects(self, names, Request(by, data=data, prob=prob))
            if kind == "survival":
                return plot_survival(self, Request(by, data=data, prob=prob), ax)
            if kind == "checks":
                return self.check(data).plot()
            if kind == "traces":
                return plots.plot_traces(self, names)
            if kind == "groups":
                return plots.plot_groups(self, names, prob)
            if kind == "forest":
                return plots.plot_forest(self, data, prob, ax)
            return plots.plot_coefficients(self, names, prob, ax)

    def report(
        self,
        path: PathLike,
        data: object = None,
        *,
        command: str | None = None,
        rng: Seed = 0,
        threads: int | None = None,
    ) -> "Conclusion":
        """Write one HTML page that works offline, and give its main findings and its verdict.

        It shows the Python that reproduces it, and the shell ``command`` if one is given.
        """
        from credo.analysis.report.page import report

        with working("Writing the report", threads):
            return report(self, path, data, command, rng)
