"""The dual bound, from multipliers that are checked against the moments.

If ``R+'u + R-'v = target``, then ``target . a <= max(|u|, |v|) (|R+ a| + |R- a|)`` for every ``a``.
The best multipliers take a search in one number, so they are found here and not asked of a solver.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from convexadapt.certify.certifier import Certifier
from convexadapt.certify.tolerances import EVALUATION_ROUNDING
from convexadapt.methods.robust.mpm.contrast import Contrast
from convexadapt.methods.robust.mpm.pencil import SMALLEST_DEVIATION, SMALLEST_SPREAD, Pencil
from convexadapt.methods.robust.mpm.worst_case import least_accuracy
from convexadapt.types import Array, Duals, Point, Shapes

_ROOM_FOR_ROUNDING = 1e-8


@dataclass(frozen=True, eq=False)
class MPMCertifier(Certifier):
    """The pencil only proposes multipliers: ``gauge`` checks them against the contrast.

    It is the costly part, so it is passed as a function and made only when a bound is needed.
    """

    contrast: Contrast
    pencil: Callable[[], Pencil]
    nu: float
    covers: str

    @property
    def shapes(self) -> Shapes:
        return {"coef": self.contrast.delta.shape}

    @property
    def scope(self) -> str:
        pencil, contrast = self.pencil(), self.contrast
        rank = pencil.basis.shape[1] + (pencil.separator is not None)
        rows = len(contrast.positive.root) + len(contrast.negative.root)
        if rank >= min(len(contrast.delta), rows):
            return self.covers
        left_out = f"directions of relative deviation below {SMALLEST_DEVIATION:g}"
        return f"{self.covers}; {left_out}, or within rounding, count as constant"

    def violation(self, point: Point) -> float:
        return abs(float(self.contrast.delta @ point["coef"]) - 1)

    def repair(self, point: Point) -> Point:
        contrast, a = self.contrast, point["coef"]
        rounding = EVALUATION_ROUNDING * (np.abs(contrast.delta) @ np.abs(a))
        if not abs(contrast.delta @ a) > rounding:  # no multiple of it sets the means apart
            a = contrast.delta * contrast.per_size**2
        a = a / (contrast.delta @ a)
        # A class with no spread would lie on the boundary, so it is given a little.
        spreads = np.array([contrast.positive(a), contrast.negative(a)])
        spreads = np.maximum(spreads, SMALLEST_SPREAD * max(spreads.sum(), 1))
        intercept = spreads[0] / spreads.sum() - a @ contrast.positive.mean
        alpha = least_accuracy(1.0, spreads.sum(), self.nu)
        return {"coef": a, "intercept": np.asarray(intercept), "alpha": np.asarray(alpha)}

    def objective(self, point: Point) -> float:
        return self.contrast.objective(point["coef"])

    def bound(self, point: Point, duals: Duals) -> float:
        if (pencil := self.pencil()).separator is not None:
            return 0.0
        return 1 / self._gauge(pencil, self.contrast.delta)

    def lagrangian_bound(self, point: Point, duals: Duals, linear_term: Point) -> float | None:
        """``t`` bounds the objective plus ``c . a`` if ``t delta - c`` has a gauge within one."""
        c = linear_term["coef"]
        pencil = Pencil.of(self.contrast, c)
        if pencil.separator is not None:
            return None
        if (t := pencil.largest_bound(c, 1 - _ROOM_FOR_ROUNDING)) is None:
            return None
        return t if self._gauge(pencil, t * self.contrast.delta - c) <= 1 else None

    def scale(self, objective: float) -> float:
        return max(1.0, objective)

    def _gauge(self, pencil: Pencil, target: Array) -> float:
        return gauge(self.contrast, pencil.basis, target, *pencil.multipliers(target))


def gauge(contrast: Contrast, basis: Array, target: Array, u: Array, v: Array) -> float:
    """A number that ``target . a / objective(a)`` never exceeds, whatever ``u`` and ``v`` hold.

    They are first corrected by least squares, through a ``basis`` that whitens ``S+ + S-``.
    """
    step = basis @ ((target - contrast.combine(u, v)) @ basis)
    u, v = u + contrast.positive.times(step), v + contrast.negative.times(step)
    leftover = target - contrast.combine(u, v)
    # The basis leaves out combinations of features that count as constant. Only rounding may
    # remain along those, or one of them might separate the classes.
    if (np.abs(leftover) > contrast.rounding * contrast.sizes).any():
        return np.inf
    return float(max(np.linalg.norm(u), np.linalg.norm(v)) + np.linalg.norm(leftover @ basis))
