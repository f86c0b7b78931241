"""Sizes without their offsets, which make the check stricter than its own formulas are.

The check measures a variable near 1.7e9 by that size, though it may range over only a few hundred.
Where conditioning has removed such offsets, its sizes can narrow a range or a scale, and never
widen one.
"""

import numpy as np

from convexadapt.certify.scale import gap_scale
from convexadapt.certify.sizes import variable_sizes
from convexadapt.certify.tolerances import ROUNDING_HEADROOM, STEP, STEP_COUNT
from convexadapt.conic.changes import Conditioned
from convexadapt.conic.form import ConicForm, scaled
from convexadapt.conic.sizes import ROUNDED, largest_size, needed_sizes
from convexadapt.types import Array

#: Rounding may widen a narrowed scale to this many times what the objective varies by.
MAX_WIDENING = 10.0
#: An answer may give the variables up to this many times the size that the data suggests.
MAX_DRIFT = 1e3
#: Beyond this many times the size that the data accounts for, rounding hides every constant.
MAX_REACH = 1e9
#: A term with an offset may be this many times its row's size. It is then rounded by a thousandth.
MAX_OFFSET_REACH = 1e12


def narrowed_scale(problem: Conditioned, x: Array, rounding: float) -> tuple[float, float]:
    """What the objective varies by near ``x``, and the floor of its scale, in original units."""
    factor = problem.factor
    scale = gap_scale(problem.form, _without_offsets(problem, x), factor * rounding)
    variation = scale.variation / factor
    room = min(ROUNDING_HEADROOM * rounding, MAX_WIDENING * variation)
    return max(variation, room), scale.floor / factor


def floor_without_drift(problem: Conditioned, x: Array, rounding: float) -> float:
    """The floor of the scale, with each variable held to ``MAX_DRIFT`` times its needed size.

    A solver may drift far along a direction that costs nothing, until any objective looks like
    zero beside the terms. ``problem`` is at unit size. If the answer is ``ROUNDED`` times that,
    the size came from a rounded zero, and limits nothing.
    """
    magnitudes, factor = _without_offsets(problem, x), problem.factor
    held = np.minimum(magnitudes, MAX_DRIFT * needed_sizes(problem.form))
    if magnitudes.max(initial=0) >= ROUNDED or (held == magnitudes).all():
        return np.inf
    return gap_scale(problem.form, held, factor * rounding).floor / factor


def narrowed_steps(problem: Conditioned, x: Array) -> list[Array]:
    """Random steps from ``x`` that keep the equations by which an offset was removed."""
    centred = _without_offsets(problem, x)
    # Conditioning can enlarge a rounded zero until it passes for a constant, so it lowers no size.
    sizes = np.maximum(variable_sizes(problem.form, centred, mismatch=np.inf), np.abs(centred))
    steps = np.random.default_rng(0).normal(size=(STEP_COUNT, len(x)))
    equations = problem.form.A[problem.pivots].toarray() * sizes
    if len(equations):
        steps -= np.linalg.lstsq(equations, equations @ steps.T)[0].T
    return [problem.restore_step(STEP * sizes * step) for step in steps]


def dwarfs_a_constant(form: ConicForm, x: Array) -> bool:
    """Whether the terms of some row exceed its constant by ``MAX_REACH``. This test is cheap."""
    has_constant = form.b != 0
    terms = (form.absolute_A @ np.abs(x))[has_constant]
    return bool((terms > MAX_REACH * np.abs(form.b[has_constant])).any())


def farthest_point(problem: Conditioned) -> Array:
    """``MAX_REACH`` times the largest size that any constant gives the variables.

    Conditioning can spoil those sizes, so the problem as it was written counts too. The
    coefficient of a timestamp loses its digits far sooner: with ``r`` for the rows' factors,
    ``|x_j| max_i r_i |A_ij|`` is held to ``MAX_OFFSET_REACH`` times that size.
    """
    m, n = problem.form.A.shape
    size = largest_size(problem.form)
    origin = np.abs(problem.restore(np.zeros(n), np.zeros(m))[0])
    step = np.abs(problem.restore_step(np.full(n, size)))
    farthest = MAX_REACH * np.maximum(origin + step, largest_size(problem.original))
    if problem.centring is None:
        return farthest
    coefficients = scaled(problem.original.absolute_A, problem.row_factors).max(axis=0).toarray()
    with np.errstate(divide="ignore"):
        return np.minimum(farthest, origin + MAX_OFFSET_REACH * size / coefficients)


def on_pivots(problem: Conditioned, x: Array) -> Array:
    """``x`` moved onto the equations by which an offset was removed.

    The offset multiplies any error in them, which would then hide a violation of the other row.
    """
    form, pivots = problem.original, problem.pivots
    if not len(pivots):
        return x
    equations, sizes = form.A[pivots].toarray(), np.abs(x)
    return x + sizes * np.linalg.lstsq(equations * sizes, form.b[pivots] - equations @ x)[0]


def _without_offsets(problem: Conditioned, x: Array) -> Array:
    """Each variable from the nearer origin, since a shift may also have made an offset."""
    from_new = problem.conditioned(x)
    from_old = from_new - problem.conditioned(np.zeros(len(x)))
    return np.minimum(np.abs(from_new), np.abs(from_old))
