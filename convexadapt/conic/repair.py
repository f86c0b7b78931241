"""Move a point of a cone onto linear equations that it nearly meets, and keep it in the cone.

A solver's multipliers, its answer and its rays all meet their equations only to its tolerance.
Each round takes the shortest step onto them in the metric of the cone's barrier, which moves a
coordinate in proportion to its distance from the boundary. Once a step stays inside, the same
factor refines it in twice the working precision. Nothing here is trusted: ``certify`` judges it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from time import perf_counter

import numpy as np
from scipy import sparse

from convexadapt.certify.accurate import accurate_product, two_sum
from convexadapt.certify.cones import from_dual
from convexadapt.certify.tolerances import EPSILON, NEGLIGIBLE
from convexadapt.conic.cones import ScaledRows, Semidefinite, cones_of, dual_map, enter
from convexadapt.conic.costs import FLOPS
from convexadapt.conic.form import Cones, scaled
from convexadapt.conic.least_norm import DAMPING, least_norm_solver
from convexadapt.runtime.memory import available_memory
from convexadapt.types import Array, Matrix

MAX_ROUNDS = 16
#: Steps that are given in the place of our own either work at once or not at all.
MAX_SHORTCUT_ROUNDS = 3
#: In the first rounds a step that leaves the cone is taken whole, and then brought back.
CLIPPED_ROUNDS = 2
MAX_REFINEMENTS = 12
#: An entry that has shrunk to this share of its start is one that the equations force to zero.
VANISHED = 1e-12
#: If the refinement fails, so is one that has shrunk to this share.
FADING = 1e-3
MAX_RESTARTS = 3
HEAVY_DAMPING = 1e-9
#: The operations that a semidefinite block's own metric may take in the first round, and later.
FIRST_WORK, MAX_WORK = 3e8, 1e12

Step = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Repair:
    """Looks for ``v`` with ``G v + c = 0``, in ``cones`` but for its first ``cones.zero`` entries.

    Attributes:
        is_dual: Whether ``v`` lies in the dual cones instead.
        lengths: How far each free entry may move, as the barrier says for the others.
        depth: How far inside a curved cone to put a block that has left it, for its size.
        curvature: If given, ``G`` starts with these columns, ``P``. A step ``d`` in their entries
            is as long as ``d'Pd / allowance``, whatever ``lengths`` says.
        shortcut: If given, it supplies the step at a point, by some quicker and less robust means.
        mixing: Combinations of the equations that are further from collinear than they are.
    """

    G: Matrix
    c: Array
    cones: Cones
    lengths: Array
    depth: float
    deadline: float
    damping: float = DAMPING
    is_dual: bool = False
    curvature: Matrix | None = None
    allowance: float = 1.0
    shortcut: Callable[[Array], Step | None] | None = None
    mixing: Matrix | None = None

    def rounds(self, start: Array) -> Iterator[tuple[Array, Step | None]]:
        """Ever better points of the cones. One that needed no bringing back comes with its step."""
        v = self._entered(start)
        for number in range(MAX_SHORTCUT_ROUNDS if self.shortcut else MAX_ROUNDS):
            step = self._shortest_step(v, MAX_WORK if number else FIRST_WORK, self.damping)
            if step is None:
                return
            if self.is_dual or not self.shortcut:  # later rounds or ``exact`` refine it
                residual = self.G @ v + self.c
            else:  # a plain sum over thousands of rows errs by more than the check allows
                residual = accurate_product(self.G, v, self.c)
            first = step(-residual)
            whole = v + self._refined(step, residual, first, EPSILON * self.terms(v))
            if not np.isfinite(whole).all():
                return
            whole[np.abs(whole) <= VANISHED * np.maximum(np.abs(start), np.abs(first))] = 0
            has_same_zeros = ((whole == 0) == (v == 0))[self._sticks_at_zero].all()
            v = self._entered(whole if number < CLIPPED_ROUNDS else self._damped(v, whole))
            yield v, step if has_same_zeros and np.array_equal(v, whole) else None

    def exact(self, start: Array) -> Iterator[tuple[Array, Array]]:
        """Points that are refined to a high and a low part, until one leaves nothing to mend."""
        v = start
        for _ in range(MAX_RESTARTS):
            v, step = next(((v, step) for v, step in self.rounds(v) if step), (v, None))
            if step is None:
                return
            v = np.where(self._is_forced_to_zero, 0, v)
            high, low, left = self._polished(step, v, np.zeros(len(v)))
            if NEGLIGIBLE < left <= EPSILON:
                # Dependent equations leave that much, and long steps along their null space add
                # noise to it. Short steps remove the noise.
                step = self._shortest_step(v, MAX_WORK, HEAVY_DAMPING) or step
                high, low, _ = self._polished(step, high, low)
            yield high, low
            # An entry that is forced to zero may have had too little room to get there.
            is_fading = (np.abs(high) < FADING * np.abs(start)) & (high != 0)
            v = self._entered(np.where(is_fading, 0, high))
            if np.array_equal(v, high):
                return

    def terms(self, v: Array) -> Array:
        return self._absolute @ np.abs(v) + np.abs(self.c)

    @cached_property
    def _absolute(self) -> Matrix:
        return abs(self.G)

    @cached_property
    def _is_forced_to_zero(self) -> Array:
        """The entries that are some equation's only term. Refinement would only make them tiny."""
        has_one_term = (np.diff(self.G.indptr) == 1) & (self.c == 0)
        is_forced = np.zeros(self.G.shape[1], dtype=bool)
        is_forced[self.G.indices[self.G.indptr[:-1][has_one_term]]] = True
        return is_forced

    @cached_property
    def _sticks_at_zero(self) -> Array:
        """All entries but those off a matrix's diagonal, which noise moves on and off zero."""
        sticks = np.ones(self.G.shape[1], dtype=bool)
        for kind, rows, _ in self.cones.groups:
            if kind == "psd":
                sticks[rows] = self.cones.identity[rows] == 1
        return sticks

    @cached_property
    def _onto(self) -> Matrix | None:
        """The map from the cones to where ``v`` lies, unless that is the identity."""
        is_curved = self.cones.linear < self.G.shape[1]
        return dual_map(self.cones) if self.is_dual and is_curved else None

    @cached_property
    def _rows(self) -> Matrix:
        """How the equations change with each coordinate of the cones."""
        return sparse.csr_array((self._mixed if self._onto is None else self._mixed @ self._onto).T)

    @cached_property
    def _mixed(self) -> Matrix:
        return self.G if self.mixing is None else self.mixing @ self.G

    def _in_cones(self, v: Array) -> Array:
        return from_dual(self.cones, v) if self.is_dual else v

    def _from_cones(self, s: Array) -> Array:
        return s if self._onto is None else self._onto @ s

    def _entered(self, v: Array) -> Array:
        s = self._in_cones(v)
        inside = enter(self.cones, s, self.depth)
        if np.array_equal(inside, s):
            return v.copy()
        blocks = self.cones.blocks
        has_moved = np.bincount(blocks, inside != s)[blocks] > 0
        return np.where(has_moved, self._from_cones(inside), v)

    def _damped(self, v: Array, moved: Array) -> Array:
        """As much of the step as keeps the matrices definite, which is Newton's method proper."""
        matrices = [cone for cone in cones_of(self.cones) if isinstance(cone, Semidefinite)]
        for share in 0.7 ** np.arange(12):
            s = self._in_cones(v + share * (moved - v))
            if all(np.array_equal(cone.enter(s[cone.rows], 0), s[cone.rows]) for cone in matrices):
                return moved if share == 1 else v + 0.9 * share * (moved - v)
        return moved

    def _refined(self, step: Step, residual: Array, change: Array, target: Array) -> Array:
        """A ``change`` that removes ``residual``, refined until it meets ``target`` or stalls."""
        least = np.inf
        for _ in range(MAX_REFINEMENTS):
            left = residual + self.G @ change
            noise = target + EPSILON * (self._absolute @ np.abs(change))
            excess = np.max(np.abs(left) / np.where(noise > 0, noise, np.inf), initial=0)
            if not 1 < excess < least / 2:
                break
            least = excess
            change = change + step(-left)
        return change

    def _polished(self, step: Step, high: Array, low: Array) -> tuple[Array, Array, float]:
        """Iterative refinement in twice the working precision, and the relative residual left."""
        # An equation whose terms are all zero holds exactly, and the least noise would spoil that.
        is_pinned = (self.terms(high) == 0) @ self._absolute > 0

        def unpinned(change: Array) -> Array:
            return np.where(is_pinned, 0, step(change))

        least = np.inf
        for _ in range(MAX_REFINEMENTS):
            residual = accurate_product(self.G, high, self.c) + self.G @ low
            target = NEGLIGIBLE * self.terms(high) / 10
            excess = np.max(np.abs(residual) / np.where(target > 0, target, np.inf), initial=0)
            if not 1 < excess < least / 2:
                break
            least = excess
            change = self._refined(unpinned, residual, unpinned(-residual), target / 10)
            high, low = two_sum(high, low + change)
            # After a short step, ordinary precision is enough to tell what is left.
            left = np.abs(residual + self.G @ change) + EPSILON * (self._absolute @ np.abs(change))
            if (left <= target).all():
                return high, low, 0.0
        return high, low, excess * NEGLIGIBLE / 10

    def _shortest_step(self, v: Array, block_work: float, damping: float) -> Step | None:
        """The function from a change in the equations' values to the step that makes it."""
        seconds = self.deadline - perf_counter()
        if seconds <= 0:
            return None
        if self.shortcut is not None:
            return self.shortcut(v)
        max_work = min(FLOPS * seconds, MAX_WORK)
        s, equations = self._in_cones(v), self.G.shape[0]
        if self.cones.psd:  # its dense rows take a hundred bytes an entry
            block_work = min(block_work, max_work / 8, available_memory() / 100 * equations / 10)

        free = np.flatnonzero(self.lengths)
        lengths = self.lengths[free]
        places = [free]
        parts: list[ScaledRows] = [(scaled(self._rows[free], lengths), lambda u: lengths * u)]
        for cone in cones_of(self.cones):
            places.append(cone.rows.ravel())
            parts.append(cone.scaled_rows(s[cone.rows], self._rows[places[-1]], block_work))
        B = sparse.vstack([rows for rows, _ in parts], format="csr")
        ends = np.cumsum([rows.shape[0] for rows, _ in parts])

        H = sparse.csr_array((equations, equations))
        if self.curvature is not None:
            H = self.allowance * self.curvature
        weights = self.allowance * (H.diagonal() != 0)
        sizes = self.terms(v) * self.is_dual  # the norm in which the check reads what is left
        mixing = self.mixing
        if mixing is not None:
            H = sparse.csr_array(mixing @ H @ mixing.T)
            sizes = abs(self._mixed) @ np.abs(v) + np.abs(mixing @ self.c)
        solve = least_norm_solver(B, H, sizes, max_work, damping)
        if solve is None:
            return None

        def step(change: Array) -> Array:
            u, w = solve(change if mixing is None else mixing @ change)
            ds = np.zeros(len(v))
            for place, (_, unscale), part in zip(places, parts, np.split(u, ends), strict=False):
                ds[place] = unscale(part)
            if self.curvature is not None:
                ds[:equations] = weights * (w if mixing is None else w @ mixing)
            return self._from_cones(ds)

        return step
