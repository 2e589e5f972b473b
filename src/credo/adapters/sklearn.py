"""Credo's regressions as scikit-learn estimators. This needs the extra ``credo[sklearn]``."""

import warnings
from typing import Any, Self

import narwhals
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from credo.api import regress
from credo.distributions.continuous.inverse_gamma import InverseGamma
from credo.distributions.derived.truncated import Truncated
from credo.errors import DataError, ParameterError
from credo.families.registry import FAMILIES, find_family
from credo.formula.parse.syntax import backticked
from credo.numerics.arrays import Floats

_OUTCOME, _WEIGHT = "[y]", "[weight]"


class _Estimator(BaseEstimator):  # type: ignore[misc]
    """``terms`` is a formula's right side, in a frame's column names or else in x0, x1 and so on.

    The other parameters are those of ``credo.regress``, with ``random_state`` for its ``rng``.
    After ``fit``, ``regression_`` is the whole result, with its summary, effects and checks.
    """

    def __init__(
        self,
        terms: str = ".",
        *,
        family: str | None = None,
        method: str = "posterior",
        priors: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.terms, self.family, self.method = terms, family, method
        self.priors, self.random_state = priors, random_state

    def _columns(self, X: Any, reset: bool) -> dict[str, Any]:
        """A frame may hold text and dates. Anything else is taken as numbers."""
        frame = narwhals.from_native(X, eager_only=True, pass_through=True)
        if isinstance(frame, narwhals.DataFrame) and not all(
            kind.is_numeric() for kind in frame.schema.values()
        ):
            validate_data(self, X, reset=reset, skip_check_array=True)
            columns = [column.to_native() for column in frame.iter_columns()]
            # To Narwhals, NaN is null only in pandas.
            if any(
                column.null_count() or (column.dtype.is_float() and column.is_nan().any())
                for column in frame.iter_columns()
            ):
                raise DataError(
                    "Input X contains NaN or missing values. Impute or drop them first."
                )
        else:
            least = 2 if reset else 1
            columns = [
                *validate_data(self, X, reset=reset, dtype=float, ensure_min_samples=least).T
            ]
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(len(columns))])
        return dict(zip(names, columns, strict=True))

    def _target(self, y: Any) -> Any:
        if y is None:
            raise DataError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        return column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)

    def _weights(self, y: Any, sample_weight: Any) -> Floats:
        if sample_weight is None:
            return np.ones(len(y))
        weights: Floats = check_array(sample_weight, ensure_2d=False, dtype=float)
        if weights.shape != y.shape or not weights.any():
            raise DataError(
                "sample_weight needs one weight for each row, and not all of them zero."
            )
        # Weights that do not count rows say only how much each matters beside the others.
        return weights / weights[weights != 0].mean() if (weights % 1).any() else weights

    def _fit(self, table: dict[str, Any], y: Floats, weights: Floats, **options: Any) -> Self:
        check_consistent_length(next(iter(table.values())), y)
        table, priors = table | {_OUTCOME: y}, self.priors
        if (counts := _few_rows(table, weights)) is not None:
            table = dict(zip(table, map(list, zip(*counts, strict=True)), strict=True))
            y, weights = np.array(table[_OUTCOME]), np.array([*counts.values()])
            noisy = find_family(options["family"]).location_scale and self.method != "mle"
            if noisy and priors is None and weights.sum() > len(y) and np.ptp(y):
                # The columns fit such rows exactly, and repeats would then drive sigma to 0.
                scale = float(y.std()) / 10
                priors = {"sigma": Truncated(InverseGamma(1.0, scale=scale), low=1e-6 * scale)}
        weighted = not (weights == 1).all()
        self.regression_ = regress(
            f"{backticked(_OUTCOME)} ~ {self.terms}",
            table | ({_WEIGHT: weights} if weighted else {}),
            method=self.method,
            priors=priors,
            weights=_WEIGHT if weighted else None,
            weights_are="frequencies" if weighted else None,
            rng=int(check_random_state(self.random_state).randint(2**31)),
            **options,
        )
        if not self.regression_.diagnostics.ok:
            warnings.warn(self.regression_.diagnostics.verdict, ConvergenceWarning, stacklevel=3)
        return self

    def _predicted(self, X: Any, **options: Any) -> Any:
        check_is_fitted(self)
        return self.regression_.predict(self._columns(X, reset=False), **options).to_numpy()


