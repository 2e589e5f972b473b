"""The normal-inverse-gamma distribution."""

from collections.abc import Sequence
from typing import ClassVar

from credo.distributions.continuous.inverse_gamma import InverseGamma
from credo.distributions.core.domains import POSITIVE, REAL
from credo.distributions.multivariate.normal_and_number import NormalAndNumber
from credo.numerics.primitives import Value


class NormalInverseGamma(NormalAndNumber):
    """A variance v from InverseGamma(shape, scale=scale), and a mean of variance v / kappa.

    With a vector as ``loc`` and a number or a matrix as ``kappa``, the mean is a vector of
    covariance v · kappa⁻¹. That is the conjugate prior of a linear regression's coefficients.

    >>> NormalInverseGamma([0, 1], 4, 3, 2).given({"variance": 8})
    MultivariateNormal(mean=[0, 1], cov=[2, 2])
    """

    parameters: ClassVar = {"loc": REAL, "kappa": POSITIVE, "shape": POSITIVE, "scale": POSITIVE}
    scale: Value
    _family, _rate_name, _spread_name, _power = InverseGamma, "scale", "variance", -1

    def __init__(
        self,
        loc: object,
        kappa: object,
        shape: object,
        scale: object,
        *,
        names: Sequence[str] | None = None,
    ) -> None:
        self._hold(loc, kappa, shape, scale, names)
