"""Labels, checked and paired with their loss."""

from typing import Any

import numpy as np
import pandas as pd

from convexadapt.core.errors import InputError
from convexadapt.core.types import Array
from convexadapt.core.validation import as_array
from convexadapt.methods.risk.losses import HingeLoss, LogisticLoss, Loss, SquaredLoss

LOSSES = ("logistic", "hinge", "squared")


def as_labels(values: Any, name: str, rows: int) -> Array:
    """One label a row, all numbers or all strings, as a read-only copy."""
    labels = np.array(values)
    if labels.shape != (rows,):
        raise InputError(
            f"{name} has shape {labels.shape}, but there are {rows:,} rows. Give one value a row."
        )
    if (missing := pd.isna(labels)).any():
        raise InputError(f"{name} contains NaN at row {missing.argmax()}. Drop or fill such rows.")
    if labels.dtype == object:
        if pd.api.types.infer_dtype(labels) in ("mixed", "mixed-integer"):
            raise InputError(f"{name} mixes kinds of value. Use numbers only, or strings only.")
        labels = np.array(labels.tolist())
    if labels.dtype.kind in "fc":
        as_array(labels, name)
    labels.flags.writeable = False
    return labels


def checked_labels(y: Any, loss: str, weights: Array) -> Array:
    """``y`` as numbers for the squared loss, and otherwise as classes that all have weight."""
    y = as_labels(y, "y", len(weights))
    if loss == "squared":
        return as_array(y, "y")
    if y.dtype.kind == "f" and (y != np.round(y)).any():
        raise InputError(
            f"Unknown label type: y is continuous, but the {loss} loss needs classes. "
            'Use loss="squared", or a regressor.'
        )
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise InputError(f"y has only one class, {classes[0].item()!r}. It needs two or more.")
    if len(lost := classes[np.bincount(codes, weights) == 0]):
        raise InputError(
            f"Every row of class {lost[0].item()!r} has weight zero. Drop or weigh those rows."
        )
    return y


def loss_of(name: str, y: Array, costs: Array) -> Loss:
    if name == "squared":
        return SquaredLoss(y, costs)
    classes, codes = np.unique(y, return_inverse=True)
    return (LogisticLoss if name == "logistic" else HingeLoss)(codes, costs, len(classes))
