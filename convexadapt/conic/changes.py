"""Invertible changes to a conic problem, and the way back from them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from convexadapt.conic.form import ConicForm, as_csr, scaled
from convexadapt.data.validation import LARGEST_VALUE
from convexadapt.types import Array, Matrix

#: A limit or a cost is huge if it is this many times the usual one.
FAR = 1e4


@dataclass(frozen=True, eq=False)
class Change:
    """One invertible change to the problem ``before``. A part that is ``None`` changes nothing.

    Attributes:
        rows: Multiplies ``A`` and ``b``, and maps each cone onto itself. A vector is a diagonal.
        columns: With ``origin``, gives the old variables as ``origin + columns @ x``.
        multipliers: This combination of the equations is added to the objective.
        factor: Multiplies the objective.
        removes_offset: Whether it makes large terms cancel.
    """

    before: ConicForm
    rows: Matrix = None
    columns: Matrix = None
    origin: Array | None = None
    multipliers: Array | None = None
    factor: float = 1.0
    removes_offset: bool = False

    def apply(self) -> ConicForm:
        form = self.before
        P, q, constant, A, b = form.P, form.q, form.constant, form.A, form.b
        if self.multipliers is not None:
            q = q + self.multipliers @ A
            constant -= self.multipliers @ b
        if self.origin is not None:
            constant += self.origin @ (P @ self.origin / 2 + q)
            q = q + P @ self.origin
            b = b - A @ self.origin
        P = _product(self.columns, P, self.columns, transposed=True)
        q = _times(self.columns, q, transposed=True)
        A = _product(self.rows, A, self.columns)
        b = _times(self.rows, b)
        return ConicForm(self.factor * P, self.factor * q, self.factor * constant, A, b, form.cones)

    def redo(self, x: Array) -> Array:
        """The new variables, from the old."""
        x = x if self.origin is None else x - self.origin
        if self.columns is None or self.columns.ndim == 1:
            return x if self.columns is None else x / self.columns
        return 2 * x - self.columns @ x  # an elimination leaves its pivots alone

    def undo(self, x: Array, y: Array) -> tuple[Array, Array]:
        x, y = _times(self.columns, x), _times(self.rows, y, True) / self.factor
        return (
            x if self.origin is None else x + self.origin,
            y if self.multipliers is None else y + self.multipliers,
        )


@dataclass(frozen=True, eq=False)
class Conditioned:
    """``form``, and the ``changes`` that led to it from the original problem."""

    form: ConicForm
    changes: tuple[Change, ...] = ()

    def changed(self, **parts: Any) -> "Conditioned":
        change = Change(self.form, **parts)
        return Conditioned(change.apply(), (*self.changes, change))

    @property
    def has_offsets(self) -> bool:
        return any(change.removes_offset for change in self.changes)

    @property
    def original(self) -> ConicForm:
        return self.changes[0].before if self.changes else self.form

    @property
    def factor(self) -> float:
        """The objective, over the original one."""
        return float(np.prod([change.factor for change in self.changes]))

    @property
    def row_factors(self) -> Array:
        """What each row has been multiplied by, apart from the removal of offsets."""
        factors = np.ones(len(self.form.b))
        for change in self.changes:
            if change.rows is not None and change.rows.ndim == 1:
                factors = factors * change.rows
        return factors

    def restore(self, x: Array, y: Array) -> tuple[Array, Array]:
        """The original problem's variables and multipliers."""
        for change in reversed(self.changes):
            x, y = change.undo(x, y)
        return x, y

    def conditioned(self, x: Array) -> Array:
        """The inverse of ``restore``, for the variables."""
        for change in self.changes:
            x = change.redo(x)
        return x

    def restore_step(self, step: Array) -> Array:
        """A difference of the original problem's variables."""
        for change in reversed(self.changes):
            step = _times(change.columns, step)
        return step

    @property
    def centring(self) -> Matrix | None:
        """The change of variables that subtracted one column from others, as an intercept's."""
        found = (c.columns for c in self.changes if c.removes_offset and c.columns is not None)
        return next(found, None)

    @property
    def pivots(self) -> Array:
        """The equations that were subtracted from other rows."""
        eliminations = [c.rows for c in self.changes if c.removes_offset and c.rows is not None]
        entries = [E.tocoo() for E in eliminations]
        return np.unique([j for E in entries for j in E.col[E.row != E.col]]).astype(int)

    def without_huge_numbers(self) -> "Conditioned":
        """Shrink the column of each huge cost and the row of each huge limit.

        Such a variable is most likely zero, and such a row most likely slack.
        """
        form = self.form
        inequalities = slice(form.cones.zero, form.cones.linear)
        huge_limits = np.where(form.b > FAR, form.b, 0)[inequalities]
        columns = power_of_two(1 / np.where(np.abs(form.q) > FAR, np.abs(form.q), 1))
        if columns.min() == 1 and not huge_limits.any():
            return self
        terms = np.maximum(form.absolute_A @ columns, np.abs(form.b))[inequalities]
        sizes = np.maximum(np.minimum(terms, 1), huge_limits)
        rows = np.ones(len(form.b))
        rows[inequalities] = power_of_two(1 / np.where(sizes > 0, sizes, 1))
        return self.changed(rows=rows, columns=columns)

    def for_size(self, size: float) -> "Conditioned":
        """The problem in which variables of ``size``, and a typical cost of those, are near one."""
        m, n = self.form.A.shape
        size = min(size, LARGEST_VALUE)  # its square must not overflow
        terms = np.abs(self.form.q) * size + self.form.P.diagonal() * size**2 / 2
        cost = np.median(terms[terms > 0]) if (terms > 0).any() else 1.0
        size = power_of_two(size)
        rows, columns = np.full(m, 1 / size), np.full(n, size)
        return self.changed(rows=rows, columns=columns, factor=1 / power_of_two(cost))


def power_of_two(value: Any) -> Any:
    """The nearest one. Scaling by it rounds nothing."""
    return np.exp2(np.clip(np.round(np.log2(value)), -900, 900))


def _times(matrix: Matrix, vector: Array, transposed: bool = False) -> Array:
    if matrix is None:
        return vector
    if matrix.ndim == 1:
        return matrix * vector
    return vector @ matrix if transposed else matrix @ vector


def _product(left: Matrix, M: Matrix, right: Matrix, transposed: bool = False) -> Matrix:
    """``left @ M @ right``, with ``left`` perhaps transposed."""
    if left is not None and left.ndim == 2:
        M, left = as_csr((left.T if transposed else left) @ M), None
    if right is not None and right.ndim == 2:
        M, right = as_csr(M @ right), None
    return scaled(M, left, right)
