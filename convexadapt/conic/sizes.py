"""What the data of an equilibrated conic form says of the size of its answer."""

import numpy as np

from convexadapt.conic.cones import enter
from convexadapt.conic.form import ConicForm
from convexadapt.types import Array

#: A limit may be the rounding of a zero if the others are this many times as large.
ROUNDED = 1e12


def likely_size(form: ConicForm) -> float:
    """The median of ``_implied_sizes``, unless a limit of 1e-16 that stands for zero has set it.

    It has if both the other limits and the objective's own minimum lie ``ROUNDED`` times farther.
    """
    size, curvatures = float(np.median(_implied_sizes(form))), form.absolute_P.sum(axis=1)
    has_minimum = (curvatures > 0) & (form.q != 0)
    minima = np.abs(form.q[has_minimum]) / curvatures[has_minimum]
    limits = np.abs(form.b[np.abs(form.b) > ROUNDED * size])
    if len(limits) and len(minima) and np.median(minima) > ROUNDED * size:
        return float(min(np.median(limits), np.median(minima)))
    return size


def largest_size(form: ConicForm) -> float:
    """The greatest distance to a constraint, or to the objective's minimum along an axis."""
    return float(_distances(form).max())


def needed_sizes(form: ConicForm) -> Array:
    """``min(1, max_i e_i / |A_ij|)``, where the origin misses row ``i`` by ``e_i``.

    ``form`` is at unit size, which one large constant sets for all of its variables. This leaves
    that size only to those in the constant's row, and to those that no constant asks anything of.
    """
    excess, entries = excess_at_origin(form), form.absolute_A.tocoo()
    excess[excess < 1 / ROUNDED] = 0
    sizes = np.zeros(len(form.q))
    np.maximum.at(sizes, entries.col, excess[entries.row] / entries.data)
    return np.where(sizes > 0, np.minimum(sizes, 1), 1)


def _implied_sizes(form: ConicForm) -> Array:
    """What the data says of the size of the variables, in an equilibrated form.

    If the origin is infeasible, that is the least size of a feasible point. Otherwise it is the
    distance to each constraint, and to the minimum of the objective along each axis.
    """
    forced = np.max(excess_at_origin(form) / _block_norms(form), initial=0)
    return np.array([forced]) if forced > 0 else _distances(form)


def _distances(form: ConicForm) -> Array:
    curvatures = form.absolute_P.sum(axis=1)
    to_minima = form.q / np.where(curvatures > 0, curvatures, np.inf)
    sizes = np.abs(np.r_[form.b / _block_norms(form), to_minima])
    return sizes[sizes > 0] if sizes.any() else np.ones(1)


def _block_norms(form: ConicForm) -> Array:
    """For each row, the sum of the magnitudes in its cone, or infinity if there are none."""
    blocks = form.cones.blocks
    norms = np.bincount(blocks, form.absolute_A.sum(axis=1))[blocks]
    return np.where(norms > 0, norms, np.inf)


def excess_at_origin(form: ConicForm) -> Array:
    """How far each row is from its cone at ``x = 0``."""
    inside = np.where(np.arange(len(form.b)) < form.cones.zero, 0, enter(form.cones, form.b))
    excess = np.abs(inside - form.b)
    return np.where(excess > 1e-9 * np.abs(form.b), excess, 0)
