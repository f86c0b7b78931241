"""A convex problem as matrices and cones. It is plain data, for the check and the search."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np
from scipy import sparse

from convexadapt.certify.convexity import is_semidefinite
from convexadapt.types import Array, Matrix

Kind = Literal["nonneg", "soc", "rotated", "psd", "exp", "power"]


class Group(NamedTuple):
    """Blocks of one kind and size. Block ``k`` has ``rows[k]`` and the exponent ``alpha[k]``."""

    kind: Kind
    rows: Array
    alpha: Array | None = None


@dataclass(frozen=True)
class Cones:
    """A product of cones, in SCS's order and with the names of CVXPY's ``ConeDims``.

    Attributes:
        zero: The number of equations, ``s = 0``.
        nonneg: The number of inequalities, ``s >= 0``.
        soc: The size of each second-order cone, ``|s[1:]| <= s[0]``.
        psd: The order of each semidefinite cone. A block is the upper triangle, row by row.
        exp: The number of exponential cones, ``y exp(x / y) <= z`` with ``y >= 0``.
        p3d: The exponent ``a`` of each power cone, ``|z| <= x^a y^(1 - a)`` with ``x, y >= 0``.
        rotated: The positions in ``soc`` of the cones that are ``|s[2:]|^2 <= s[0] s[1]`` instead,
            with ``s[0], s[1] >= 0``.
    """

    zero: int = 0
    nonneg: int = 0
    soc: list[int] = field(default_factory=list)
    psd: list[int] = field(default_factory=list)
    exp: int = 0
    p3d: list[float] = field(default_factory=list)
    rotated: list[int] = field(default_factory=list, repr=False)
    pnd = ()  # CVXPY has split these into three-dimensional ones

    @property
    def linear(self) -> int:
        return self.zero + self.nonneg

    @cached_property
    def sizes(self) -> Array:
        """The size of each block. An equation or an inequality is a block of one row."""
        triangles = [order * (order + 1) // 2 for order in self.psd]
        triples = np.full(self.exp + len(self.p3d), 3)
        return np.concatenate([np.ones(self.linear), self.soc, triangles, triples]).astype(int)

    @cached_property
    def blocks(self) -> Array:
        """The block of each row."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @cached_property
    def groups(self) -> list[Group]:
        """Every block but the equations, grouped by kind and size."""
        counts = [self.zero, self.nonneg, len(self.soc), len(self.psd), self.exp]
        _, nonneg, soc, psd, exp, power = np.split(np.arange(len(self.sizes)), np.cumsum(counts))
        by_kind: dict[Kind, Array] = {
            "nonneg": nonneg,
            "soc": np.delete(soc, self.rotated),
            "rotated": soc[self.rotated],
            "psd": psd,
            "exp": exp,
            "power": power,
        }
        starts = np.cumsum(self.sizes) - self.sizes
        groups = []
        for kind, blocks in by_kind.items():
            if not len(blocks):
                continue
            alpha = np.array(self.p3d) if kind == "power" else None
            for size in np.unique(self.sizes[blocks]):
                first_rows = starts[blocks[self.sizes[blocks] == size]]
                groups.append(Group(kind, first_rows[:, None] + np.arange(size), alpha))
        return groups

    @cached_property
    def identity(self) -> Array:
        """The identity matrix in each semidefinite block, and zero in the other cones."""
        entries = np.zeros(len(self.blocks))
        for kind, rows, _ in self.groups:
            if kind == "psd":
                i, j = triangle(rows.shape[1])
                entries[rows[:, i == j]] = 1
        return entries


@dataclass(frozen=True, eq=False)
class ConicForm:
    """Minimise ``x'Px / 2 + q'x + constant`` subject to ``b - Ax`` in ``cones``.

    ``P`` is symmetric, and ``P`` and ``A`` are CSR arrays with no stored zeros.

    Attributes:
        b_terms: Where an entry of ``b`` is a difference of larger numbers, their size.
    """

    P: Matrix
    q: Array
    constant: float
    A: Matrix
    b: Array
    cones: Cones
    b_terms: Array | float = 0.0

    def objective(self, x: Array) -> float:
        return float(x @ (self.P @ x) / 2 + self.q @ x + self.constant)

    def without_objective(self) -> Self:
        return replace(self, P=sparse.csr_array(self.P.shape), q=0 * self.q, constant=0.0)

    @cached_property
    def absolute_P(self) -> Matrix:
        return abs(self.P)

    @cached_property
    def absolute_A(self) -> Matrix:
        return abs(self.A)

    @cached_property
    def is_convex(self) -> bool:
        return is_semidefinite(self.P)

    @cached_property
    def gradient_matrix(self) -> Matrix:
        """``[P A']``, which takes ``(x, y)`` to the Lagrangian's gradient less ``q``."""
        return sparse.hstack([self.P, self.A.T.tocsr()], format="csr")

    @cached_property
    def digest(self) -> bytes:
        """Equal only for the same problem."""
        hasher = hashlib.sha256(repr((self.cones, self.constant)).encode())
        hasher.update(np.array(self.cones.rotated, dtype=int).data)
        ordered = self.P.sorted_indices(), self.A.sorted_indices()  # SciPy sorts when it pleases
        matrices = (part for M in ordered for part in (M.data, M.indices, M.indptr))
        for array in (self.q, self.b, *matrices):
            hasher.update(np.ascontiguousarray(array).data)
        return hasher.digest()


def as_csr(matrix: Matrix) -> Matrix:
    """``matrix`` as a ``ConicForm`` holds it."""
    matrix = sparse.csr_array(matrix, dtype=float)
    matrix.eliminate_zeros()
    return matrix


def triangle(size: int) -> tuple[Array, Array]:
    """The row and the column of each entry of a semidefinite block with ``size`` entries."""
    return np.triu_indices(int(np.sqrt(2 * size)))


def as_matrices(blocks: Array) -> Array:
    """The symmetric matrix of each semidefinite block."""
    i, j = triangle(blocks.shape[-1])
    matrices = np.empty((*blocks.shape[:-1], i[-1] + 1, i[-1] + 1))
    matrices[..., i, j] = blocks
    matrices[..., j, i] = blocks
    return matrices


def scaled(M: Matrix, rows: Array | None = None, columns: Array | None = None) -> Matrix:
    """``diag(rows) @ M @ diag(columns)`` for a CSR array. It is quicker than two products."""
    M = M.copy()
    if rows is not None:
        M.data *= np.repeat(rows, np.diff(M.indptr))
    if columns is not None:
        M.data *= columns[M.indices]
    M.eliminate_zeros()
    return M
