"""What the estimators over a regularised risk share: their checks, and scores read as classes."""

from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from convexadapt.core.errors import InputError
from convexadapt.core.types import Array, Matrix
from convexadapt.core.validation import as_matrix, require_same_columns, require_width

CLASS_LOSSES = ("logistic", "hinge")


class OnMatrices(BaseEstimator):
    """An estimator of numeric rows, dense or sparse. Frames are matched by column name."""

    def _training_rows(self, X: Any) -> Matrix:
        rows = as_matrix(X, "X")
        validate_data(self, X, skip_check_array=True)
        return rows

    def _new_rows(self, X: Any) -> Matrix:
        check_is_fitted(self)
        if hasattr(self, "feature_names_in_") and hasattr(X, "columns"):
            names = list(self.feature_names_in_)
            require_same_columns(names, list(X.columns), "the fitted X", "X")
            X = X[names]
        rows = as_matrix(X, "X")
        require_width(rows, self.n_features_in_, "X", type(self).__name__)
        return rows

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def required_labels(y: Any) -> Array:
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None.")
    labels = np.asarray(y)
    return column_or_1d(labels, warn=True) if labels.shape[1:] == (1,) else labels


def is_logistic(classifier: Any) -> bool:
    return str(classifier.loss).casefold() == "logistic"


def decisions(scores: Array) -> Array:
    """scikit-learn's shape: a vector if there is one score a row."""
    return scores[:, 0] if scores.shape[1] == 1 else scores


def best_classes(scores: Array, classes: Array) -> Array:
    return classes[_by_class(scores).argmax(axis=1)]


def probabilities(scores: Array) -> Array:
    return softmax(_by_class(scores), axis=1)


def _by_class(scores: Array) -> Array:
    return np.hstack([np.zeros_like(scores), scores]) if scores.shape[1] == 1 else scores
