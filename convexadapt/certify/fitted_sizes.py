"""Sizes for the variables that no constant reaches, such as CVXPY's own inside a power."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsmr

from convexadapt.certify.tolerances import SIZE_FIT_STEPS
from convexadapt.conic.form import ConicForm, triangle
from convexadapt.types import Array, Matrix


def all_sizes(form: ConicForm, x: Array, sizes: Array) -> Array:
    """The ``sizes`` of ``variable_sizes``, with one for each variable that it did not reach.

    Its passes stop at a cone with several unknown rows, as those of a power, a geometric mean or a
    matrix norm have. The unknown sizes ``h_j``, and those ``t_i`` of their rows, are therefore
    fitted all at once, by least squares in the logarithms of

        t_i = |A_ij| h_j    for each entry,
        t_w = t_u^a t_v^(1 - a)    for each three rows of a cone that ``_cone_means`` ties.

    So the variable that stands for ``x^3.3`` gets the size ``h^3.3``. A smaller size only makes the
    check stricter. Since these are guesses, none is taken above one, and if the fit does not
    converge each variable has its own value.
    """
    sizes = np.maximum(sizes, _exponential_sizes(form, x))
    unreached = np.flatnonzero(sizes == 0)
    if not len(unreached):
        return sizes
    entries, blocks = form.absolute_A[:, unreached].tocoo(), form.cones.blocks
    terms = form.absolute_A @ sizes
    their_rows = np.isin(blocks, blocks[entries.row])
    if not terms[their_rows].any():  # they meet no variable with a size, so they have no unit
        sizes[unreached] = 1
        return sizes

    # The logarithms of the rows' sizes come first, and then those of the unreached variables'.
    m, count = entries.shape
    given = np.concatenate([terms + np.abs(form.b), np.zeros(count)])
    is_fitted = given == 0
    logs = np.log(np.where(is_fitted, 1, given))
    identity = sparse.eye_array(m + count, format="csr")
    of_entries = identity[entries.row] - identity[m + entries.col]
    relations = sparse.vstack([of_entries, *_cone_means(form, identity)], format="csr")
    misfit = -(relations @ logs)
    misfit[: entries.nnz] += np.log(entries.data)
    logs[is_fitted], _, steps, *_ = lsmr(relations[:, is_fitted], misfit, maxiter=SIZE_FIT_STEPS)
    guesses = np.exp(np.minimum(logs[m:], 0))
    sizes[unreached] = guesses if steps < SIZE_FIT_STEPS else np.abs(x[unreached])
    return sizes


def _cone_means(form: ConicForm, identity: Matrix) -> Iterator[Matrix]:
    """The rows ``e_w - a e_u - (1 - a) e_v``, where a cone makes row w a mean of rows u and v."""
    for kind, rows, alpha in form.cones.groups:
        if kind == "soc":  # all rows have one unit
            w, u, v = rows[:, 1:], rows[:, :1], rows[:, :1]
        elif kind == "exp":  # x and y have one unit in y exp(x / y) <= z
            w, u, v = rows[:, :1], rows[:, 1:2], rows[:, 1:2]
        elif kind in ("rotated", "power"):  # |w| = u^a v^(1 - a)
            w, u, v = rows[:, 2:], rows[:, :1], rows[:, 1:2]
        elif kind == "psd":  # S_ij^2 = S_ii S_jj
            i, j = triangle(rows.shape[1])
            diagonal = rows[:, i == j]
            w, u, v = rows, diagonal[:, i], diagonal[:, j]
        else:
            continue
        W, U, V = (identity[each.ravel()] for each in np.broadcast_arrays(w, u, v))
        a = sparse.diags_array(np.full(w.size, 0.5) if alpha is None else alpha)
        yield W - V - a @ (U - V)


def _exponential_sizes(form: ConicForm, x: Array) -> Array:
    """Sizes for the variables in the row ``z`` of a cone ``y exp(u / y) <= z``, and zero elsewhere.

    One that stands for ``exp(u)`` has the size ``exp(0)``, however small it is, since such a loss
    may only approach zero. Any other has its own value. That includes ``z`` in ``u <= log(z)``,
    whose cone differs only in that ``u`` is a bare variable.
    """
    A, b, sizes = form.A, form.b, np.zeros(len(x))
    for kind, rows, _ in form.cones.groups:
        if kind != "exp":
            continue
        u, y, z = rows.T
        in_z = A[z].indices
        sizes[in_z] = np.maximum(np.abs(x[in_z]), np.finfo(float).tiny)
        is_bare = (np.diff(A.indptr) == 1) & (A.sum(axis=1) == -1) & (b == 0)
        is_exponential = is_bare[z] & (b[y] == 1) & ~is_bare[u]
        sizes[A[z[is_exponential]].indices] = 1
    return sizes
