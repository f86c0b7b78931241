"""The range of an expression: what it changes by when the variables move by their own sizes."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from convexadapt.certify.tolerances import (
    LARGEST_RESIDUE,
    MAX_PARTS,
    ROUNDED_CONSTANT,
    ROUNDED_ZERO,
    STEP,
    TERM_MISMATCH,
)
from convexadapt.conic.expressions import (
    Values,
    arguments_of,
    as_value,
    operation,
    summands_of,
    value_of,
)
from convexadapt.types import Array


class Neighbours(NamedTuple):
    """What ranges are measured on.

    Attributes:
        point_sets: Gives sets of points that are each a ``STEP`` away, if a constraint is violated.
        floor: No range is lowered below this merely because large terms cancel each other.
    """

    point_sets: Callable[[], Sequence[Sequence[Values]]]
    floor: float


def range_of(node: cp.Expression, values: Values, error: Array, neighbours: Neighbours) -> Array:
    """The root mean square of the changes over a set of neighbours, per unit of step.

    A further set can only narrow it. Steps that keep ``sum(w) == 1``, for one, show that the row
    ``timestamps @ w`` ranges over far less than its terms. A row that they leave constant, as they
    do that sum itself, learns nothing from them.
    """
    least = np.full(node.shape, np.inf)
    for number, points in enumerate(neighbours.point_sets()):
        samples = [values, *points]
        plain = _range_over([value_of(node, point) for point in samples])
        # A cap can undo a cancellation between the entries of a sum, so both ranges count.
        capped = _range_over(_with_capped_sums(node, samples, neighbours.floor))
        is_informative = (STEP * plain > error) | (number == 0)
        least = np.where(is_informative, np.minimum(least, np.minimum(plain, capped)), least)
    return least


def relation_range(
    difference: cp.Expression, values: Values, error: Any, neighbours: Neighbours
) -> Array:
    """The range of each row of an equation or an inequality: ``min(range by steps, own size)``.

    The range by steps is far too large where large variables cancel. In ``x - y <= 1`` with both
    near 1e9, it would let 41 pass for 1. So it is capped by the size of the row's own terms. Write
    the row as ``g = sum_k v_k + constants``, where ``v_k`` varies and ``c = sum |constants|``.

    - If ``g`` is affine, the ``v_k`` count as their one sum, so that their offsets cancel. That sum
      is at most ``|g| + c``, and the own size is ``|g| + 2c``. The example has 40 / 42.
    - Otherwise it is ``c + sum_k |v_k|``, plus the range by steps of each affine ``v_k``.

    If ``c`` is zero and there is only one varying term or sum, the own size would be the excess
    itself, and every violation would be one. Such a row keeps the range by steps.
    """
    by_steps = range_of(difference, values, error, neighbours)
    summands = summands_of(difference)
    constant: Any = sum(np.abs(value_of(term, values)) for term in summands if term.is_constant())
    varying = [term for term in summands if not term.is_constant()]
    if difference.is_affine():  # offsets in the variables cancel before the terms are counted
        # A constant that is only rounding error gives no size. The limit is lower for a constant
        # that is not tiny: a gap of 1 between timestamps in milliseconds is meant.
        noise = np.where(constant < LARGEST_RESIDUE, ROUNDED_ZERO, ROUNDED_CONSTANT)
        has_own_size = constant > noise * by_steps
        own_size = np.abs(value_of(difference, values)) + 2 * constant
    else:  # in f(x) <= 0, the one term is the excess itself
        has_own_size = (constant > 0) | (len(varying) > 1)
        own_size = constant + sum(np.abs(value_of(term, values)) for term in varying)
        by_steps = np.minimum(by_steps, _cap_by_parts(difference, values, neighbours))
        # In norm(x) <= t, both terms may be noise, and then the size of t counts.
        for term in varying:
            if term.is_affine():
                own_size = own_size + range_of(term, values, np.zeros(()), neighbours)
    return np.where(has_own_size, np.minimum(by_steps, own_size), by_steps)


def least_range(ranges: Sequence[Array]) -> Array:
    """Entry by entry, the least of these ranges that is not zero, or infinity."""
    return reduce(np.minimum, [np.where(each > 0, each, np.inf) for each in ranges])


def _cap_by_parts(node: cp.Expression, values: Values, neighbours: Neighbours) -> Array:
    """``|g| + max(TERM_MISMATCH r, floor)``, for the least range ``r`` by one part alone.

    A part is an entry of a variable or, if those are too many, a whole variable. This finds a small
    term that no sum shows, as in ``[1, 1e9] @ square(x)``.
    """
    variables = node.variables()
    parts: list[tuple[int, Any]] = [(variable.id, ...) for variable in variables]
    if sum(variable.size for variable in variables) <= MAX_PARTS:
        parts = [(v.id, index) for v in variables for index in np.ndindex(v.shape)]
    if not 1 < len(parts) <= MAX_PARTS:
        return np.full(node.shape, np.inf)

    centre, ranges = value_of(node, values), []
    for key, index in parts:
        samples = [centre]
        for point in neighbours.point_sets()[0]:
            moved = np.array(values[key], dtype=point[key].dtype)
            moved[index] = point[key][index]
            samples.append(value_of(node, {**values, key: moved}))
        ranges.append(_range_over(samples))
    return np.abs(centre) + np.maximum(TERM_MISMATCH * least_range(ranges), neighbours.floor)


def _with_capped_sums(node: Any, points: Sequence[Values], floor: float) -> list[Any]:
    """The node's values at a point and its neighbours, with each sum inside it held to its cap."""
    if isinstance(node, cp.Variable):
        return [point[node.id] for point in points]
    apply = operation(node)
    arguments = [_with_capped_sums(argument, points, floor) for argument in arguments_of(node)]
    if node.is_constant():
        return [apply([samples[0] for samples in arguments])] * len(points)
    results = [apply([samples[k] for samples in arguments]) for k in range(len(points))]
    if isinstance(node, cp.AddExpression) and sum(not term.is_constant() for term in node.args) > 1:
        return _capped_sum([as_value(result) for result in results], arguments, floor)
    return results


def _capped_sum(totals: list[Array], terms: list[list[Any]], floor: float) -> list[Array]:
    """The values of a sum ``s`` of terms ``v_k``, drawn together until its range is at most

        r + min(sum_k |v_k|, |s| + max(TERM_MISMATCH r, floor)),    r = min_k range(v_k).

    So a miss in ``x - 1e9 (y - z)`` at ``y == z`` is judged by the size of ``x``, and not by 1e9.
    If the large terms are written apart, as in ``x - 1e9 y + 1e9 z``, the second limit applies.
    """
    centre, *moved = totals
    magnitude = sum(np.abs(as_value(samples[0])) for samples in terms)
    least = least_range([_range_over(samples) for samples in terms])
    once_cancelled = np.abs(centre) + np.maximum(TERM_MISMATCH * least, floor)
    cap = least + np.minimum(magnitude, once_cancelled)
    share = cap / _range_over(totals)
    drawn_in = [np.where(share < 1, centre + share * (total - centre), total) for total in moved]
    return [centre, *drawn_in]


def _range_over(samples: Sequence[Any]) -> Array:
    """``sqrt(mean_k |v_k - v_0|^2) / STEP``, in which a step out of the domain counts as zero."""
    centre, *moved = map(as_value, samples)
    changes = np.nan_to_num(np.abs([value - centre for value in moved]), posinf=0)
    return np.sqrt(np.mean(changes**2, axis=0)) / STEP