def _declared_order(y: Any) -> list[Any]:
    """The levels of an ordered categorical from lowest to highest, or none for anything else."""
    if getattr(y, "ordered", False):  # A bare pandas Categorical.
        return list(y.categories)
    column = narwhals.from_native(y, allow_series=True, pass_through=True)
    if isinstance(column, narwhals.DataFrame):
        column = column[:, 0]
    kind = column.dtype if isinstance(column, narwhals.Series) else None
    return list(kind.categories) if isinstance(kind, narwhals.Enum) else []


def _few_rows(table: dict[str, Any], weights: Floats) -> dict[tuple[Any, ...], float] | None:
    """The weight of each distinct row in sorted order, if they are no more than the columns.

    Rounding then decides how the sampler's axes lie, so only this makes weights and repeats agree.
    """
    counts: dict[tuple[Any, ...], float] = {}
    for *row, weight in zip(*table.values(), weights.tolist(), strict=True):
        if weight:
            counts[tuple(row)] = counts.get(tuple(row), 0.0) + weight
        if weight < 0 or len(counts) > len(table):
            return None
    return dict(sorted(counts.items()))


class CredoRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """A regression in any family for numbers, which is normal by default.

    >>> model = CredoRegressor(method="mle").fit([[0], [1], [2], [3]], [1.0, 3.1, 4.9, 7.0])
    >>> model.predict([[4]]).round(2)
    array([8.95])
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        family = self.family or "normal"
        if "levels" in find_family(family).options:
            raise ParameterError(f"The {family} family has classes. Use CredoClassifier.")
        y = self._target(y).astype(float)
        return self._fit(self._columns(X, True), y, self._weights(y, sample_weight), family=family)

    def predict(self, X: Any) -> Floats:
        """The posterior mean of each row's outcome."""
        return np.asarray(self._predicted(X)[:, 0])

    def predict_interval(self, X: Any, prob: float = 0.95) -> Floats:
        """Bounds (rows, 2) that hold a new outcome with probability ``prob``."""
        return np.asarray(self._predicted(X, interval="outcome", prob=prob)[:, 1:])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family in FAMILIES and not find_family(
            self.family
        ).support.contains(np.array(-1.0))
        return tags


class CredoClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """Logistic regression for two classes and softmax for more, unless ``family`` names another.

    The ordinal families take the classes in their declared order, or else in sorted order.

    >>> model = CredoClassifier().fit([[0], [1], [2], [3], [4], [5]], list("aababb"))
    >>> model.predict([[0], [5]]).tolist()
    ['a', 'b']
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        declared = _declared_order(y)
        check_classification_targets(y := self._target(y))
        table, weights = self._columns(X, True), self._weights(y, sample_weight)
        self.classes_, codes = np.unique(y, return_inverse=True)
        self._seen = np.unique(codes[weights != 0])
        if len(self._seen) < 2:
            raise DataError("A classifier needs two classes or more, but y has only one class.")
        family = self.family or ("logistic" if len(self._seen) == 2 else "softmax")
        if "levels" not in find_family(family).options:
            raise ParameterError(f"The {family} family has no classes. Use CredoRegressor.")
        if declared and find_family(family).ordered:
            self._seen = np.array(
                sorted(self._seen, key=lambda k: declared.index(self.classes_[k]))
            )
        levels = self._seen.tolist()
        return self._fit(table, codes.astype(float), weights, family=family, levels=levels)

    def predict_proba(self, X: Any) -> Floats:
        """The posterior probability of each of ``classes_``, as (rows, classes)."""
        found = self._predicted(X)
        if not self.regression_.model.family.categorical:
            found = np.column_stack([1 - found[:, 0], found[:, 0]])
        chances = np.zeros((len(found), len(self.classes_)))
        chances[:, self._seen] = found
        return chances

    def predict(self, X: Any) -> Any:
        """The most probable class of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]
