"""Turn a solver's rough output into multipliers, points and rays that the check accepts."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np
from scipy import sparse

from convexadapt.certify.bound import Multipliers, dual_bound, stationarity
from convexadapt.certify.box import implied_box
from convexadapt.certify.convexity import is_semidefinite
from convexadapt.certify.rays import is_improving_ray, proves_infeasible
from convexadapt.certify.sizes import variable_sizes
from convexadapt.conic.cones import raised
from convexadapt.conic.dense.interface import problem_for_repairs
from convexadapt.conic.form import ConicForm
from convexadapt.conic.least_norm import DAMPING
from convexadapt.conic.quadratic_forms import LEAST_EIGENVALUE
from convexadapt.conic.repair import HEAVY_DAMPING, Repair
from convexadapt.types import Array, Matrix

#: No block is put deeper inside its cone than this share of its size.
MAX_DEPTH = 1e-4
#: A variable's room, as a share of its size. More would dwarf that of a slack that is nearly zero.
POINT_STEP = 1e-6
FORCED_SLACK = 1e-10


def best_multipliers(
    form: ConicForm,
    x: Array,
    y: Array,
    goal: float,
    allowance: float,
    deadline: float,
    centring: Matrix | None = None,
    is_thorough: bool = True,
) -> tuple[float, Multipliers]:
    """The best bound that the check grants for multipliers near ``y``, and those multipliers.

    The search ends at ``goal``, or when it has lost no more than ``allowance`` of what ``y``
    promised. ``centring`` is that of the conditioned problem, if it has one. Unless
    ``is_thorough``, only the dense solver's factor is tried.
    """
    promised = form.constant - x @ (form.P @ x) / 2 - form.b @ y
    best = -np.inf, Multipliers.of(x, y)
    # With no multipliers at all, a sum of squares or a norm is still bounded by zero.
    nothing = [Multipliers.of(0 * x, 0 * y)]
    repaired = repaired_multipliers(form, x, y, allowance, deadline, centring, is_thorough)
    tries_nothing_first = form.constant - 10 * allowance <= goal <= form.constant
    for candidate in chain(nothing, repaired) if tries_nothing_first else chain(repaired, nothing):
        if not form.is_convex:
            candidate = with_shift(form, candidate)
        bound = dual_bound(form, candidate)
        if bound > best[0]:
            best = bound, candidate
        if bound >= min(goal, promised - allowance):
            break
    return best


def repaired_multipliers(
    form: ConicForm,
    x: Array,
    y: Array,
    allowance: float,
    deadline: float,
    centring: Matrix | None = None,
    is_thorough: bool = True,
) -> Iterator[Multipliers]:
    n, cones = len(x), form.cones
    slack = form.b - form.A @ x
    # The multiplier of an equation may move until it is as large as the other terms of some column.
    terms = form.absolute_P @ np.abs(x) + np.abs(form.q) + np.abs(y) @ form.absolute_A
    lengths = _least_ratios(form, terms)
    repair = Repair(
        form.gradient_matrix,
        form.q,
        replace(cones, zero=n + cones.zero),
        np.concatenate([np.zeros(n), lengths]),
        _depth(form, slack, y, allowance),
        deadline,
        is_dual=True,
        curvature=form.P,
        allowance=allowance,
        mixing=None if centring is None else centring.T,
    )

    def repaired(start: Array, repair: Repair = repair) -> Iterator[Multipliers]:
        for high, low in repair.exact(np.concatenate([x, start])):
            yield Multipliers(high[:n], high[n:], low[:n], low[n:], np.zeros(n))

    dense = problem_for_repairs(form)
    if dense is not None:
        yield from repaired(y, replace(repair, shortcut=lambda v: dense.dual_steps(x, v[n:])))
        if not is_thorough:
            return
    yield from repaired(y)
    # Tiny multipliers leave too little room for a repair, and most often they may as well be zero.
    sizes = np.maximum(variable_sizes(form, x), np.abs(x))
    worth = np.bincount(cones.blocks, np.abs(y) * (np.abs(form.b) + form.absolute_A @ sizes))
    is_tiny = (worth <= allowance / np.sqrt(len(worth) + 1))[cones.blocks] & (y != 0)
    if is_tiny.any():
        yield from repaired(np.where(is_tiny, 0, y))
    if cones.psd:
        # The rows that a matrix of low rank leaves empty may have to grow for it to lie inside.
        inward = np.abs(cones.identity * y).max() * cones.identity
        yield from repaired(y + _depth(form, slack, inward, allowance) * inward)


def _least_ratios(form: ConicForm, terms: Array) -> Array:
    """``min_j terms_j / |A_ij|`` for each equation, over the columns that have any terms."""
    A, starts = form.absolute_A, form.absolute_A.indptr[: form.cones.zero + 1]
    inverse_terms = np.divide(1, terms, out=np.zeros(len(terms)), where=terms > 1e-300)
    ratios = A.data[: starts[-1]] * inverse_terms[A.indices[: starts[-1]]]
    largest, filled = np.zeros(form.cones.zero), np.flatnonzero(np.diff(starts))
    largest[filled] = np.maximum.reduceat(ratios, starts[filled])
    return np.divide(1, largest, out=largest, where=largest > 0)


def _depth(form: ConicForm, s: Array, y: Array, allowance: float) -> float:
    """Moving the curved blocks inside by this share of their size costs part of the allowance."""
    curved = slice(form.cones.linear, None)
    worth = 4 * np.abs(y[curved]) @ np.abs(s[curved])
    return MAX_DEPTH if MAX_DEPTH * worth <= allowance else allowance / worth


def with_shift(form: ConicForm, multipliers: Multipliers) -> Multipliers:
    """Multipliers for a ``P`` that is slightly indefinite, which the check charges over the box.

    A variable that a reduced cost ``r`` holds at one end of a range ``w`` takes a shift of
    ``2 |r| / w`` for nothing, once the multiplier of that limit has been left to the box.
    """
    is_limit = np.diff(form.A.indptr) == 1
    is_limit[: form.cones.zero] = is_limit[form.cones.linear :] = False
    y, y_low = (np.where(is_limit, 0, part) for part in (multipliers.y, multipliers.y_low))
    lower, upper = implied_box(form)
    if np.isfinite(upper - lower).all():
        multipliers = replace(multipliers, y=y, y_low=y_low)
    with np.errstate(all="ignore"):
        free = 2 * np.abs(stationarity(form, multipliers)[0]) / (upper - lower)
    diagonal = form.P.diagonal()
    free = np.nan_to_num(free, posinf=0) + np.maximum(-diagonal, 0)
    for share in [0, *np.geomspace(1e-13, -LEAST_EIGENVALUE, 19)]:
        shift = free + share * np.abs(diagonal)
        if is_semidefinite(form.P, shift):
            break
    return replace(multipliers, shift=shift)


def point_repair(form: ConicForm, x: Array, y: Array, allowance: float, deadline: float) -> Repair:
    """The repair of a point near ``x`` and of its slacks, which may cost about ``allowance``."""
    sizes = variable_sizes(form, x)
    # No row gives a size to x in log(x) >= t. Its value does, unless that may be noise.
    lengths = POINT_STEP * np.where(sizes > 0, sizes, np.maximum(np.abs(x), 1))
    depth = _depth(form, form.b - form.A @ x, y, allowance)
    return _primal_repair(form, lengths, depth, deadline)


def feasible_points(
    form: ConicForm, x: Array, y: Array, allowance: float, deadline: float
) -> Iterator[Array]:
    """Points near ``x`` that come ever closer to meeting the constraints."""
    repair = point_repair(form, x, y, allowance, deadline)
    s = raised(form.cones, form.b - form.A @ x)
    n, zero, linear = len(x), form.cones.zero, form.cones.linear
    row_sizes = (form.absolute_A @ repair.lengths)[zero:linear] / POINT_STEP

    def with_active_rows(v: Array, share: float) -> Array:
        """``v``, with no slack in the inequalities that have less than this share of their size."""
        v = v.copy()
        slacks = v[n : n + linear - zero]
        slacks[slacks < share * row_sizes] = 0
        return v

    v = np.concatenate([x, s[zero:]])
    dense = problem_for_repairs(form)
    if dense is not None:
        quick = replace(repair, shortcut=lambda v: dense.primal_steps(v[:n], y))
        for moved, _ in islice(quick.rounds(v), 1):
            yield moved[:n]
    excess = np.maximum(-s[zero:linear], 0)
    if y[zero:linear] @ excess > allowance:
        # Errors of either sign cancel in the objective, so mending only one sign would cost much.
        worst = np.max(excess / np.where(row_sizes > 0, row_sizes, np.inf))
        for moved, _ in islice(repair.rounds(with_active_rows(v, 10 * worst)), 2):
            yield moved[:n]
    moved = v
    for moved, _ in islice(repair.rounds(v), 3):
        yield moved[:n]
    if form.cones.psd:
        # A matrix that is forced to be singular, as by sum(X) == 0, has little room along its null
        # vector. Heavy damping would leave that direction alone.
        repair = replace(repair, damping=DAMPING)
    # A slack that the other rows force to zero gets there only slowly.
    for last, _ in repair.rounds(with_active_rows(moved, FORCED_SLACK)):
        yield last[:n]


def is_proved_infeasible(form: ConicForm, y: Array, deadline: float) -> bool:
    """Whether a solver's ray ``y`` can be repaired into a proof that no point is feasible."""
    margin = -form.b @ y
    if not margin > 0:
        return False
    origin = np.zeros(len(form.q))
    candidates = repaired_multipliers(form.without_objective(), origin, y / margin, 0.1, deadline)
    return any(proves_infeasible(form, each) for each in candidates)


