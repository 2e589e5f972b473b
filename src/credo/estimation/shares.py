"""The probabilities of a Categorical or a Multinomial, where every answer has a closed form."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from credo.conjugate.counting import Totals, log_shares_evidence
from credo.distributions.continuous.flat import Flat
from credo.distributions.core.array_domains import SHARES, split_names
from credo.distributions.core.counting import count_kl
from credo.distributions.core.domains import PROBABILITY
from credo.distributions.core.univariate import Univariate
from credo.distributions.multivariate.categorical import Categorical
from credo.distributions.multivariate.categories import count
from credo.distributions.multivariate.dirichlet import Dirichlet
from credo.distributions.multivariate.multinomial import Multinomial
from credo.errors import FitError, LimitError, ParameterError, quoted, suggestion
from credo.estimation.concentrations import log_orderings
from credo.estimation.layout import Layout, entry_names
from credo.estimation.priors import NamedPriors
from credo.estimation.result import Estimate
from credo.inference.answer import Answer
from credo.inference.diagnostics.verdict import Diagnostics
from credo.inference.evidence import Evidence
from credo.inference.profile import LikelihoodRatio, Profile
from credo.numerics.arrays import Floats
from credo.numerics.optimize.roots import invert
from credo.statistics.dataset import Vectors

_DRAWS, _CHAINS = 4000, 4
_MOST_VALUES = 2**27
_EXACT = Diagnostics("exact")


@dataclass(frozen=True)
class CategoryTotals(Profile):
    """The total count in each category. ``constant`` completes its likelihood."""

    layout: Layout
    labels: tuple[str, ...] | None
    totals: Floats
    weight: float
    constant: float
    note: str

    @classmethod
    def read(
        cls,
        family: type[Categorical | Multinomial],
        x: object,
        weights: object,
        column: str | None,
        columns: Sequence[str] | None,
        known: dict[str, object],
    ) -> Self:
        """From the rows, as the family's own ``fit`` takes them."""
        family._require_parameters(known, *["labels"] * issubclass(family, Univariate))
        if "p" in known:
            raise ParameterError(
                'To compare the shares with p, use method="mle" and then test(p=...).'
            )
        if issubclass(family, Univariate):
            return cls._of_labels(x, weights, column, known.get("labels"))
        return cls._of_counts(family._rows(x, weights, columns), known)

    @classmethod
    def _of_labels(cls, x: object, weights: object, column: str | None, labels: object) -> Self:
        totals, found, note = count(x, weights, column, labels)
        found = Categorical(totals / totals.sum(), found).labels
        known = {"labels": list(found)} if found else {}
        layout = Layout(Categorical, entry_names("p", found, len(totals)), known, "p")
        names = tuple(map(str, found)) if found else None
        return cls(layout, names, totals, float(totals.sum()), 0.0, note)

    @classmethod
    def _of_counts(cls, data: Vectors, known: dict[str, object]) -> Self:
        trials, uneven = Multinomial._totals(data, known)
        known = {"n": round(trials.mean)} | ({"names": list(data.names)} if data.names else {})
        layout = Layout(Multinomial, entry_names("p", data.names, data.size), known, "p")
        totals, note = trials.weight * data.means(), f"{uneven} {data.note}".strip()
        return cls(layout, data.names, totals, trials.weight, log_orderings(data), note)

    @np.errstate(all="ignore")
    def ends(self, position: int, fall: float) -> tuple[float, float]:
        """One share's profile is the binomial likelihood of its category against the rest."""
        total, sides = self.totals.sum(), np.array([-1.0, 1.0])
        best = self.totals[position] / total

        def rising(p: Floats) -> tuple[Floats, Floats]:
            drop = total * (count_kl(best, p, p - best) + count_kl(1 - best, 1 - p, best - p))
            return sides * (drop - fall), total * abs(p - best) / (p * (1 - p))

        low, high = invert(rising, [0.0, best], [best, 1.0]).tolist()
        return low, high

    @np.errstate(all="ignore")
    def test(self, fixed: Mapping[str, object]) -> LikelihoodRatio:
        shares = self._given(fixed)
        named, total = ~np.isnan(shares), self.totals.sum()
        seen, expected = self.totals[named], total * shares[named]
        if not named.all():
            seen = np.append(seen, self.totals[~named].sum())
            expected = np.append(expected, max(total - expected.sum(), 0.0))
        fall = float(count_kl(seen, expected, expected - seen).sum())
        return LikelihoodRatio.of(fall, len(seen) - 1)

    def _given(self, fixed: Mapping[str, object]) -> Floats:
        """The shares that are fixed, with NaN for the others."""
        owner, names = self.layout.family.__name__, self.layout.names
        if "p" in fixed and len(fixed) == 1:
            return SHARES.check(owner, "p", self._in_order(*split_names(fixed["p"], None)))
        shares = np.full(len(names), math.nan)
        for name, value in fixed.items():
            if name not in names:
                raise ParameterError(
                    f'Test "p" alone, or some of its entries, not {quoted([name])}. '
                    + suggestion(name, names)
                )
            shares[names.index(name)] = PROBABILITY.check(owner, name, value)
        if len(fixed) == len(names) or np.nansum(shares) > 1 + 1e-12:
            return SHARES.check(owner, "p", np.nan_to_num(shares))
        return shares

    def _in_order(self, values: ArrayLike, labels: Sequence[object] | None) -> Floats:
        """A vector with an entry for each category, matched by label if it has labels."""
        mine = self.labels or tuple(map(str, range(len(self.totals))))
        theirs = mine if labels is None else tuple(map(str, labels))
        if np.shape(values) != self.totals.shape or set(theirs) != set(mine):
            found = f"{np.size(values)} entries" if labels is None else quoted(theirs)
            raise ParameterError(
                f'The categories are {quoted(mine)}, but what was given for "p" has {found}. Give '
                "an entry for each, and list any category that has no rows in labels=."
            )
        places = {label: place for place, label in enumerate(theirs)}
        return np.asarray(values)[[places[label] for label in mine]]

    def estimate(
        self, priors: object, method: str, draws: int, rng: np.random.Generator
    ) -> Estimate:
        alpha, named = self._prior(priors, method)
        if method == "posterior":
            return self._posterior(alpha, named, draws, rng)
        return self._point_estimate(method, alpha, named)

    def _prior(self, priors: object, method: str) -> tuple[Floats, NamedPriors]:
        """The Dirichlet prior's alpha, and how to print it."""
        given = priors.get("p") if isinstance(priors, Mapping) and set(priors) == {"p"} else priors
        ones = np.ones(len(self.totals))
        if len(ones) < 2:
            raise FitError("There is only one category. List the others in labels=.")
        if not (isinstance(given, Dirichlet | Flat) or given is None or given == {}) or (
            isinstance(given, Dirichlet) and (method == "mle" or given.batch_shape)
        ):
            raise ParameterError(
                'Shares sum to 1, so they take one prior together, as in priors={"p": '
                'credo.Dirichlet([2, 2, 2])}, and none with method="mle". To compare them with '
                "fixed values, use test(p=...) on that estimate."
            )
        if method == "mle":
            return ones, NamedPriors({})
        if isinstance(given, Dirichlet):
            return self._in_order(given.alpha, given.names), NamedPriors({"p": given})
        return ones, NamedPriors({"p": Dirichlet(ones)}, () if isinstance(given, Flat) else ("p",))

    def _point_estimate(self, method: str, alpha: Floats, priors: NamedPriors) -> Estimate:
        """The mode, where the prior counts as alpha - 1 more rows in each category."""
        totals = np.maximum(self.totals + (alpha - 1), 0.0)
        if not totals.any():
            raise FitError("The posterior is highest in every corner. Use an alpha of 1 or more.")
        shares = totals / totals.sum()
        edge = (shares == 0) | (shares == 1)
        errors = np.where(edge, math.nan, np.sqrt(shares * (1 - shares) / totals.sum()))
        note = "A share of 0 or 1 has no standard error. Use the interval." * bool(edge.any())
        seen = self.totals > 0
        loglik = float(self.totals[seen] @ np.log(shares[seen])) + self.constant
        answer = Answer(shares[:, None, None], _EXACT, (self.note, note), shares, errors, loglik)
        member, profile = self.layout.member(shares), replace(self, totals=totals)
        return Estimate(method, answer, self.layout, member, priors, self.weight, profile)

    def _posterior(
        self, alpha: Floats, priors: NamedPriors, least: int, rng: np.random.Generator
    ) -> Estimate:
        each = -(-(least or _DRAWS) // _CHAINS)
        if each * _CHAINS * len(alpha) > _MOST_VALUES:
            raise LimitError(
                f"{each * _CHAINS:,} draws of {len(alpha):,} shares would take over 1 GB. Give "
                "fewer draws=, or use credo.Belief, which needs none."
            )
        exact = Dirichlet(alpha + self.totals)
        draws = np.moveaxis(exact.sample((each, _CHAINS), rng), -1, 0)
        moments, member = np.array([exact.mean, exact.sd]), self.layout.member(exact.mean)
        answer = Answer(draws, _EXACT, (self.note,), moments=moments, posterior=exact)
        value = log_shares_evidence(alpha, Totals(self.weight, self.totals, self.constant))
        found = Evidence("", float(value), 0.0, bool(priors.defaults), _EXACT)
        fit = Estimate("posterior", answer, self.layout, member, priors, self.weight)
        return replace(fit, _evidence=lambda rng: found)
