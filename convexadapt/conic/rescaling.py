"""Rescale a problem around a point, so that each cone and each variable is of order one there.

The data alone may not show that the answer has ``t = 1e8`` and ``1 / t = 1e-8`` in one cone. Every
cone has linear maps onto itself that bring such a point back to its middle.
"""

import numpy as np
from scipy import sparse

from convexadapt.certify.sizes import variable_sizes
from convexadapt.conic.changes import Conditioned, power_of_two
from convexadapt.conic.cones import raised
from convexadapt.conic.form import ConicForm, as_matrices, triangle
from convexadapt.types import Array, Matrix

#: An exponential cone is moved along itself by at most this logarithm.
LARGEST_SHIFT = 300.0


@np.errstate(divide="ignore", over="ignore")
def rescaled_at(problem: Conditioned, x: Array, scale: float | None = None) -> Conditioned:
    """``x`` is in the original problem's variables, and ``scale`` in its objective's units."""
    x = problem.conditioned(x)
    problem = problem.changed(rows=_centring_maps(problem.form, x))
    form = problem.form
    sizes = variable_sizes(form, x)
    # A cone's rows now have one unit, from which a variable that had no size can take one.
    terms = _block_terms(form, sizes)
    inverse_terms = sparse.diags_array(np.divide(1, terms, out=0 * terms, where=terms > 0))
    shares = _largest_terms((inverse_terms @ form.absolute_A).T, np.ones(len(terms)))
    sizes = np.where(sizes > 0, sizes, np.maximum(_usable(1 / shares), np.abs(x)))
    columns = power_of_two(sizes)
    rows = power_of_two(_usable(1 / _block_terms(form, columns)))

    cost = (np.abs(form.q) + np.abs(form.P.diagonal()) * sizes) @ sizes
    if scale is not None:
        cost = scale * problem.factor
    factor = power_of_two(np.sqrt(len(x)) / (cost or 1.0))
    return problem.changed(rows=rows, columns=columns, factor=factor).without_huge_numbers()


def _block_terms(form: ConicForm, sizes: Array) -> Array:
    """For each row, the largest term in its block."""
    of_blocks = np.zeros(len(form.cones.sizes))
    terms = np.maximum(np.abs(form.b), _largest_terms(form.absolute_A, sizes))
    np.maximum.at(of_blocks, form.cones.blocks, terms)
    return of_blocks[form.cones.blocks]


def _largest_terms(absolute_A: Matrix, sizes: Array) -> Array:
    if not absolute_A.nnz:
        return np.zeros(absolute_A.shape[0])
    return (absolute_A @ sparse.diags_array(sizes)).max(axis=1).toarray()


@np.errstate(all="ignore")
def _centring_maps(form: ConicForm, x: Array) -> Matrix:
    """For each cone, a map onto itself after which the entries of the slack are alike in size."""
    s = raised(form.cones, form.b - form.A @ x)
    diagonal = np.ones(len(s))
    shears = sparse.csr_array((len(s), len(s)))
    for kind, rows, alpha in form.cones.groups:
        if kind in ("rotated", "power"):
            a = 0.5 if alpha is None else alpha
            u, v = s[rows[:, :2]].T
            ratio = _usable(u / v)
            diagonal[rows[:, 0]] = ratio ** (a - 1)
            diagonal[rows[:, 1]] = ratio**a
        elif kind == "psd":
            i, j = triangle(rows.shape[1])
            # A diagonal entry is at least what the rest of its row needs.
            matrices = as_matrices(s[rows])
            own = np.abs(matrices.diagonal(axis1=1, axis2=2))
            needed = np.nan_to_num(matrices**2 / own[:, None, :], posinf=0).max(axis=2)
            entries = np.where(own < own.max(axis=1, keepdims=True), np.maximum(own, needed), own)
            roots = power_of_two(np.sqrt(_usable(entries / entries.max(axis=1, keepdims=True))))
            diagonal[rows] = 1 / (roots[:, i] * roots[:, j])
        elif kind == "exp":  # (x, y, z) goes to (x - cy, y, z / e^c)
            first, y, z = s[rows].T
            shift = np.where(y > 0, np.fmax(first / y, np.log(z / y)), 0)
            shift = np.clip(np.nan_to_num(shift), -LARGEST_SHIFT, LARGEST_SHIFT)
            diagonal[rows[:, 2]] = np.exp(-shift)
            shears = sparse.csr_array((-shift, (rows[:, 0], rows[:, 1])), shape=shears.shape)
    return sparse.diags_array(diagonal, format="csr") + shears


def _usable(ratios: Array) -> Array:
    return np.where(np.isfinite(ratios) & (ratios > 0), ratios, 1.0)
