"""The normal-Wishart distribution."""

from credo.distributions.multivariate.normal_and_matrix import NormalAndMatrix
from credo.distributions.multivariate.wishart import Wishart


class NormalWishart(NormalAndMatrix):
    """A precision matrix P from Wishart(df, scale), and a normal mean of precision kappa · P.

    So the precision has the mean df · scale.

    >>> NormalWishart([0, 1], 2, 5, 0.25).marginal("mean")
    MultivariateStudentT(df=4, loc=[0, 1], scale=[0.5, 0.5])
    """

    _family, _spread_name, _power = Wishart, "precision", 1
