"""The size of each variable near an answer, from which ranges and scales are measured."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsmr

from convexadapt.certify.tolerances import EPSILON, ROUNDED_ZERO, SIZE_FIT_STEPS, SIZE_PROPAGATIONS
from convexadapt.conic.form import ConicForm, as_matrices, triangle
from convexadapt.types import Array, Matrix


@np.errstate(all="ignore")
def variable_sizes(form: ConicForm, x: Array) -> Array:
    """A size ``h_j`` for each variable, which changes with its unit and is not lost near zero.

    Take each row of ``b - Ax`` and of the gradient ``Px + q`` as ``c_i + sum_j M_ij x_j``, with
    ``n_i`` terms. With ``t_i`` for the mean size of those terms,

        t_i = (|c_i| + sum_j |M_ij| max(h_j, |x_j|)) / n_i,
        h_j = max(|x_j|, min_i t_i / |M_ij|).

    So a variable near zero gets the value at which it would first matter in some row. Under
    ``x_0 + x_1 == 6`` at ``x = (6, 0)``, for one, ``t = 4`` and ``h = (6, 4)``.

    A row such as ``x_j >= 0`` may hold only a solver's noise, so the minimum is over the rows that
    have a unit. At first those are the *anchors*, whose constant is too large to be a rounded zero.
    Each pass sizes the variables in such rows, once and for all, and their other rows then have a
    unit too. If that stalls, every row with a constant becomes an anchor. A variable that is never
    reached has the size zero.
    """
    M = sparse.vstack([form.absolute_A, form.absolute_P], format="csr")
    constants = np.abs(np.concatenate([form.b, form.q]))
    lengths = np.diff(M.indptr)
    counts = lengths + (constants > 0)
    sizes = np.zeros(len(x))
    # A constant is compared with the mean term that its row would have if all of x were as large as
    # its largest entry. In a plain limit such as x_j >= 1e-12, a tiny one is more likely meant.
    noise = np.where(counts > 2, ROUNDED_ZERO, EPSILON)
    is_anchor = constants > noise * (M @ np.ones(len(x))) * np.abs(x).max() / counts
    for _ in range(SIZE_PROPAGATIONS):
        has_unit = is_anchor | (M @ sizes > 0)
        terms = (constants + M @ np.maximum(sizes, np.abs(x))) / counts
        row_sizes = _shared_in_cones(form, np.where(has_unit, terms, np.inf))
        units = np.full(len(x), np.inf)
        np.minimum.at(units, M.indices, np.repeat(row_sizes, lengths) / M.data)
        is_new = (sizes == 0) & np.isfinite(units)
        sizes[is_new] = np.maximum(units, np.abs(x))[is_new]
        if sizes.all() or not (is_new.any() or (constants[~is_anchor] > 0).any()):
            break
        if not is_new.any():  # only tiny constants are left to give a size, so they count too
            is_anchor = constants > 0
    return sizes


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
            by_others = as_matrices(sizes) ** 2 / diagonal[:, None, :]
            by_others = np.where(by_others > 0, by_others, np.inf).min(axis=2)
            diagonal = np.where(np.isfinite(diagonal), diagonal, by_others)
            implied[rows] = np.sqrt(diagonal[:, i] * diagonal[:, j])
    return np.fmin(row_sizes, implied)


def all_sizes(form: ConicForm, sizes: Array) -> Array:
    """The ``sizes`` of ``variable_sizes``, with one for each variable that it did not reach.

    Its passes stop at a cone with several unknown rows, as those of a power, a geometric mean or a
    matrix norm have. The unknown sizes ``h_j``, and those ``t_i`` of their rows, are therefore
    fitted all at once, by least squares in the logarithms of

        t_i = |A_ij| h_j    for each entry,
        t_w = t_u^a t_v^(1 - a)    for each three rows of a cone that ``_cone_means`` ties.

    So the variable that stands for ``x^3.3`` gets the size ``h^3.3``. The fit starts from the
    largest size at which the passes stopped. Its sizes are guesses, so none is taken above one.
    """
    sizes = np.maximum(sizes, _exponentials_at_zero(form))
    unreached = np.flatnonzero(sizes == 0)
    if not len(unreached):
        return sizes
    entries, blocks = form.absolute_A[:, unreached].tocoo(), form.cones.blocks
    terms = form.absolute_A @ sizes
    border = terms[np.isin(blocks, blocks[entries.row])].max(initial=0)
    if not border:  # they share no row or cone with the others, so they have no unit
        return np.where(sizes > 0, sizes, 1)

    # The logarithms of the rows' sizes come first, and then those of the unreached variables'.
    m, count = entries.shape
    known = np.concatenate([terms + np.abs(form.b), np.zeros(count)])
    logs = np.log(np.where(known > 0, known, border))
    identity = sparse.eye_array(m + count, format="csr")
    of_entries = identity[entries.row] - identity[m + entries.col]
    relations = sparse.vstack([of_entries, *_cone_means(form, identity)], format="csr")
    misfit = -(relations @ logs)
    misfit[: entries.nnz] += np.log(entries.data)
    unknown = np.flatnonzero(known == 0)
    logs[unknown] += lsmr(relations[:, unknown], misfit, maxiter=SIZE_FIT_STEPS)[0]
    sizes[unreached] = np.exp(np.minimum(logs[m:], 0))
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


def _exponentials_at_zero(form: ConicForm) -> Array:
    """A variable that stands for ``exp(u)`` has the size ``exp(0)``, however small it is."""
    sizes = np.zeros(len(form.q))
    for kind, rows, _ in form.cones.groups:
        if kind == "exp":
            is_plain = (np.diff(form.A.indptr)[rows[:, 2]] == 1) & (form.b[rows[:, 1]] == 1)
            sizes[form.A.indices[form.A.indptr[rows[is_plain, 2]]]] = 1
    return sizes
