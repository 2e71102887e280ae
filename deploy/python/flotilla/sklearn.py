"""Flotilla's models as estimators, for scikit-learn's pipelines, searches and cross-validation."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import numpy.typing as npt
import pyarrow as pa
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from ._training import train

__all__ = ["FlotillaClassifier", "FlotillaRegressor"]

TARGET = "flotilla_target"


class _Estimator(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        model: str = "deepfm",
        *,
        dense: Sequence[str] | None = None,
        categorical: Sequence[str] | None = None,
        cross: Sequence[str] | None = None,
        weight: str | None = None,
        epochs: int | None = None,
        learning_rate: float | None = None,
        batch_size: int | None = None,
        embedding_dim: int | None = None,
        hidden: Sequence[int] | None = None,
        l2: float | None = None,
        allow_drift: Sequence[str] | None = None,
        random_state: int | np.random.RandomState | None = 0,
        log_level: str = "warning",
        options: Mapping[str, object] | None = None,
    ) -> None:
        self.model = model
        self.dense = dense
        self.categorical = categorical
        self.cross = cross
        self.weight = weight
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.embedding_dim = embedding_dim
        self.hidden = hidden
        self.l2 = l2
        self.allow_drift = allow_drift
        self.random_state = random_state
        self.log_level = log_level
        self.options = options

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _table_of(self, X: Any, is_training: bool) -> Any:
        """A frame's columns keep their names and types. An array's are the numbers x0, x1, ..."""
        names = getattr(X, "columns", None)
        is_named = names is not None and all(isinstance(name, str) for name in names)
        if is_named and (is_training or hasattr(self, "feature_names_in_")):
            validate_data(self, X, reset=is_training, skip_check_array=True)
            # pandas' index would come along as a further column.
            return pa.table(X).select(list(X.columns))
        numbers = validate_data(
            self, X, reset=is_training, dtype=np.float64, ensure_all_finite="allow-nan"
        )
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(numbers.shape[1])])
        return pa.table(list(np.ascontiguousarray(numbers.T)), names=list(names))

    def _targets_of(self, y: Any, dtype: type | None) -> npt.NDArray[Any]:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        checked = check_array(y, ensure_2d=False, dtype=dtype, input_name="y", estimator=self)
        return np.asarray(column_or_1d(checked, warn=True))

    def _train(self, table: Any, targets: npt.NDArray[Any], **objective: str) -> None:
        check_consistent_length(table, targets)
        options = self.get_params(deep=False)
        others = options.pop("options") or {}
        seed = options.pop("random_state")
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        given = {name: value for name, value in options.items() if value is not None}
        given.update(objective)
        rows = table.append_column(TARGET, pa.array(targets))
        self.model_ = train(rows, label=TARGET, seed=seed, **given, **others)

    def _scores_of(self, X: Any) -> npt.NDArray[np.float64]:
        check_is_fitted(self, "model_")
        table = self._table_of(X, is_training=False)
        scores = self.model_.predict(table, allow_drift=self.allow_drift, log_level=self.log_level)
        return scores.astype(np.float64)


class FlotillaClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """Predicts one of two or more classes.

    The parameters are those of `flotilla.train`, and `options` takes any others of them.
    `random_state` is the seed, and `weight` names a column of X.

    Attributes:
        model_: The trained `flotilla.Model`.
        classes_: The classes, in the order of `predict_proba`'s columns.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Trains on a data frame, or on an array of numbers."""
        table = self._table_of(X, is_training=True)
        targets = self._targets_of(y, dtype=None)
        check_classification_targets(targets)
        self.classes_, positions = np.unique(targets, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class, and training needs at least two")
        if len(self.classes_) == 2:
            self._train(table, positions)
        else:
            self._train(table, positions, loss="softmax")
        return self

    def predict_proba(self, X: Any) -> npt.NDArray[np.float64]:
        """Returns each row's probability of each class."""
        scores = self._scores_of(X)
        if scores.ndim == 1:
            return np.column_stack([1 - scores, scores])
        ordered = scores[:, np.argsort([int(name) for name in self.model_.classes])]
        return np.asarray(ordered / ordered.sum(axis=1, keepdims=True))

    def predict(self, X: Any) -> npt.NDArray[Any]:
        """Returns each row's likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])


class FlotillaRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """Predicts a number, by the squared loss. The parameters are `FlotillaClassifier`'s.

    Attributes:
        model_: The trained `flotilla.Model`.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Trains on a data frame, or on an array of numbers."""
        table = self._table_of(X, is_training=True)
        self._train(table, self._targets_of(y, dtype=np.float64), loss="squared")
        return self

    def predict(self, X: Any) -> npt.NDArray[np.float64]:
        """Returns each row's number."""
        return self._scores_of(X)
