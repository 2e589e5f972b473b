"""The normal-gamma distribution."""

from collections.abc import Sequence
from typing import ClassVar

from credo.distributions.continuous.gamma import Gamma
from credo.distributions.core.domains import POSITIVE, REAL
from credo.distributions.multivariate.normal_and_number import NormalAndNumber
from credo.numerics.primitives import Value


class NormalGamma(NormalAndNumber):
    """A precision τ from Gamma(shape, rate=rate), and a mean from Normal(loc, precision=kappa τ).

    >>> NormalGamma(1, 4, 3, rate=3).marginal("mean")
    StudentT(df=6, loc=1, scale=0.5)
    """

    parameters: ClassVar = {"loc": REAL, "kappa": POSITIVE, "shape": POSITIVE, "rate": POSITIVE}
    rate: Value
    _family, _rate_name, _spread_name, _power = Gamma, "rate", "precision", 1

    def __init__(
        self,
        loc: object,
        kappa: object,
        shape: object,
        *,
        rate: object,
        names: Sequence[str] | None = None,
    ) -> None:
        self._hold(loc, kappa, shape, rate, names)
