"""A Dirichlet prior on the probabilities of a Categorical or a Multinomial."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from credo.conjugate.beta_binomial import known_trials
from credo.conjugate.counting import (
    SumsPair,
    Totals,
    checked_counts,
    log_factorials,
    log_shares_evidence,
    times_log,
)
from credo.conjugate.pair import OUTCOME
from credo.data.columns import label_of
from credo.distributions.core.array_domains import SHARES, split_names
from credo.distributions.core.domains import WholeNumbers
from credo.distributions.core.univariate import Univariate
from credo.distributions.multivariate.categorical import Categorical
from credo.distributions.multivariate.categories import checked_labels, number_of
from credo.distributions.multivariate.dirichlet import Dirichlet
from credo.distributions.multivariate.dirichlet_multinomial import DirichletMultinomial
from credo.errors import LimitError, ParameterError, quoted
from credo.numerics.keywords import ordered
from credo.numerics.primitives import Value
from credo.statistics.batch import Batch

MOST_CELLS = 2**28


class _Shares(SumsPair):
    """The sums are the counts in each category. Jeffreys' prior has ½ in each."""

    forms = (Dirichlet,)
    unknowns = ("p",)

    def _prepare(self) -> None:
        labels = self.known.get("labels")
        if labels is None and self.prior is None:
            raise ParameterError(
                f"A {self.family} belief needs its categories. List them in labels=, or give a "
                'prior such as Dirichlet({"sun": 1, "rain": 1}).'
            )
        if labels is not None:
            if isinstance(labels, str) or not np.iterable(labels):
                raise ParameterError(f"labels= takes a list of the categories, not {labels!r}.")
            labels = list(ordered("labels", labels))
            alpha = np.full(len(labels), 0.5) if self.prior is None else self.prior.alpha
            self.known["labels"] = list(checked_labels(labels, len(alpha)) or ())
            names = tuple(map(label_of, labels))
            if self.prior is not None and self.prior.names not in (None, names):
                raise ParameterError(
                    f"The labels differ from the prior's, {quoted(self.prior.names)}. "
                    "Leave out labels=."
                )
            self.prior = Dirichlet(alpha, names=names)
        self._start_at(*self.prior.alpha)

    def posterior(self, statistic: Totals) -> Dirichlet:
        return Dirichlet(self.start + statistic.sums, names=self.prior.names)

    def log_evidence(self, statistic: Totals) -> Value:
        return log_shares_evidence(self.start, statistic)

    def log_likelihood(self, statistic: Totals, *parameters: Value) -> Value:
        p = SHARES.check(self.family, "p", split_names(parameters[0], self.prior.names)[0])
        if p.shape[-1] != len(self.start):
            raise ParameterError(f"p needs {len(self.start)} probabilities, not {p.shape[-1]}.")
        return statistic.constant + times_log(statistic.sums, p).sum(axis=-1)

    def _counts_by_name(self, statistic: Totals) -> dict[str, Value]:
        names = self.prior.names or range(len(self.start))
        return {f"x[{name}]": total for name, total in zip(names, statistic.sums.T, strict=True)}

    def marginals(self, distribution: Value) -> dict[str, Univariate]:
        names = self.prior.names or range(len(self.start))
        return {f"p[{name}]": distribution.marginal(j) for j, name in enumerate(names)}


class CategoricalPair(_Shares):
    """A row is a category's index."""

    family = "Categorical"
    knowns: ClassVar = (set(), {"labels"})

    def _prepare(self) -> None:
        super()._prepare()
        size, names = len(self.start), self.prior.names
        self.labels = names and tuple(map(label_of, names))
        self._domain = WholeNumbers(f"a whole number from 0 to {size - 1}", size - 1.0)

    def _totals(self, batch: Batch) -> Totals:
        size = len(self.start)
        if batch.x.dtype.kind != "i" or batch.x.view(np.uintp).max(initial=0) >= size:
            batch.require_within(self._domain, "A category")
        cells = batch.x.astype(np.intp, copy=False)
        if batch.groups is None:
            return Totals(batch.total(), 1.0 * np.bincount(cells, batch.weights, size))
        if batch.count * size > MOST_CELLS:
            raise LimitError(
                f"{batch.count:,} groups of {size:,} categories need more than {MOST_CELLS:,} "
                "counts. Merge rare categories, or learn fewer groups at a time."
            )
        cells = cells + batch.groups.astype(np.intp) * size
        counts = 1.0 * np.bincount(cells, batch.weights, batch.count * size).reshape(-1, size)
        return Totals(batch.total(), counts, *np.zeros((2, batch.count)))

    def _outcome_totals(self, statistic: Totals) -> dict[str, Value]:
        numbers = [*map(number_of, self.labels or range(len(self.start)))]
        return self._counts_by_name(statistic) | {
            OUTCOME: statistic.sums @ np.array(numbers, dtype=float),
            "largest count": statistic.sums.max(axis=-1),
        }

    def predictive(self, statistic: Totals, given: Value) -> Categorical:
        return Categorical(self.posterior(statistic).mean, self.known.get("labels", self.labels))


class MultinomialPair(_Shares):
    family = "Multinomial"
    knowns: ClassVar = (set(), {"n"}, {"labels"}, {"n", "labels"})
    given = "n"

    def _prepare(self) -> None:
        super()._prepare()
        self.width, self.names = len(self.start), self.prior.names
        self._trials = known_trials(self.family, self.known)

    def settled(self, width: int, names: Sequence[str] | None) -> "MultinomialPair":
        if self.names or not names:
            return self
        return MultinomialPair(self.form, self.prior, self.known | {"labels": names})

    def _totals(self, batch: Batch) -> Totals:
        counts = checked_counts(batch, "Counts")
        totals = np.einsum("ij->i", counts)
        if (trials := self._trials if batch.given is None else batch.given) is not None:
            batch.require(
                totals == trials,
                "A row's counts must add up to n",
                lambda cell: f"they add up to {totals[cell]:.15g}",
            )
        whole = checked_counts(batch._replace(x=totals), "The total of a row")
        factorials = log_factorials(batch, counts)
        choices = log_factorials(batch, whole) - factorials
        return Totals(batch.total(), batch.total(counts), choices, factorials)

    def _outcome_totals(self, statistic: Totals) -> dict[str, Value]:
        whole = {OUTCOME: statistic.sums.sum(axis=-1), "log k!": statistic.checksum}
        return self._counts_by_name(statistic) | whole

    def predictive(self, statistic: Totals, given: Value) -> DirichletMultinomial:
        trials = self._needed(self._trials if given is None else given)
        return DirichletMultinomial(trials, self.start + statistic.sums, names=self.names)
