"""What the robust classifiers share: checked input, and scores that are linear in features."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from convexadapt.core.blocks import stack_blocks
from convexadapt.core.errors import ConvexAdaptError, InputError
from convexadapt.core.kernel_features import NystromFeatures
from convexadapt.core.types import Array, Matrix, Rows
from convexadapt.core.validation import as_rows, require_same_columns
from convexadapt.numerics.class_labels import as_class_labels, number_classes


class RobustClassifier(ClassifierMixin, BaseEstimator):
    """Scores are ``features(X) @ weights.T + intercept_``, with one column for two classes."""

    classes_: Array
    intercept_: Array
    _weights: Array
    _features: NystromFeatures | None

    @property
    def coef_(self) -> Array:
        """The weights of the linear kernel: a row for each class, or a single row for two."""
        check_is_fitted(self)
        if self._features is not None:
            raise AttributeError('coef_ exists only for kernel="linear".')
        return self._weights

    def decision_function(self, X: Any) -> Array:
        """A score for each class; for two classes one score, positive for ``classes_[1]``."""
        check_is_fitted(self)
        score = partial(_scores, self._features, self._weights)
        scores = stack_blocks(score, self._rows(X), width=self._weights.shape[1]) + self.intercept_
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> Array:
        scores = self.decision_function(X)
        return self.classes_[
            (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        ]

    def _training_data(self, X: Any, y: Any) -> tuple[Rows, Array]:
        rows = as_rows(X, "X")
        with _as_input_error():
            validate_data(self, X if hasattr(X, "columns") else rows, y, skip_check_array=True)
            labels = as_class_labels(column_or_1d(y, warn=True), rows.shape[0])
            self.classes_ = number_classes(labels)[0]
            check_classification_targets(labels)
        return rows, labels

    def _rows(self, X: Any) -> Rows:
        if hasattr(X, "columns") and set(X.columns) == set(getattr(self, "feature_names_in_", ())):
            require_same_columns(list(self.feature_names_in_), list(X.columns), "fit", "X")
            X = X[list(self.feature_names_in_)]
        rows = as_rows(X, "X")
        with _as_input_error():
            validate_data(
                self, X if hasattr(X, "columns") else rows, reset=False, skip_check_array=True
            )
        return rows

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_weights")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _scores(features: NystromFeatures | None, weights: Array, block: Matrix) -> Array:
    if features is None:
        return block @ weights.T
    return features(block) @ weights.T


@contextmanager
def _as_input_error() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if isinstance(error, ConvexAdaptError):
            raise
        raise InputError(str(error)) from error