def improving_ray(form: ConicForm, d: Array, deadline: float) -> tuple[Array, Array] | None:
    """A solver's ray ``d`` in a high and a low part, if it can be repaired to pass the check."""
    descent = -form.q @ d
    if not descent > 0:
        return None
    d, n = d / descent, len(d)
    curved = form.P[np.flatnonzero(np.diff(form.P.indptr))]
    cones = replace(form.cones, zero=curved.shape[0] + form.cones.zero)
    A = sparse.vstack([curved, form.A], format="csr")
    recession = ConicForm(form.P, form.q, 0.0, A, np.zeros(A.shape[0]), cones)
    repair = _primal_repair(recession, POINT_STEP * np.abs(d), MAX_DEPTH, deadline)
    for high, low in repair.exact(np.concatenate([d, -(A @ d)[cones.zero :]])):
        if is_improving_ray(form, high[:n], low[:n]):
            return high[:n], low[:n]
    return None


def _primal_repair(form: ConicForm, lengths: Array, depth: float, deadline: float) -> Repair:
    """``Ax + s = b``, in the variables and then the slacks of all rows but the equations."""
    m, n = form.A.shape
    slacks = sparse.eye_array(m, format="csr")[:, form.cones.zero :]
    G = sparse.hstack([form.A, slacks], format="csr")
    return Repair(G, -form.b, replace(form.cones, zero=n), lengths, depth, deadline, HEAVY_DAMPING)
