"""Find the pair for a family, what is known of it, and a prior."""

from collections.abc import Mapping

from credo.conjugate.beta_binomial import BernoulliPair, BinomialPair
from credo.conjugate.dirichlet_multinomial import CategoricalPair, MultinomialPair
from credo.conjugate.gamma_rate import ExponentialPair, PoissonPair
from credo.conjugate.linear import LinearPair
from credo.conjugate.multivariate_normal import VectorBoth, VectorMean, VectorSpread
from credo.conjugate.normal import NormalBoth, NormalMean, NormalSpread
from credo.conjugate.pair import AnyPair
from credo.conjugate.vector import SizedPair
from credo.distributions.continuous.beta import Beta
from credo.distributions.continuous.exponential import Exponential
from credo.distributions.continuous.flat import Flat
from credo.distributions.continuous.gamma import Gamma
from credo.distributions.continuous.uniform import Uniform
from credo.distributions.core.base import Distribution
from credo.errors import ParameterError, quoted, require_choice, suggestion

PAIRS: tuple[type[AnyPair], ...] = (
    BernoulliPair,
    BinomialPair,
    CategoricalPair,
    MultinomialPair,
    PoissonPair,
    ExponentialPair,
    NormalMean,
    NormalSpread,
    NormalBoth,
    VectorMean,
    VectorSpread,
    VectorBoth,
    LinearPair,
)
JEFFREYS = ("jeffreys", "jeffreys-precision")
_OTHERWISE = "For any other model, use credo.estimate."


def find_pair(family: object, prior: object, known: Mapping[str, object]) -> AnyPair:
    """The pair that a ``Belief``'s arguments stand for."""
    known = {name: value for name, value in known.items() if value is not None}
    kind = _with_known(_of_family(family), known)
    if isinstance(prior, str):
        require_choice("named prior", prior.casefold(), JEFFREYS[: len(kind.forms)])
        return kind(kind.forms[JEFFREYS.index(prior.casefold())], None, known)
    if isinstance(prior, Flat) and kind in (NormalMean, VectorMean):
        return kind(kind.forms[0], None, known)
    if isinstance(prior, Exponential) and Gamma in kind.forms:
        prior = Gamma(1.0, rate=prior.rate)
    elif isinstance(prior, Uniform) and Beta in kind.forms and prior == Uniform(0, 1):
        prior = Beta(1, 1)
    if type(prior) not in kind.forms:
        with_known = f" with {' and '.join(known)} known" if known else ""
        raise ParameterError(
            f"The prior {repr(prior)[:80]} is not conjugate to a {kind.family}{with_known}. "
            f"These are: {_offers(kind.family)}. {_OTHERWISE}"
        )
    return kind(type(prior), prior, known)


def _of_family(family: object) -> list[type[AnyPair]]:
    if isinstance(family, Distribution):
        raise ParameterError(
            "The first argument is a family and not one of its members, as in "
            "Belief(credo.Normal, sd=2, prior=credo.Normal(0, 10))."
        )
    name = str(getattr(family, "__name__", family))
    kinds = [kind for kind in PAIRS if kind.family.casefold() == name.casefold()]
    if not kinds:
        families = quoted(dict.fromkeys(kind.family for kind in PAIRS), most=12)
        raise ParameterError(
            f"{quoted([name])} has no conjugate prior here. These have: {families}. {_OTHERWISE}"
        )
    return kinds


def _with_known(kinds: list[type[AnyPair]], known: Mapping[str, object]) -> type[AnyPair]:
    family = kinds[0].family
    layout = {"names", "size"} if issubclass(kinds[0], SizedPair) else set()
    for kind in kinds:
        if known.keys() - layout in kind.knowns:
            return kind
    allowed = sorted(layout.union(*(names for kind in kinds for names in kind.knowns)))
    for name in known.keys() - allowed:
        hint = suggestion(name, ["prior", "half_life", *allowed])
        if name == kinds[0].given:
            hint = "Pass it to update, with the rows."
        raise ParameterError(f'A {family} belief takes no "{name}". {hint}')
    raise ParameterError(
        f"A {family} belief cannot know {' and '.join(known)} together. Leave out what is to be "
        f"learned. The priors are: {_offers(family)}."
    )


def _offers(family: str) -> str:
    """Each conjugate prior of a family, with what it takes as known."""
    return "; ".join(
        " or ".join(form.__name__ for form in kind.forms)
        + "".join(f", given {name}=" for name in kind.knowns[0])
        for kind in PAIRS
        if kind.family == family
    )
