"""How far a point is from meeting CVXPY constraints, measured on the constraints as written.

Each row of a constraint has an *excess*, which is zero where it holds. Its *violation* is

    (excess - what rounding explains) / range,

where the range is what the row changes by when the variables move by their own sizes.
"""

from collections.abc import Sequence
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy import constraints as kinds

from convexadapt.certify.ranges import Neighbours, least_range, range_of, relation_range
from convexadapt.certify.tolerances import EVALUATION_ROUNDING
from convexadapt.conic.expressions import (
    Values,
    arguments_of,
    as_value,
    is_affine_atom,
    operation,
    value_of,
)
from convexadapt.errors import InputError
from convexadapt.types import Array


def excess(constraint: cp.Constraint, values: Values) -> Array:
    """By how much each row, or each cone, of the constraint fails."""
    return np.maximum(_shortfall(constraint, _sides(constraint, values)), 0)


@np.errstate(all="ignore")
def violation(constraint: cp.Constraint, values: Values, neighbours: Neighbours) -> float:
    """The largest violation among the rows of the constraint."""
    sides = _sides(constraint, values)
    shortfall = _shortfall(constraint, sides)
    if np.isnan(shortfall).any():
        return np.inf
    if (shortfall <= 0).all():
        return 0.0

    errors = [_rounding_error(side, values) for side in constraint.args]
    if isinstance(constraint, kinds.PSD):
        ranges = _ranges(constraint, values, errors, neighbours)
        return _semidefinite_violation(sides[0], errors[0], ranges[0])
    unexplained = shortfall - _spread(constraint, sides, errors)
    is_violated = unexplained > 0
    if not is_violated.any():
        return 0.0
    if _is_relation(constraint):
        row_ranges = relation_range(constraint.expr, values, sum(errors), neighbours).ravel()
    else:
        ranges = _ranges(constraint, values, errors, neighbours)
        row_ranges = _cone_ranges(constraint, sides, ranges, neighbours.floor)
    return float(np.max(unexplained / row_ranges, where=is_violated, initial=0))


def _is_relation(constraint: cp.Constraint) -> bool:
    equations = kinds.Equality | kinds.Zero
    inequalities = kinds.Inequality | kinds.NonNeg | kinds.NonPos
    return isinstance(constraint, equations | inequalities)


def _sides(constraint: cp.Constraint, values: Values) -> list[Array]:
    return [value_of(side, values) for side in constraint.args]


@np.errstate(all="ignore")
def _shortfall(constraint: Any, sides: list[Array]) -> Array:
    """A number for each row or cone, which is positive where it fails."""
    match constraint:
        case kinds.Equality():
            return np.abs(sides[0] - sides[1]).ravel()
        case kinds.Zero():
            return np.abs(sides[0]).ravel()
        case kinds.Inequality():  # infinity is no limit, even to infinity
            return np.where(sides[1] == np.inf, -np.inf, sides[0] - sides[1]).ravel()
        case kinds.NonNeg():
            return -sides[0].ravel()
        case kinds.NonPos():
            return sides[0].ravel()
        case kinds.PSD():
            return -_least_eigenvalues(sides[0])
    s = _by_cone(constraint, sides)
    match constraint:
        case kinds.SOC():
            return np.linalg.norm(s[:, 1:], axis=1) - s[:, 0]
        case kinds.RSOC():  # |x|^2 <= 2tu, with t, u >= 0
            t, u = np.maximum(s[:, :2], 0).T
            length = np.linalg.norm(s[:, 2:], axis=1)
            return np.maximum(length - np.sqrt(2 * t * u), -s[:, :2].min(axis=1))
        case kinds.ExpCone():  # the least of three ways in: lower x, raise z, or go to y = 0
            x, y, z = s[:, 0], np.maximum(s[:, 1], 0), np.maximum(s[:, 2], 0)
            ways = [x - y * np.log(z / y), y * np.exp(x / y) - z, np.maximum(x, y)]
            return np.maximum(np.fmin.reduce(ways), -s[:, 1:].min(axis=1))
        case kinds.PowCone3D() | kinds.PowConeND():
            alpha = constraint.alpha.value
            if isinstance(constraint, kinds.PowCone3D):
                alpha = np.column_stack([np.ravel(alpha), 1 - np.ravel(alpha)])
            elif not constraint.axis:
                alpha = alpha.T
            mean = np.prod(np.maximum(s[:, :-1], 0) ** alpha, axis=1)
            return np.maximum(np.abs(s[:, -1]) - mean, -s[:, :-1].min(axis=1))
        case kinds.RelEntrConeQuad() | kinds.OpRelEntrConeQuad():  # the answer is "unchecked"
            return np.zeros(len(s))
    raise InputError(f"A constraint of the kind {type(constraint).__name__} cannot be checked.")


def _by_cone(constraint: cp.Constraint, sides: Sequence[Array]) -> Array:
    """The entries of each cone in a row."""
    return np.hstack(_parts(constraint, sides))


def _parts(constraint: Any, sides: Sequence[Array]) -> list[Array]:
    """Each side with a row for each cone. One side may be a matrix, with an axis of cones."""
    if not hasattr(constraint, "axis"):
        return [side.reshape(-1, 1) for side in sides]
    count = constraint.num_cones()
    return [(side if constraint.axis else side.T).reshape(count, -1) for side in sides]


