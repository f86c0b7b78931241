"""The size of each variable near an answer, from which ranges and scales are measured."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from convexadapt.certify.tolerances import (
    ABSOLUTE_SIZE,
    GIVEN_MISMATCH,
    LARGEST_RESIDUE,
    RESIDUE_BITS,
    ROUNDED_CONSTANT,
    SIZE_MISMATCH,
    SIZE_PROPAGATIONS,
)
from convexadapt.conic.form import ConicForm, as_matrices, triangle
from convexadapt.types import Array, Matrix


@np.errstate(all="ignore")
def variable_sizes(form: ConicForm, x: Array, mismatch: float = SIZE_MISMATCH) -> Array:
    """A size ``h_j`` for each variable, which changes with its unit and is not lost near zero.

    Take each row of ``b - Ax`` and of the gradient ``Px + q`` as ``c_i + sum_j M_ij x_j``, with
    ``n_i`` terms. With ``t_i`` for the mean size of those terms,

        t_i = (|c_i| + sum_j |M_ij| max(h_j, |x_j|)) / n_i,
        h_j = max(|x_j|, min_i t_i / |M_ij|).

    So a variable near zero gets the value at which it would first matter in some row. Under
    ``x_0 + x_1 == 6`` at ``x = (6, 0)``, for one, ``t = 4`` and ``h = (6, 4)``.

    A row such as ``x_j >= 0`` may hold only a solver's noise, so sizes start from the *anchors*:
    the rows whose constant is not a rounded zero. If those leave a variable without a size, every
    row with a constant becomes an anchor. A variable that is never reached has the size zero.
    A size that a huge constant has set is lowered if it is ``mismatch`` times too large for a row.
    """
    rows = _Rows.of(form)
    M, constants = rows.M, rows.constants
    # A constant is compared with the mean term that its row would have if all of x were as large as
    # its largest entry. In a plain limit such as x_j >= 2^-30, any constant is taken as meant.
    is_plain_limit = rows.counts <= 2
    noise = np.where(_looks_like_a_residue(constants) & ~is_plain_limit, ROUNDED_CONSTANT, 0)
    is_anchor = constants > noise * (M @ np.ones(len(x))) * np.abs(x).max() / rows.counts
    sizes = _propagated(form, rows, x, np.zeros(len(x)), is_anchor)
    sizes = _lowered(form, rows, x, sizes, mismatch)
    if not sizes.all() and constants[~is_anchor].any():
        sizes = _propagated(form, rows, x, sizes, constants > 0)
    return sizes


@np.errstate(all="ignore")
def strict_sizes(form: ConicForm, x: Array, caps: Array) -> Array:
    """The sizes for a given point: those of ``variable_sizes``, capped and then lowered twice more.

    The ``caps`` keep a budget of 1e10, which the point leaves unused, from excusing a miss of 500
    in ``x_0 >= x_1``. Lowering passes them on, as from ``x`` to ``z`` in ``x <= 1e9 z``. The last
    lowering divides by at most ``GIVEN_MISMATCH``, or a cycle of rows would go down to noise.
    """
    rows = _Rows.of(form)
    capped = np.minimum(variable_sizes(form, x), caps)
    sizes = _lowered(form, rows, x, capped, SIZE_MISMATCH)
    lowered = _lowered(form, rows, x, sizes, GIVEN_MISMATCH)
    return np.maximum(lowered, sizes / GIVEN_MISMATCH)


@np.errstate(all="ignore")
def without_hidden_terms(form: ConicForm, x: Array, sizes: Array) -> Array:
    """A given point's ``sizes``, lowered wherever large terms would hide a row's least term.

    Under ``x_0 + 1e9 z <= 1e9`` at ``z = 1``, the size of ``z`` hides all of ``x_0``. So here a row
    has the size of its least term, however large the others are. A tiny entry of a kernel matrix
    would count too, so that size has a floor. With ``m_i`` for the row's mean term at ``x``,

        t_i = max(min(m_i, ABSOLUTE_SIZE), min_j |M_ij| h_j).
    """
    rows = _Rows.of(form)
    floors = np.minimum(rows.mean_terms(np.abs(x)), ABSOLUTE_SIZE)
    at_floors = rows._replace(constants=floors * rows.counts)  # whose mean terms at zero are those
    return _lowered(form, at_floors, np.zeros(len(x)), sizes, SIZE_MISMATCH)


class _Rows(NamedTuple):
    """``|M|``, ``|c|`` and the counts ``n`` of ``variable_sizes``."""

    M: Matrix
    constants: Array
    counts: Array

    @classmethod
    def of(cls, form: ConicForm) -> "_Rows":
        M = sparse.vstack([form.absolute_A, form.absolute_P], format="csr")
        constants = np.abs(np.concatenate([form.b, form.q]))
        return cls(M, constants, np.diff(M.indptr) + (constants > 0))

    def mean_terms(self, magnitudes: Array) -> Array:
        return (self.constants + self.M @ magnitudes) / self.counts

    def least_units(self, row_sizes: Array) -> Array:
        """``min_i t_i / |M_ij|`` for each variable: the value at which it first matters."""
        M, units = self.M, np.full(self.M.shape[1], np.inf)
        np.minimum.at(units, M.indices, np.repeat(row_sizes, np.diff(M.indptr)) / M.data)
        return units


def _propagated(form: ConicForm, rows: _Rows, x: Array, sizes: Array, is_anchor: Array) -> Array:
    """``sizes``, with one for each variable that can be reached from the anchors.

    Each pass sizes the variables in the rows that have a unit, and their other rows then have one
    too. If that goes on and on, as along a chain of equations, the last pass takes every row of
    several terms to have a unit.
    """
    for passes_left in reversed(range(SIZE_PROPAGATIONS)):
        has_unit = is_anchor | (rows.M @ sizes > 0)
        if not passes_left:
            has_unit |= rows.counts > 1
        terms = rows.mean_terms(np.maximum(sizes, np.abs(x)))
        units = rows.least_units(_shared_in_cones(form, np.where(has_unit, terms, np.inf)))
        is_new = (sizes == 0) & np.isfinite(units)
        sizes = np.where(is_new, np.maximum(units, np.abs(x)), sizes)
        if sizes.all() or not is_new.any():
            break
    return sizes


def _lowered(form: ConicForm, rows: _Rows, x: Array, sizes: Array, mismatch: float) -> Array:
    """The sizes, lowered wherever a row calls for one that is ``mismatch`` times smaller.

    Under ``x_0 >= 1e-3`` and ``x_0 == x_1``, a budget of 1e10 on the sum of all variables must not
    give ``x_1`` its size, or that equation could fail unseen. So with ``m_i`` for the mean of the
    terms that a row has at ``x``, its size is taken as

        t_i = max(m_i, min_j |M_ij| h_j).
    """
    M, mean_terms = rows.M, rows.mean_terms(np.abs(x))
    filled = np.flatnonzero(np.diff(M.indptr))
    for _ in range(SIZE_PROPAGATIONS):
        if not (sizes > mismatch * np.abs(x)).any():
            break
        terms = M.data * np.where(sizes > 0, sizes, np.inf)[M.indices]
        least_terms = np.where(mean_terms > 0, 0, np.inf)  # for a row that is only a constant
        least_terms[filled] = np.minimum.reduceat(terms, M.indptr[filled])
        row_sizes = _lowered_in_cones(form, np.fmax(mean_terms, least_terms))
        called_for = np.maximum(rows.least_units(_shared_in_cones(form, row_sizes)), np.abs(x))
        is_lower = (sizes > mismatch * called_for) & (called_for > 0)
        if not is_lower.any():
            break
        sizes = np.where(is_lower, called_for, sizes)
    return sizes


def _lowered_in_cones(form: ConicForm, row_sizes: Array) -> Array:
    """In ``|w| <= u^a v^(1 - a)``, a small ``w`` asks little of both ``u`` and ``v``.

    So their sizes are multiplied by ``t_w / (t_u^a t_v^(1 - a))``, if that is below one. In a
    semidefinite matrix, ``u`` and ``v`` are the two diagonal entries beside each other entry.
    """
    lowered = row_sizes.copy()
    for kind, rows, alpha in form.cones.groups:
        sizes = row_sizes[rows]
        if kind == "exp":  # y exp(x / y) <= z
            lowered[rows[:, 2]] = sizes.min(axis=1)
        elif kind == "power" and alpha is not None:
            u, v, w = sizes.T
            shares = w / (u**alpha * v ** (1 - alpha))
            lowered[rows[:, :2]] *= np.where(shares > 0, np.minimum(shares, 1), 1)[:, None]
        elif kind == "psd":
            i, j = triangle(rows.shape[1])
            diagonal = sizes[:, i == j]
            shares = as_matrices(sizes) / np.sqrt(diagonal[:, :, None] * diagonal[:, None, :])
            lowered[rows[:, i == j]] *= np.where(shares > 0, shares, 1).min(axis=2)
    return lowered


def _looks_like_a_residue(constants: Array) -> Array:
    """Whether each constant is tiny, and a small whole number times a power of two.

    When equal terms are subtracted, their rounding leaves a few units of their last bit:
    ``0.1 + 0.2 - 0.3`` is ``2^-54``. A number that is meant, such as 1e-9, fills its 53 bits.
    """
    mantissas, _ = np.frexp(constants)
    is_short = np.ldexp(mantissas, RESIDUE_BITS) % 1 == 0
    return is_short & (constants < LARGEST_RESIDUE)


def _shared_in_cones(form: ConicForm, row_sizes: Array) -> Array:
    """A row of a cone takes the size that the other rows imply for it, if that is less."""
    implied = np.full(len(row_sizes), np.inf)
    for kind, rows, _ in form.cones.groups:
        sizes = row_sizes[rows]
        if kind == "soc":  # all rows have one unit
            implied[rows] = sizes.min(axis=1, keepdims=True)
        elif kind == "exp":  # x and y have one unit in y exp(x / y) <= z
            implied[rows[:, :2]] = sizes[:, :2].min(axis=1, keepdims=True)
        elif kind == "rotated":  # |w|^2 = uv
            u, v, w = sizes[:, 0], sizes[:, 1], sizes[:, 2:].min(axis=1)
            implied[rows[:, 0]] = np.where(np.isfinite(v), w * w / v, np.inf)
            implied[rows[:, 1]] = np.where(np.isfinite(u), w * w / u, np.inf)
            implied[rows[:, 2:]] = np.sqrt(u * v)[:, None]
        elif kind == "psd":  # S_ij^2 = S_ii S_jj
            i, j = triangle(rows.shape[1])
            diagonal = sizes[:, i == j]
            by_others = as_matrices(sizes) ** 2 / diagonal[:, None, :]  # S_ii = S_ij^2 / S_jj
            by_others = np.where(by_others > 0, by_others, np.inf).min(axis=2)
            diagonal = np.where(np.isfinite(diagonal), diagonal, by_others)
            implied[rows] = np.sqrt(diagonal[:, i] * diagonal[:, j])
    return np.fmin(row_sizes, implied)
