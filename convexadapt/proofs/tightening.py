"""A nearby problem whose answer lies strictly inside the curved cones of the true one.

Take ``e`` inside a cone and its dual. If ``b - eps e - Ax`` is in the cone, the true slack is
``eps e`` further in. If ``y`` is stationary for the cost ``q + A'(delta e)``, then ``y + delta e``
is stationary for ``q`` (Jansson, Chaykin and Keil, 2007).
"""

from dataclasses import replace

import numpy as np

from convexadapt.conic.form import Cones, ConicForm
from convexadapt.types import Array

#: No block is moved by more than this share of its largest entry.
MAX_SHIFT = 1e-6


def tightened(form: ConicForm, x: Array, y: Array, allowance: float) -> tuple[ConicForm, Array]:
    """The problem, and what to add to its multipliers. Each shift costs about ``allowance``."""
    e = _interior_point(form.cones)
    slack = form.b - form.A @ x
    primal_shift = _shift(form.cones, e, slack, y, allowance)
    dual_shift = _shift(form.cones, e, y, slack, allowance)
    return replace(form, b=form.b - primal_shift, q=form.q + dual_shift @ form.A), dual_shift


def _shift(cones: Cones, e: Array, moved: Array, prices: Array, allowance: float) -> Array:
    """A multiple of ``e`` for each block, such that the blocks share the cost equally."""
    blocks = cones.blocks
    share = allowance / (len(cones.sizes) - cones.linear)
    costs = np.bincount(blocks, np.abs(e * prices))
    affordable = np.divide(share, costs, out=np.full(len(costs), np.inf), where=costs > 0)
    largest = np.zeros(len(costs))
    np.maximum.at(largest, blocks, np.abs(moved))
    return e * np.minimum(affordable, MAX_SHIFT * largest)[blocks]


def _interior_point(cones: Cones) -> Array:
    """It is zero in the linear rows, which need no interior."""
    e = cones.identity.copy()
    for kind, rows, _ in cones.groups:
        if kind == "soc":
            e[rows[:, 0]] = 1
        elif kind in ("rotated", "power"):
            e[rows[:, :2]] = 1
        elif kind == "exp":
            e[rows] = -1, 0.5, 1.3
    return e
