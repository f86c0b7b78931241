"""Find the columns that repeat others, but for the digits that were lost when they were stored.

Shares that add up to one no longer do in single precision, or in a file with ten digits. Taken
literally, their margins would ask for the rounding errors to be balanced too.
"""

import numpy as np
from scipy import linalg

from convexadapt.certify.tolerances import EPSILON
from convexadapt.types import Array

#: As shares of a column's spread: finer rounding does no harm, and coarser is part of the data.
MIN_ROUNDING, MAX_ROUNDING = 1e-14, 1e-5
MAX_DIGITS = 14
#: A margin that was summed row by row, as NumPy does for columns, errs by this many roundings.
MARGIN_ROUNDINGS = 500


def slack_of_redundant_columns(X: Array) -> Array:
    """For one column of each such set, the most that rounding adds to its mean. Otherwise zero."""
    Z, largest = X - X[0], np.abs(X).max(axis=0)  # a mean of timestamps has lost digits
    Z -= Z.mean(axis=0)
    # Whole numbers count here too, since their margins are rounded even though they are not.
    in_double = MARGIN_ROUNDINGS * _slack(Z, EPSILON * largest, np.full(len(largest), True))
    is_exact = (np.round(X) == X).all(axis=0) & (largest < 1 / EPSILON)
    # A column with all its digits was computed from the stored ones, so it explains none of them.
    errors = np.where(is_exact, 0, _storage_errors(X, largest))
    return np.maximum(in_double, _slack(Z, errors, is_exact | (errors > 0)))


def _slack(Z: Array, errors: Array, is_used: Array) -> Array:
    """In units of the ``errors``, pivoted QR leaves a redundant column a remainder of about one."""
    slack, spreads = np.zeros(len(errors)), Z.std(axis=0)
    columns = np.flatnonzero(is_used & (spreads > 0) & (errors <= MAX_ROUNDING * spreads))
    is_rounded = errors > MIN_ROUNDING * spreads
    if not is_rounded[columns].any() or len(Z) < len(columns) + 5:  # few rows are always dependent
        return slack
    units = np.maximum(errors, MIN_ROUNDING * spreads)[columns]
    R, order = linalg.qr(Z[:, columns] / units / np.sqrt(len(Z)), mode="r", pivoting=True)
    redundant = columns[order[np.abs(np.diag(R)) <= np.sqrt(len(columns))]]
    slack[redundant] = len(columns) * errors[redundant] * is_rounded[redundant]
    return slack


@np.errstate(all="ignore")
def _storage_errors(X: Array, largest: Array) -> Array:
    """A unit in the last stored place of the ``largest`` numbers, or zero if they have all."""
    is_single = (X.astype(np.float32) == X).all(axis=0)
    errors = np.where(is_single, np.finfo(np.float32).eps * largest, 0)
    mantissas = np.nan_to_num(X / 10 ** np.floor(np.log10(np.abs(X))))
    for digits in range(MAX_DIGITS, 0, -1):
        shifted = mantissas * 10.0 ** (digits - 1)
        is_short = np.isclose(shifted, np.round(shifted), rtol=4 * EPSILON, atol=0).all(axis=0)
        if not is_short.any():
            break
        errors[is_short] = 10 ** (np.floor(np.log10(largest[is_short])) + 1 - digits)
    return errors
