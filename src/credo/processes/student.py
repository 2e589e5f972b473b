"""The Student-t process of Shah, Wilson and Ghahramani (2014)."""

from numbers import Real
from typing import Any

from credo.errors import ParameterError
from credo.processes.algebra import Covariance
from credo.processes.process import Process


class StudentTProcess(Process):
    """A random function whose values at any points are jointly Student-t.

    ``covariance`` is the values' covariance K, so their scale matrix is K (df - 2) / df. All of
    them share one unknown scale, so rows that are wilder than K expects widen every prediction.
    One series cannot tell ``df`` from the amplitude, so it is not learned.

    >>> StudentTProcess().fit([0, 1, 2, 3], [1, 3, 2, 5], method="mle").predict([1.5]).df
    9.0
    """

    def __init__(
        self,
        covariance: Covariance | None = None,
        df: float = 5.0,
        *,
        mean: float | None = None,
        period: Any = None,
    ) -> None:
        if not isinstance(df, Real) or not df > 2:
            raise ParameterError(
                f"StudentTProcess's df must be above 2 for its covariance to exist, not {df!r}."
            )
        super().__init__(covariance, mean, period)
        self._df = float(df)

    def _arguments(self) -> dict[str, Any]:
        return super()._arguments() | {"df": self.df}
