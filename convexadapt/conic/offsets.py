"""Find the large offsets in a conic problem, such as a timestamp's, which no rescaling removes."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsmr

from convexadapt.data.blocks import BLOCK_ENTRIES
from convexadapt.types import Array, Matrix

#: A vector has an offset if subtracting a multiple of another leaves less than this share of it.
REMAINDER = 1e-2
#: That must hold on this share of the other vector's entries.
COVERED = 0.75
MAX_PIVOTS = 64
SAMPLED = 8


def elimination(A: Matrix, by_column: Matrix, pivots: int, shortest: int) -> Matrix | None:
    """The matrix ``E`` for which ``E @ A`` has no row that is nearly a multiple of a pivot row.

    The pivots are among the first ``pivots`` rows, and have at least ``shortest`` entries. Rows
    are compared by the ratios of their entries, which no scaling of the columns changes.
    ``None`` means that there is nothing to subtract. ``by_column`` is ``A`` as a CSC array.
    """
    chosen = _likeliest_pivots(A, pivots, shortest)
    if not len(chosen):
        return None
    taken = np.zeros(A.shape[0], dtype=bool)
    subtracted = []
    for pivot, rows in _candidates(A, by_column, chosen):
        rows = rows[~taken[rows]]
        if taken[pivot] or not len(rows):
            continue
        support = slice(A.indptr[pivot], A.indptr[pivot + 1])
        ratios = A[rows][:, A.indices[support]].toarray() / A.data[support]
        multiples, has_offset = _common_ratio(ratios)
        if has_offset.any():
            rows, multiples = rows[has_offset], multiples[has_offset]
            subtracted.append((multiples, rows, np.full(len(rows), pivot)))
            taken[rows] = taken[pivot] = True
    if not subtracted:
        return None
    multiples, *places = map(np.concatenate, zip(*subtracted, strict=True))
    identity = sparse.eye_array(A.shape[0], format="csr")
    return identity - sparse.csr_array((multiples, tuple(places)), shape=identity.shape)


def _likeliest_pivots(A: Matrix, count: int, shortest: int) -> Array:
    """Of the first ``count`` rows: those of equal magnitudes, such as a sum, and the longest."""
    lengths = np.diff(A.indptr[: count + 1])
    filled, sizes = np.flatnonzero(lengths), np.abs(A.data[: A.indptr[count]])
    starts = A.indptr[filled]
    uneven = np.zeros(len(lengths), dtype=bool)
    uneven[filled] = np.maximum.reduceat(sizes, starts) != np.minimum.reduceat(sizes, starts)
    eligible = np.flatnonzero(lengths >= shortest)
    ranked = eligible[np.argsort(-lengths[eligible], kind="stable")]
    return np.concatenate([ranked[uneven[ranked] == k][: MAX_PIVOTS // 2] for k in (False, True)])


@np.errstate(all="ignore")  # a ratio that overflows is no offset
def _candidates(A: Matrix, by_column: Matrix, pivots: Array) -> list[tuple[int, Array]]:
    """For each pivot, the rows that look like multiples of it on a few of its columns."""
    lengths = np.diff(A.indptr)[pivots]
    places = A.indptr[pivots, None] + lengths[:, None] * np.arange(SAMPLED) // SAMPLED
    # The sampled columns of all the pivots together can hold several times the entries of ``A``.
    sampled_entries = np.diff(by_column.indptr)[A.indices[places]].sum()
    batches = np.array_split(np.arange(len(pivots)), 1 + sampled_entries // BLOCK_ENTRIES)
    pairs = [_with_two_like_ratios(A, by_column, places, batch) for batch in batches if len(batch)]
    which, rows = np.hstack(pairs)
    can_cover = (np.diff(A.indptr)[rows] >= COVERED * lengths[which]) & (rows != pivots[which])
    which, rows = which[can_cover], rows[can_cover]
    if not len(rows):
        return []
    entries = A[np.repeat(rows, SAMPLED), A.indices[places[which]].ravel()]
    ratios = entries.reshape(-1, SAMPLED) / A.data[places[which]]
    alike = _near_median(ratios)[1].mean(axis=1) > 0.5
    # Rows that equal a multiple of a short pivot are common, and have no offset.
    alike &= (lengths[which] > SAMPLED) | _common_ratio(ratios)[1]
    return [(int(pivots[k]), rows[alike & (which == k)]) for k in np.unique(which[alike])]


def _with_two_like_ratios(
    A: Matrix, by_column: Matrix, places: Array, batch: Array
) -> tuple[Array, Array]:
    """The pivots of ``batch`` and the rows whose ratios agree at samples 0 and 4, 1 and 5, etc.

    If most of a row's ratios are near their median, one such pair must be. This test is cheap.
    """
    sides = []
    for side in (half.ravel() for half in np.split(places[batch], 2, axis=1)):
        ratios = by_column[:, A.indices[side]]
        ratios.data /= np.repeat(A.data[side], np.diff(ratios.indptr))
        sides.append(ratios)
    first, second = sides
    second.data = 1 / second.data
    quotients = first.multiply(second)
    agreeing = np.flatnonzero(np.abs(quotients.data - 1) < 3 * REMAINDER)
    samples = np.searchsorted(quotients.indptr, agreeing, side="right") - 1
    pivots = batch[samples // (SAMPLED // 2)]
    return np.divmod(np.unique(pivots * A.shape[0] + quotients.indices[agreeing]), A.shape[0])


def _near_median(ratios: Array) -> tuple[Array, Array]:
    median = np.partition(ratios, middle := ratios.shape[1] // 2)[:, middle, None]
    return median, np.abs(ratios - median) < REMAINDER * np.abs(median)


def _common_ratio(ratios: Array) -> tuple[Array, Array]:
    """Each row's median, and whether most of the row is near that without all being equal to it."""
    median, near = _near_median(ratios)
    varies = near & (np.abs(ratios - median) > 1e-14 * np.abs(median))
    return median[:, 0], (near.mean(axis=1) >= COVERED) & varies.any(axis=1)


def offset_fit(M: Matrix, v: Array) -> Array | None:
    """The least-squares ``u`` in ``M @ u = v``, if what is left is small but more than rounding."""
    size = np.linalg.norm(v)
    if not (size and M.nnz) or np.linalg.norm(v[np.diff(M.indptr) == 0]) > REMAINDER * size:
        return None
    norms = np.sqrt(np.bincount(M.indices, M.data**2, M.shape[1]))
    scaling = 1 / np.where(norms > 0, norms, 1)  # or LSMR stops short of the small columns
    M = sparse.csr_array((M.data * scaling[M.indices], M.indices, M.indptr), shape=M.shape)
    u = lsmr(M, v, atol=1e-5, btol=REMAINDER / 100, maxiter=50)[0]
    if np.linalg.norm(v - M @ u) > REMAINDER * size:
        return None
    for _ in range(2):
        u += lsmr(M, v - M @ u, atol=1e-10, btol=1e-10, maxiter=300)[0]
    return scaling * u if 1e-13 * size < np.linalg.norm(v - M @ u) <= REMAINDER * size / 5 else None
