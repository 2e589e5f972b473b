"""The Dirichlet priors of a fit: annealed at first, then learned by Minka's fixed point."""

from dataclasses import dataclass, replace

import numpy as np

from credo.errors import ParameterError
from credo.numerics.arrays import Floats

LEAST, MOST = 1e-6, 1e6
"""The range of a prior, within which products of single-precision counts stay normal numbers."""

_ROUNDS = 3
_LEAST_SHARE = 0.85
_TINY_TOKENS = 1000
_MOST_TOTAL_ALPHA, _MOST_ETA = 20.0, 0.25
"""Expected counts are smoother than whole ones, and so ask for larger priors, which smooth them
further. Past these values that would run on until overlapping topics had blurred together."""


@dataclass(frozen=True)
class CorpusSizes:
    """How many documents have each length, how many words there are, and how many occur."""

    lengths: Floats
    documents: Floats
    words: int
    used_words: int

    @property
    def tokens(self) -> float:
        return float(self.lengths @ self.documents)

    @property
    def left_out(self) -> float:
        """How much of a token's own share a sweep leaves out: all, but in a tiny corpus.

        There a token is most of its word's count, and what would be left is only the error of
        the estimate of its share.
        """
        return 1 / (1 + (2 * _TINY_TOKENS / self.tokens) ** 2)

    def ceilings(self, k: int) -> tuple[float, float]:
        """The largest alpha and eta that a fit gives itself.

        Priors that outweighed the data would make all topics alike, for good. A tiny corpus is
        too slight to show that they should be small, so its ceilings are lower.
        """
        weight = self.tokens / k / (1 + _TINY_TOKENS / self.tokens)
        return max(weight / self.documents.sum(), LEAST), max(weight / self.words / 2, LEAST)


@dataclass(frozen=True)
class DirichletPriors:
    """Pseudo-counts: ``alpha`` for each topic in a document, ``eta`` for each word in a topic."""

    alpha: Floats
    eta: float

    @classmethod
    def broad(cls, sizes: CorpusSizes, k: int) -> "DirichletPriors":
        """Priors under which tokens move freely between topics.

        The first topic has more room in every document. It so gathers the words that all
        documents use, which would otherwise blur every topic.
        """
        most_alpha, most_eta = sizes.ceilings(k)
        alpha = np.full(k, min(_MOST_TOTAL_ALPHA / k, 3 * most_alpha))
        alpha[0] += min(10, k * most_alpha / 20)
        return cls(alpha, min(0.15, 0.6 * most_eta))

    def towards(self, other: "DirichletPriors", share: float) -> "DirichletPriors":
        """The priors that lie this ``share`` of the way to ``other``, on the log scale."""
        return DirichletPriors(
            self.alpha * (other.alpha / self.alpha) ** share,
            self.eta * (other.eta / self.eta) ** share,
        )

    def with_learned_alpha(self, draws: Floats, sizes: CorpusSizes) -> "DirichletPriors":
        """The alpha of higher evidence, given each topic's draws from the prior."""
        total = _learned_total(self.alpha.sum(), draws, sizes.lengths, sizes.documents)
        # Where a topic has few tokens for each word, a short document can shape a topic to suit
        # itself, and so seems more single-minded than new ones turn out to be.
        total = max(total, (len(draws) * sizes.used_words / sizes.tokens) ** 0.5)
        total = min(total, len(draws) * sizes.ceilings(len(draws))[0], _MOST_TOTAL_ALPHA)
        # A small topic with a small prior would starve.
        shares = np.maximum(draws, _LEAST_SHARE * draws.mean())
        shares /= shares.sum()
        return replace(self, alpha=np.maximum(total * shares, LEAST))

    def with_learned_eta(
        self, draws: Floats, topic_sizes: Floats, sizes: CorpusSizes
    ) -> "DirichletPriors":
        """The same for eta, which all topics and words share."""
        total = _learned_total(self.eta * sizes.words, draws, topic_sizes, np.ones(len(draws)))
        _, most = sizes.ceilings(len(draws))
        return replace(self, eta=max(float(min(total / sizes.words, most, _MOST_ETA)), LEAST))


def _learned_total(total: float, draws: Floats, lengths: Floats, rows: Floats) -> float:
    """Minka's fixed point for a prior's total, given how many ``rows`` have each length."""
    from scipy.special import digamma

    for _ in range(_ROUNDS):
        total = draws.sum() / (rows @ (digamma(lengths + total) - digamma(total)))
    return total


def checked_prior(name: str, value: object, k: int) -> Floats:
    """An argument that is one number or ``k`` of them, as ``k`` numbers."""
    values = np.asarray(value)
    if values.dtype.kind not in "iuf" or values.shape not in ((), (k,)):
        wanted = "a number" if k == 1 else f"a number, or one for each of the {k} topics"
        raise ParameterError(f"{name} must be {wanted}. Leave it out to have it learned.")
    if not (allowed := (values >= LEAST) & (values <= MOST)).all():
        raise ParameterError(
            f"{name} must lie between {LEAST:g} and {MOST:g}, not {values[~allowed][0]:g}. "
            "Leave it out to have it learned."
        )
    return np.broadcast_to(values, k).astype(np.float64)
