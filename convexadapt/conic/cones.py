"""How to move about in each cone. Each class handles many blocks of one size, a block to a row."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy import sparse

from convexadapt.certify.cones import semidefinite_margin
from convexadapt.certify.tolerances import CONE_MARGIN
from convexadapt.conic.form import Cones, as_matrices, scaled, triangle
from convexadapt.types import Array, Matrix

# The barrier allows no step along a curved boundary. This much is allowed anyway, since the step
# leaves the cone only to second order, and the next round removes that.
TANGENT_STEP = 1e-4
#: A block is safely inside at this many times the margin that the check asks for.
SAFETY = 4.0

#: ``S.T @ M`` and the function ``u -> S @ u``, for a cone's steps ``S`` and some rows ``M``.
ScaledRows: TypeAlias = tuple[Matrix, Callable[[Array], Array]]


@dataclass(frozen=True, eq=False)
class ConeGeometry(ABC):
    """``rows`` has the indices of each block in the whole vector."""

    rows: Array

    @abstractmethod
    def enter(self, s: Array, depth: float) -> Array:
        """Blocks that are not safely inside, moved to the relative ``depth``. Zeros stay zero."""

    @abstractmethod
    def steps(self, s: Array) -> Matrix:
        """A matrix ``S`` for which ``s.ravel() + S @ u`` stays in the cone while ``|u| < 1``.

        ``S @ S.T`` is the inverse Hessian of the cone's barrier, within a small factor.
        """

    def raised(self, s: Array) -> Array:
        """The blocks with the likes of ``t`` in ``|w| <= t`` raised as far as the boundary."""
        return s

    def scaled_rows(self, s: Array, M: Matrix, max_work: float) -> ScaledRows:
        S = self.steps(s)
        return S.T @ M, lambda u: S @ u


class NonNegative(ConeGeometry):
    def enter(self, s: Array, depth: float) -> Array:
        return np.maximum(s, 0)

    def steps(self, s: Array) -> Matrix:
        return sparse.diags_array(s.ravel(), format="csr")

    def scaled_rows(self, s: Array, M: Matrix, max_work: float) -> ScaledRows:
        return scaled(M, rows=s.ravel()), lambda u: s.ravel() * u


class SecondOrder(ConeGeometry):
    """``|w| <= radius``, where a block is some non-negative heads and then ``w``."""

    heads = 1

    def radius(self, heads: Array) -> Array:
        return heads[:, 0]

    def raised(self, s: Array) -> Array:
        return np.column_stack([np.maximum(s[:, 0], np.linalg.norm(s[:, 1:], axis=1)), s[:, 1:]])

    def head_steps(self, heads: Array) -> tuple[Array, Array]:
        """How the heads move as the radius grows by a share of itself, and as it stays the same."""
        return heads, 0 * heads

    def enter(self, s: Array, depth: float) -> Array:
        heads = np.maximum(s[:, : self.heads], 0)
        w = s[:, self.heads :]
        radius, length = self.radius(heads), np.linalg.norm(w, axis=1)
        is_outside = length > (1 - SAFETY * CONE_MARGIN) * radius
        allowed = (1 - max(depth, 2 * SAFETY * CONE_MARGIN)) * radius
        shrinking = np.divide(allowed, length, out=np.ones(len(s)), where=is_outside)
        return np.hstack([heads, shrinking[:, None] * w])

    def steps(self, s: Array) -> Matrix:
        # Along the ray, across the boundary, along it in the heads, and along it for each w[k].
        heads, w = s[:, : self.heads], s[:, self.heads :]
        radius = self.radius(heads)[:, None]
        divisor = np.where(radius > 0, radius, 1)
        depth = np.maximum(1 - np.linalg.norm(w, axis=1, keepdims=True) / divisor, 0)
        tangent = np.sqrt(depth) + TANGENT_STEP
        growth, exchange = self.head_steps(heads)

        place = np.arange(s.size).reshape(s.shape)
        of_heads, of_w = place[:, : self.heads], place[:, self.heads :]
        ray = s.size + np.arange(len(s))[:, None]
        entries = [
            (s, place, ray),
            (depth * growth, of_heads, of_heads[:, :1]),
            (tangent * exchange, of_heads, of_heads[:, -1:]),
            (tangent * radius, of_w, of_w),
        ]
        for k in range(self.heads):
            entries.append((tangent * growth[:, [k]] * w / divisor, of_heads[:, [k]], of_w))
        flat = [[part.ravel() for part in np.broadcast_arrays(*entry)] for entry in entries]
        values, i, j = map(np.concatenate, zip(*flat, strict=True))
        return sparse.csr_array((values, (i, j)), shape=(s.size, s.size + len(s)))


@dataclass(frozen=True, eq=False)
class GeometricMean(SecondOrder):
    """``|w| <= u^alpha v^(1 - alpha)``: a power cone, or with ``alpha = 1/2`` a rotated one."""

    alpha: Array
    heads = 2

    def radius(self, heads: Array) -> Array:
        return heads[:, 0] ** self.alpha * heads[:, 1] ** (1 - self.alpha)

    @np.errstate(all="ignore")
    def raised(self, s: Array) -> Array:
        """The smaller head is raised."""
        u, v, a = s[:, 0], s[:, 1], self.alpha
        length = np.linalg.norm(s[:, 2:], axis=1)
        new_u = np.where((u <= v) & (v > 0), np.fmax(u, (length / v ** (1 - a)) ** (1 / a)), u)
        new_v = np.where((v < u) & (u > 0), np.fmax(v, (length / u**a) ** (1 / (1 - a))), v)
        return np.column_stack([new_u, new_v, s[:, 2:]])

    def head_steps(self, heads: Array) -> tuple[Array, Array]:
        return heads, heads * np.column_stack([1 - self.alpha, -self.alpha])


class Exponential(ConeGeometry):
    """``y exp(x / y) <= z`` with ``y >= 0``, for blocks ``(x, y, z)``."""

    @np.errstate(all="ignore")
    def enter(self, s: Array, depth: float) -> Array:
        x, y, z = s[:, 0], np.maximum(s[:, 1], 0), np.maximum(s[:, 2], 0)
        y = np.where(z > 0, y, 0)
        largest_x = self._largest_x(y, z)
        size = np.abs(x) + np.where(y > 0, y * (1 + np.abs(np.log(z)) + np.abs(np.log(y))), 0)
        is_outside = np.where(y > 0, x + SAFETY * CONE_MARGIN * size > largest_x, x > 0)
        room = np.where(y > 0, np.maximum(depth * y, 2 * SAFETY * CONE_MARGIN * size), 0)
        lowered = largest_x - room
        raised = y * np.exp((x + room) / y)
        is_raised = is_outside & (y > 0) & (raised - z < x - lowered)
        is_lowered = is_outside & ~is_raised
        return np.column_stack(
            [np.where(is_lowered, lowered, x), y, np.where(is_raised, raised, z)]
        )

    def steps(self, s: Array) -> Matrix:
        x, y, z = s.T
        depth = np.maximum(self._largest_x(y, z) - x, 0)
        tangent = np.sqrt(depth / (depth + y + 1e-300)) + TANGENT_STEP
        zero = np.zeros(len(s))
        steps = [[x, y, z], [depth, zero, zero], [tangent * y, zero, tangent * z]]
        return _block_diagonal(np.array(steps).transpose(2, 1, 0))

    @staticmethod
    @np.errstate(all="ignore")
    def _largest_x(y: Array, z: Array) -> Array:
        return np.where(y > 0, y * (np.log(z) - np.log(y)), 0.0)


class Semidefinite(ConeGeometry):
    """Matrices are scaled to a unit diagonal first, so that small rows keep their digits."""

    def enter(self, s: Array, depth: float) -> Array:
        matrices = as_matrices(s)
        roots, scaled = _unit_diagonal(matrices)
        order = roots.shape[1]
        safe = SAFETY * semidefinite_margin(order)
        least = np.linalg.eigvalsh(scaled)[:, 0]
        # A diagonal entry that is all noise spoils the scaled matrix, but not the plain one.
        is_far = least < -0.1
        matrices[is_far] = _clipped(matrices[is_far] * _outer(roots[is_far] > 0), 0)
        roots[is_far], scaled[is_far] = _unit_diagonal(matrices[is_far] * _outer(roots[is_far] > 0))
        is_outside = least < safe
        lifted = _clipped(scaled[is_outside], max(depth, 2 * safe))
        matrices[is_outside] = lifted * _outer(roots[is_outside])
        return _packed(matrices * _outer(roots > 0))

    def steps(self, s: Array) -> Matrix:
        size = s.shape[1]
        identity = np.broadcast_to(np.eye(size), (*s.shape, size))
        return _block_diagonal(self._times(s, identity).mT)

    def scaled_rows(self, s: Array, M: Matrix, max_work: float) -> ScaledRows:
        size = s.shape[1]
        if size <= 10:
            return super().scaled_rows(s, M, max_work)
        blocks = [M[start : start + size] for start in range(0, s.size, size)]
        used = [np.unique(block.indices) for block in blocks]
        widths = np.array([len(columns) for columns in used], dtype=float)
        if size * widths @ widths > max_work:
            # Entry by entry is sparse, but stays in the cone only for a step that is very short.
            lengths = TANGENT_STEP * _packed(_outer(_unit_diagonal(as_matrices(s))[0])).ravel()
            return sparse.diags_array(lengths) @ M, lambda u: lengths * u
        rows = []
        for point, block, columns in zip(s, blocks, used, strict=True):
            directions = block[:, columns].toarray().T[None]
            scaled = self._times(point[None], directions, transposed=True)[0].T
            layout = scaled.ravel(), np.tile(columns, size), len(columns) * np.arange(size + 1)
            rows.append(sparse.csr_array(layout, shape=block.shape))
        return sparse.vstack(rows), lambda u: self._times(s, u.reshape(len(s), 1, size)).ravel()

    @staticmethod
    def _times(s: Array, directions: Array, transposed: bool = False) -> Array:
        """``steps(s)`` or its transpose, times each ``directions[block, k]``, without forming it.

        For ``S = G diag(e) G'``, the step for a symmetric ``U`` is ``G (sqrt(e e') * U) G'``.
        """
        roots, scaled = _unit_diagonal(as_matrices(s))
        values, vectors = np.linalg.eigh(scaled)
        G = (roots[:, :, None] * vectors)[:, None]
        values = np.maximum(values, 0)[:, None]
        pairs = values[..., None], values[..., None, :]
        lengths = np.sqrt(pairs[0] * pairs[1]) + TANGENT_STEP * np.maximum(*pairs)
        if not transposed:
            return _packed(G @ (lengths * as_matrices(directions)) @ G.mT)
        i, j = triangle(s.shape[1])
        counts = np.where(i == j, 1, 2)  # an entry off the diagonal stands twice
        return counts * _packed(lengths * (G.mT @ as_matrices(directions / counts) @ G))


def cones_of(cones: Cones) -> list[ConeGeometry]:
    """An object for each of ``cones.groups``."""
    plain = {"nonneg": NonNegative, "soc": SecondOrder, "psd": Semidefinite, "exp": Exponential}
    found: list[ConeGeometry] = []
    for kind, rows, alpha in cones.groups:
        if kind in plain:
            found.append(plain[kind](rows))  # type: ignore[abstract]
        else:
            found.append(GeometricMean(rows, np.full(len(rows), 0.5) if alpha is None else alpha))
    return found


def enter(cones: Cones, s: Array, depth: float = 0.0) -> Array:
    """A point near ``s`` that is safely inside. The rows of the equations are left as they are."""
    inside = s.copy()
    for cone in cones_of(cones):
        inside[cone.rows] = cone.enter(s[cone.rows], depth)
    return inside


def raised(cones: Cones, s: Array) -> Array:
    """``ConeGeometry.raised``, for every block."""
    higher = s.copy()
    for cone in cones_of(cones):
        higher[cone.rows] = cone.raised(s[cone.rows])
    return higher


def dual_map(cones: Cones) -> Matrix:
    """The inverse of ``certify.cones.from_dual``, as a matrix: it maps each cone onto its dual."""
    size = len(cones.blocks)
    diagonal = np.ones(size)
    heads = np.zeros(0, dtype=int)
    for kind, rows, alpha in cones.groups:
        if kind == "rotated":
            diagonal[rows[:, 2:]] = 2
        elif kind == "psd":
            i, j = triangle(rows.shape[1])
            diagonal[rows[:, i != j]] = 2
        elif kind == "exp":  # (x, y, z) goes to (-y, -x - y, z)
            heads = rows[:, 0]
            diagonal[rows[:, :2]] = 0, -1
        elif alpha is not None:
            diagonal[rows[:, :2]] = np.column_stack([alpha, 1 - alpha])
    places = np.concatenate([heads, heads + 1]), np.concatenate([heads + 1, heads])
    crossed = sparse.csr_array((np.ones(2 * len(heads)), places), shape=(size, size))
    return sparse.diags_array(diagonal, format="csr") - crossed


def _block_diagonal(blocks: Array) -> Matrix:
    count = len(blocks)
    return sparse.bsr_array((blocks, np.arange(count), np.arange(count + 1))).tocsr()


def _packed(matrices: Array) -> Array:
    i, j = np.triu_indices(matrices.shape[-1])
    return matrices[..., i, j]


def _outer(vectors: Array) -> Array:
    return vectors[:, :, None] * vectors[:, None, :]


def _unit_diagonal(matrices: Array) -> tuple[Array, Array]:
    """The roots of the diagonal and the scaled matrices. A row with no root becomes a unit row."""
    roots = np.sqrt(np.maximum(matrices.diagonal(axis1=1, axis2=2), 0))
    inverse = np.divide(1, roots, out=np.zeros_like(roots), where=roots > 0)
    scaled = matrices * inverse[:, :, None] * inverse[:, None, :]
    diagonal = np.arange(roots.shape[1])
    scaled[:, diagonal, diagonal] = 1
    return roots, scaled


def _clipped(matrices: Array, least: float) -> Array:
    """The matrices with their eigenvalues raised to ``least``."""
    values, vectors = np.linalg.eigh(matrices)
    return matrices + (vectors * np.maximum(least - values, 0)[:, None]) @ vectors.mT
