"""The shortest step that meets some linear equations, which may be dependent or nearly so."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

from convexadapt.conic.costs import factor_cost
from convexadapt.conic.form import scaled
from convexadapt.runtime.memory import fits_in_memory
from convexadapt.types import Array, Matrix

#: Singular values below this are damped. Refinement makes up for it.
DAMPING = 1e-12
#: Eigenvalues of ``H`` are squares already. They get this factor times the square of the damping.
CURVATURE_FACTOR = 4e9
#: Below this many operations, a dense factor beats the overhead of a sparse one.
SMALL_WORK = 2e6

LeastNorm: TypeAlias = Callable[[Array], tuple[Array, Array]]


@np.errstate(over="ignore")  # a column that overflows is left out
def least_norm_solver(
    B: Matrix, H: Matrix, sizes: Array, max_work: float, damping: float = DAMPING
) -> LeastNorm | None:
    """The function from ``r`` to the ``(u, w)`` with ``B'u + Hw = r`` and the least ``u'u + w'Hw``.

    Where there is none, what is left of ``r`` is least relative to ``sizes``. The normal equations
    are avoided, since they would square a condition number that is already near 1e9. ``None`` means
    that the factor would take more than ``max_work`` operations, or more memory than there is.
    """
    m, n = B.shape
    norms = np.sqrt(np.bincount(B.indices, B.data**2, n) + np.abs(H.diagonal()))
    # A column is divided by the larger of its size and its norm, or it would be too long for the
    # damping to count. A damping that is k times as heavy counts for a column k times as long.
    units = np.where(sizes * (damping / DAMPING) > norms, sizes, norms)
    scaling = 1 / np.where(norms > 0, units, np.inf)
    B, H = scaled(B, columns=scaling), scaled(H, scaling, scaling)
    if not (np.isfinite(B.data).all() and np.isfinite(H.data).all()):
        return None

    dense_work = 4.0 * (m + n) * n * n
    is_dense = dense_work <= 4 * SMALL_WORK or B.nnz + H.nnz >= (m + n) * n / 20
    if is_dense and not (dense_work <= max_work and fits_in_memory(32.0 * (m + 2 * n) * n)):
        return None
    solve = _by_qr(B, H, damping) if is_dense else _by_lu(B, H, damping, max_work)
    if solve is None:
        return None

    def unscaled(r: Array) -> tuple[Array, Array]:
        u, w = solve(scaling * r)
        return u, scaling * w

    return unscaled


def _by_qr(B: Matrix, H: Matrix, damping: float) -> LeastNorm | None:
    m, n = B.shape
    root = _root(H, damping) if H.nnz else damping * np.eye(n)
    if root is None:
        return None
    Q, R = linalg.qr(np.vstack([B.toarray(), root]), mode="economic", overwrite_a=True)

    def solve(r: Array) -> tuple[Array, Array]:
        t = linalg.solve_triangular(R, r, "T", check_finite=False)
        u = Q @ t  # which is B w, and then root w
        return u[:m], linalg.solve_triangular(root, u[m:], check_finite=False)

    return solve


def _root(H: Matrix, damping: float) -> Array | None:
    """Cholesky's factor of ``H`` and its damping, which grows until there is one."""
    dense, added = H.toarray(), _curvature_damping(H, damping)
    for growth in 30.0 ** np.arange(9):
        root, failure = linalg.lapack.dpotrf(dense + np.diag(growth * added + damping**2))
        if not failure:
            return root
    return None


def _curvature_damping(H: Matrix, damping: float) -> Array:
    """It is the same for all coupled columns, so that what it leaves is least in the same norm."""
    is_coupled = np.diff(H.indptr) > 1
    size = np.median(np.abs(H.diagonal()[is_coupled])) if is_coupled.any() else 0.0
    return CURVATURE_FACTOR * damping**2 * size * is_coupled


def _by_lu(B: Matrix, H: Matrix, damping: float, max_work: float) -> LeastNorm | None:
    """The augmented system, with Björck's scaling by the least singular value ``d``:

        [-d I  B; B'  (H + d^2 I) / d] [u; d w] = [0; r].

    A row of ``B`` with one entry, as a slack or a limit has, is eliminated first. It only adds its
    square to the diagonal of ``H``, so no digits cancel.
    """
    curvature_damping = _curvature_damping(H, damping)
    n, is_coupling = B.shape[1], np.diff(B.indptr) > 1
    single = scaled(B, rows=~is_coupling)
    coupling, H = B[is_coupling].tocoo(), H.tocoo()
    m = coupling.shape[0]
    added = damping**2 + curvature_damping + np.bincount(single.indices, single.data**2, n)
    diagonal = np.arange(m + n)
    blocks = [
        (diagonal, diagonal, np.concatenate([np.full(m, -damping), added / damping])),
        (coupling.row, m + coupling.col, coupling.data),
        (m + coupling.col, coupling.row, coupling.data),
        (m + H.row, m + H.col, H.data / damping),
    ]
    rows, columns, values = map(np.concatenate, zip(*blocks, strict=True))
    augmented = sparse.csc_array((values, (rows, columns)), shape=(m + n, m + n))
    cost = factor_cost(augmented)
    if cost.flops > max_work or not fits_in_memory(4 * cost.bytes):  # pivoting fills in more
        return None
    try:
        # SuperLU's default supernodes and panels pad so sparse a matrix with zeros.
        factor = splu(augmented, relax=1, panel_size=4)
    except (RuntimeError, MemoryError):
        return None

    def solve(r: Array) -> tuple[Array, Array]:
        solution = factor.solve(np.concatenate([np.zeros(m), r]))
        w = solution[m:] / damping
        u = single @ w
        u[is_coupling] = solution[:m]
        return u, w

    return solve