def _spread(constraint: cp.Constraint, sides: list[Array], changes: Sequence[Array]) -> Array:
    """What these changes in the sides come to, for each row or cone."""
    if _is_relation(constraint):
        return np.broadcast_to(sum(changes), constraint.shape).ravel()
    return np.linalg.norm(_weights(constraint, sides) * _by_cone(constraint, changes), axis=1)


def _weights(constraint: cp.Constraint, sides: list[Array], floor: float = 0.0) -> Array:
    """What a change in each entry of a cone counts for, beside a miss of that cone.

    In ``|w| <= u^a v^(1 - a)``, a miss has the unit of ``w``, and a change ``d`` in ``u`` moves the
    limit by about ``d |w| / u``. So a factor above ``|w|`` has the weight ``|w| / u``. Since
    ``w`` may be zero or a solver's noise, it counts as at least ``floor``.
    """
    entries = _by_cone(constraint, sides)
    if not isinstance(constraint, kinds.RSOC | kinds.PowCone3D | kinds.PowConeND):
        return np.ones(entries.shape)
    length = np.linalg.norm(_parts(constraint, sides)[-1], axis=1, keepdims=True)
    length = np.maximum(length, floor)
    return np.where(entries > length, length / entries, 1)


def _least_eigenvalues(matrices: Array) -> Array:
    matrices = matrices.reshape(-1, *matrices.shape[-2:])
    if not np.isfinite(matrices).all():
        return np.full(len(matrices), np.nan)
    return np.linalg.eigvalsh((matrices + matrices.mT.conj()) / 2)[:, 0]


def _semidefinite_violation(S: Array, error: Array, ranges: Array) -> float:
    """The least eigenvalue of ``S``, once each diagonal entry has been scaled by its own size.

    Without that, the large rows of the matrix would hide a violation among the small ones.
    """
    # The diagonal limits the other entries, as t does x in |x| <= t.
    off_diagonal = ranges * (1 - np.eye(S.shape[-1]))
    ranges = _capped(ranges, S, [off_diagonal], (-2, -1))
    sizes = np.abs(np.diagonal(S, 0, -2, -1)) + np.diagonal(ranges, 0, -2, -1)
    roots = np.sqrt(np.where(sizes > 0, sizes, ranges.max(axis=-1) + np.finfo(float).tiny))
    products = roots[..., :, None] * roots[..., None, :]
    # By Gershgorin's theorem, each row's errors take no more than their sum from its diagonal.
    explained = (error / products).sum(axis=-1, keepdims=True) * np.eye(S.shape[-1])
    return float(np.max(-_least_eigenvalues(S / products + explained), initial=0))


def _cone_ranges(
    constraint: cp.Constraint, sides: list[Array], ranges: list[Array], floor: float
) -> Array:
    """The range of each cone, which is the norm of its entries' ranges."""
    parts = _parts(constraint, ranges)
    capped = _capped(np.hstack(parts), _by_cone(constraint, sides), parts, axis=1)
    return np.linalg.norm(_weights(constraint, sides, floor) * capped, axis=1)


def _capped(
    ranges: Array, entries: Array, parts: Sequence[Array], axis: int | tuple[int, int]
) -> Array:
    """A cone's ranges, held to ``max |entries| + min_k max parts_k``, as those of a sum are.

    ``parts`` are ranges within the cone, such as those of ``t`` and of ``x`` in ``|x| <= t``. A
    cone with a constant entry has a size of its own, and is held to ``max |entries|``.
    """
    has_constant = ((ranges == 0) & (entries != 0)).any(axis=axis, keepdims=True)
    own_size = np.abs(entries).max(axis=axis, keepdims=True)
    least = least_range([part.max(axis=axis, keepdims=True, initial=0) for part in parts])
    return np.minimum(ranges, own_size + np.where(has_constant, 0, least))


def _ranges(
    constraint: cp.Constraint, values: Values, errors: list[Array], neighbours: Neighbours
) -> list[Array]:
    pairs = zip(constraint.args, errors, strict=True)
    return [range_of(side, values, error, neighbours) for side, error in pairs]


def _rounding_error(node: cp.Expression, values: Values) -> Array:
    """What the value may be off by, if each number in it is off by a few roundings."""
    terms = as_value(_value_and_terms(node, values)[1])
    return EVALUATION_ROUNDING * np.nan_to_num(terms, posinf=0)


def _value_and_terms(node: Any, values: Values) -> tuple[Any, Any]:
    """The value, and the magnitudes of the terms that it is made of, however they cancel.

    This is a running error analysis (Higham, 2002, section 3.3).
    """
    arguments = arguments_of(node)
    if isinstance(node, cp.Variable):
        return values[node.id], np.abs(values[node.id])
    apply = operation(node)
    pairs = [_value_and_terms(argument, values) for argument in arguments]
    value = apply([x for x, _ in pairs])
    if node.is_constant() or not arguments:
        return value, abs(value)
    if is_affine_atom(node):  # a complex argument has such terms in both of its parts
        return value, abs(apply([t * (1 + 1j) if np.iscomplexobj(x) else t for x, t in pairs]))

    # The arguments move by their errors: all upwards, and then all away from zero.
    terms = np.abs(value)
    for is_outwards in (False, True):
        moved = []
        for argument, (x, size) in zip(arguments, pairs, strict=True):
            if not argument.is_constant():
                x = x + EVALUATION_ROUNDING * size * (np.sign(x) if is_outwards else 1)
            moved.append(x)
        terms = np.fmax(terms, np.abs(apply(moved) - value) / EVALUATION_ROUNDING)
    return value, terms
