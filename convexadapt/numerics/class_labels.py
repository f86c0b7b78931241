"""Class labels, checked and numbered."""

from typing import Any

import numpy as np
import pandas as pd

from convexadapt.core.errors import InputError
from convexadapt.core.types import Array


def as_class_labels(y: Any, rows: int) -> Array:
    """A read-only copy of ``y``, which has a label for each row and none missing."""
    labels = np.array(y)
    if labels.shape != (rows,):
        raise InputError(
            f"y has shape {labels.shape}, but X has {rows:,} rows. Give one label a row."
        )
    missing = ~np.isfinite(labels) if labels.dtype.kind == "f" else pd.isna(labels)
    if missing.any():
        raise InputError(
            f"y has no label at row {missing.argmax()} (NaN or infinity). Drop the row."
        )
    labels.flags.writeable = False
    return labels


def number_classes(y: Array) -> tuple[Array, Array]:
    """The distinct labels in order, at least two, and the number of each row's label."""
    try:
        classes, numbers = np.unique(y, return_inverse=True)
    except TypeError as error:
        raise InputError(f"y mixes labels of several types ({error}). Use one type.") from error
    if len(classes) < 2:
        raise InputError(f"y has only one class, {classes.tolist()[0]!r}. At least two are needed.")
    return classes, numbers
