"""The normal-inverse-Wishart distribution."""

from credo.distributions.multivariate.inverse_wishart import InverseWishart
from credo.distributions.multivariate.normal_and_matrix import NormalAndMatrix


class NormalInverseWishart(NormalAndMatrix):
    """A covariance C from InverseWishart(df, scale), and a normal mean of covariance C / kappa.

    >>> NormalInverseWishart([0, 1], 2, 5, 4).marginal("covariance")
    InverseWishart(df=5, scale=[4, 4])
    """

    _family, _spread_name, _power = InverseWishart, "covariance", -1
