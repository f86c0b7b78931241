"""The scale against which a gap is judged. It changes with the units as the gap does."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from convexadapt.certify.box import Box
from convexadapt.certify.fitted_sizes import all_sizes
from convexadapt.certify.sizes import variable_sizes
from convexadapt.certify.tolerances import (
    CONSTANT_ALLOWANCE,
    EPSILON,
    LINEAR_CANCELLATION,
    MAX_MISS,
    MAX_SLACK,
    NARROW_SPREAD,
    QUADRATIC_CANCELLATION,
    RESOLUTION,
    ROUNDING_HEADROOM,
)
from convexadapt.conic.form import ConicForm
from convexadapt.types import Array


@dataclass(frozen=True)
class GapScale:
    """The scale for an objective ``f``, where 1e-8 leaves room for the rounding of ``f`` itself:

        relative = min(|f|, cap, max(4 |f - constant|, 1e-8 |f|)),
        scale = max(relative, min(floor, 1), min(natural, variation, cap)).

    Attributes:
        constant: The objective's constant term, which counts only as far as it costs digits.
        floor: The scale for an optimum near zero, of which no relative accuracy can be asked.
        variation: What the objective changes by when the variables move by their sizes.
        cap: A further limit, for an objective with an offset that is hidden in its variables.
    """

    constant: float
    floor: float
    variation: float
    cap: float = np.inf

    def __call__(self, objective: float, natural: float = 0.0) -> float:
        """``natural`` is a method's own scale, which a variant of it keeps up to ``variation``."""
        without_constant = CONSTANT_ALLOWANCE * abs(objective - self.constant)
        digits = ROUNDING_HEADROOM * 4 * EPSILON * abs(objective)
        relative = min(abs(objective), max(without_constant, digits), self.cap)
        return max(relative, min(self.floor, 1.0), min(natural, self.variation, self.cap))

    def narrowed(self, cap: float = np.inf, floor: float = np.inf) -> "GapScale":
        """A scale that is nowhere larger, whatever ``cap`` and ``floor`` are."""
        return replace(self, cap=min(self.cap, cap), floor=min(self.floor, floor))


class Written(NamedTuple):
    """The objective as the user wrote it, to be minimised: its value and its constant term."""

    value: float
    constant: float


def gap_scale(form: ConicForm, x: Array, rounding: float) -> GapScale:
    """The scale at the answer ``x``, where rounding may cost the bound ``rounding``.

    The floor is the largest of three things: a small share of what the objective varies by, the
    digits that cancel among the objective's terms, and room for the rounding.
    """
    if not (form.q.any() or form.P.nnz):  # the objective is constant
        return GapScale(form.constant, 1.0, 1.0)
    linear = np.abs(form.q) @ np.abs(x)
    quadratic = np.abs(x) @ (form.absolute_P @ np.abs(x)) / 2
    sizes = all_sizes(form, x, variable_sizes(form, x))
    least_variation = _least_variation(form, sizes)
    # A huge size may be an offset that an exact fit hides, so a step of one always counts.
    resolution = min(RESOLUTION * least_variation, _least_variation(form, np.minimum(sizes, 1)))
    floor = max(
        resolution,
        LINEAR_CANCELLATION * linear,
        QUADRATIC_CANCELLATION * quadratic,
        min(ROUNDING_HEADROOM * rounding, least_variation),
    )
    return GapScale(form.constant, float(floor), float(max(least_variation, linear + quadratic)))


def without_false_size(
    scale: GapScale, form: ConicForm, x: Array, box: Box, rounding: float, written: Written
) -> GapScale:
    """``scale``, less what makes the conic form's objective look larger than the user's is."""
    # Expanding a variable's offset adds to the conic form's constant, which then hides the user's.
    if abs(written.value - written.constant) < abs(written.value - scale.constant):
        scale = replace(scale, constant=written.constant)
    conic_value = form.objective(x)
    spread = _spread(form, x, box)
    if spread < NARROW_SPREAD * abs(conic_value):
        scale = scale.narrowed(cap=max(spread, ROUNDING_HEADROOM * rounding))
    slack = abs(conic_value - written.value)
    # Room for rounding can lift the floor to the whole variation, which may itself be slack.
    resolution = min(scale.floor, RESOLUTION * scale.variation)
    is_slack = np.isfinite(slack) and slack > MAX_SLACK * resolution
    if is_slack or _misses_a_power(form, x):
        scale = scale.narrowed(floor=0.0)
    return scale


def _misses_a_power(form: ConicForm, x: Array) -> bool:
    """Whether ``|w| - u^a v^(1 - a)`` is over ``MAX_MISS`` of the size of ``w`` in some cone.

    A solver cannot tell 1e-12 from zero, so under ``w^7 <= 0`` it may leave ``w`` at 0.02, whose
    power is 1e-12. If that value is what gave ``w`` its size, the size may be far too large.
    """
    groups = [group for group in form.cones.groups if group.kind in ("rotated", "power")]
    if not groups:
        return False
    s = form.b - form.A @ x
    row_sizes = np.abs(form.b) + form.absolute_A @ all_sizes(form, x, variable_sizes(form, x))
    for _, rows, alpha in groups:
        a = 0.5 if alpha is None else alpha
        u, v = np.maximum(s[rows[:, :2]], 0).T
        miss = np.linalg.norm(s[rows[:, 2:]], axis=1) - u**a * v ** (1 - a)
        if (miss > MAX_MISS * np.linalg.norm(row_sizes[rows[:, 2:]], axis=1)).any():
            return True
    return False


def _spread(form: ConicForm, x: Array, box: Box) -> float:
    """``|Px + q|'w + w'|P|w / 2``: the most that the objective moves in a box of widths ``w``."""
    has_cost = (form.q != 0) | (np.diff(form.P.indptr) > 0)
    widths = np.where(has_cost, np.abs(box.upper - box.lower), 0)
    if not np.isfinite(widths).all():
        return np.inf
    return float(np.abs(form.P @ x + form.q) @ widths + widths @ (form.absolute_P @ widths) / 2)


def _least_variation(form: ConicForm, sizes: Array) -> float:
    """``n min_j (|q_j| h_j + P_jj h_j^2 / 2)``, over the ``n`` costed variables of sizes ``h``.

    Each counts as the cheapest does, so that a huge cost counts only if it is paid.
    """
    curvatures = np.abs(form.P.diagonal())
    has_cost = (form.q != 0) | (curvatures != 0)
    steps = sizes[has_cost]
    changes = np.abs(form.q[has_cost]) * steps + curvatures[has_cost] * steps**2 / 2
    return float(len(changes) * changes.min()) if len(changes) else 0.0
