"""A value that no feasible point goes below, by weak duality.

Take any ``z``, and any ``y`` in the dual cone. A feasible ``x`` has ``y'(b - Ax) >= 0``, and so

    f(x) >= constant - z'Pz / 2 - b'y + r'x + (x - z)'P(x - z) / 2,    where  r = Pz + q + A'y.

The last term is not negative if ``P`` is semidefinite. The trouble is ``r'x``: a solver leaves
``r`` small, but ``x`` may be large. So each entry of ``r`` must be zero in twice the working
precision, or else be charged the most that it can cost within the limits that the constraints imply
(Neumaier and Shcherbina, 2004, doi:10.1007/s10107-003-0433-3; Jansson, Chaykin and Keil, 2007,
doi:10.1137/050622870). To call an entry zero is to change the coefficients in its column by the
share ``NEGLIGIBLE``, so the bound is exact for data that agree with the given ones to 24 digits.
Such an entry is still charged what it would cost far beyond its variable's size.
"""

import math
from dataclasses import dataclass

import numpy as np

from convexadapt.certify.accurate import accurate_product, two_sum
from convexadapt.certify.box import implied_box
from convexadapt.certify.cones import dual_contains
from convexadapt.certify.convexity import is_semidefinite
from convexadapt.certify.sizes import variable_sizes
from convexadapt.certify.tolerances import (
    BOUND_ROUNDING,
    EPSILON,
    NEGLECTED_REACH,
    NEGLIGIBLE,
    UNSEEN,
)
from convexadapt.conic.form import ConicForm
from convexadapt.types import Array


@dataclass(frozen=True, eq=False)
class Multipliers:
    """What a bound is made from. They need not be good: poor ones give a loose bound or none.

    One floating-point vector can seldom make ``r`` zero, so ``z`` stands for the exact sum
    ``z + z_low``, and ``y`` for ``y + y_low``.

    Attributes:
        shift: What must be added to the diagonal of ``P`` to make it semidefinite.
    """

    z: Array
    y: Array
    z_low: Array
    y_low: Array
    shift: Array

    @classmethod
    def of(cls, z: Array, y: Array) -> "Multipliers":
        return cls(z, y, np.zeros(len(z)), np.zeros(len(y)), np.zeros(len(z)))

    def packed(self) -> Array:
        """One vector, as a solution's ``duals`` hold it."""
        return np.concatenate([self.z, self.y, self.z_low, self.y_low, self.shift])

    @classmethod
    def unpacked(cls, form: ConicForm, vector: Array) -> "Multipliers | None":
        m, n = form.A.shape
        ends = np.cumsum([n, m, n, m, n])
        return cls(*np.split(vector, ends[:-1])) if len(vector) == ends[-1] else None


def dual_bound(form: ConicForm, multipliers: Multipliers) -> float:
    """A lower bound on the objective at every feasible point, or minus infinity."""
    z = multipliers.z + multipliers.z_low
    y = multipliers.y + multipliers.y_low
    shift = np.maximum(multipliers.shift, 0)
    if not dual_contains(form.cones, y):
        return -np.inf
    is_convex = is_semidefinite(form.P, shift) if shift.any() else form.is_convex
    if not is_convex:
        return -np.inf

    residual, terms = stationarity(form, multipliers)
    neglected = np.where(np.abs(residual) <= NEGLIGIBLE * terms, residual, 0)
    residual = residual - neglected
    if is_left_by_collinear_columns(form, y, residual, terms):
        residual[:] = 0

    quadratic_terms = z * accurate_product(form.P, z) / 2
    dual_objective = math.fsum([form.constant, *-quadratic_terms, *(-form.b * y)])
    lost = rounding(form, z, y) + _worth(form, neglected, z, y)
    bound = dual_objective + _charge(form, residual, z, shift) - lost
    return bound if np.isfinite(bound) else -np.inf


def stationarity(form: ConicForm, multipliers: Multipliers) -> tuple[Array, Array]:
    """``r = Pz + q + A'y`` in twice the working precision, and the magnitudes of its terms."""
    high = np.concatenate([multipliers.z, multipliers.y])
    low = np.concatenate([multipliers.z_low, multipliers.y_low])
    # The low part is then below the last bit of the high one, and its product may be rounded.
    high, low = two_sum(high, low)
    residual = accurate_product(form.gradient_matrix, high, form.q) + form.gradient_matrix @ low
    z, y = np.split(np.abs(high), [len(form.q)])
    return residual, form.absolute_P @ z + np.abs(form.q) + y @ form.absolute_A


def rounding(form: ConicForm, z: Array, y: Array) -> float:
    """What the last digits of the data, and of our own sums, are worth in the Lagrangian."""
    z, y = np.abs(z), np.abs(y)
    objective = abs(form.constant) + np.abs(form.q) @ z + z @ (form.absolute_P @ z) / 2
    constraints = y @ (np.maximum(np.abs(form.b), form.b_terms) + form.absolute_A @ z)
    return BOUND_ROUNDING * float(objective + constraints)


def _worth(form: ConicForm, neglected: Array, z: Array, y: Array) -> float:
    """``NEGLECTED_REACH sum_j |r_j| h_j``, for residuals that count as zero and the sizes ``h``.

    An optimum of 1e-35 beside terms of size one can lie wholly in the digits that are neglected.
    The multiplier of a limit ``a x_j <= b`` can take up ``r_j`` if ``|a y| >= |r_j|``. That costs
    ``|r_j b / a|``, so ``h_j`` is then at most ``|b / a|``.
    """
    if not neglected.any():
        return 0.0
    A, sizes = form.absolute_A, variable_sizes(form, z)
    rows = np.flatnonzero(np.diff(A.indptr)[: form.cones.linear] == 1)
    columns, factors = A.indices[A.indptr[rows]], A.data[A.indptr[rows]]
    takes_up = factors * np.abs(y[rows]) >= np.abs(neglected[columns])
    np.minimum.at(sizes, columns[takes_up], np.abs(form.b[rows] / factors)[takes_up])
    return NEGLECTED_REACH * float(np.abs(neglected) @ sizes)


@np.errstate(all="ignore")
def is_left_by_collinear_columns(form: ConicForm, y: Array, residual: Array, terms: Array) -> bool:
    """Whether ``residual`` is there only because some columns are dependent but for rounding.

    A column that was computed as the sum of two others is not exactly that. There is then a
    direction ``d``, here ``(1, 1, -1)``, with ``Pd = 0`` and ``Ad = 0`` but for rounding. A change
    in the multipliers moves ``r`` by ``P dz + A'dy``, which is orthogonal to ``d``. So no repair
    can remove ``d'r``, and we take such columns to be dependent.

    ``d`` can be read off the residual. With ``T = diag(terms)``, a repair leaves the least
    ``|T^-1 r|`` that has the given ``d'r = (Td)'(T^-1 r)``. By Cauchy and Schwarz, ``T^-1 r`` is
    then parallel to ``Td``, and so ``d = T^-2 r``. That is only a guess, and three tests decide:

    1. The residual is below the last bit of its terms.
    2. Neither ``P`` nor any row with a multiplier sees ``d``. A residual that a cone keeps from
       vanishing, as when the optimum is not attained, fails here.
    3. ``r'x`` falls along ``-d``, and no limit on a variable ends that descent.
    """
    if not (residual.any() and (np.abs(residual) <= EPSILON * terms).all()):
        return False
    # The far smaller entries are the noise of columns that take no part in the dependence.
    shares = np.where(residual != 0, residual / terms, 0)
    is_main = np.abs(shares) > UNSEEN / 10 * np.abs(shares).max()
    direction = np.where(is_main, shares / terms, 0)
    moves = np.concatenate([form.P @ direction, (form.A @ direction)[y != 0]])
    size = np.abs(direction)
    sizes = np.concatenate([form.absolute_P @ size, (form.absolute_A @ size)[y != 0]])
    if not (np.isfinite(sizes).all() and (np.abs(moves) <= UNSEEN * sizes).all()):
        return False
    # If a limit ends the descent along that direction, the residual can be charged, and must be.
    box = implied_box(form)
    limits = np.where(residual > 0, box.lower, box.upper)
    return bool(np.isinf(limits[is_main]).all())


@np.errstate(all="ignore")
def _charge(form: ConicForm, residual: Array, z: Array, shift: Array) -> float:
    """The least of ``sum_j r_j x_j - shift_j (x_j - z_j)^2 / 2`` over the implied box.

    Each term is concave, and so is least at one of the two limits.
    """
    if not (residual.any() or shift.any()):
        return 0.0
    limits = np.array(implied_box(form))
    linear = np.where(residual != 0, residual * limits, 0)
    quadratic = np.where(shift != 0, shift * (limits - z) ** 2 / 2, 0)
    # Each is moved by its own rounding, in the direction that lowers the bound.
    linear *= 1 - BOUND_ROUNDING * np.sign(linear)
    quadratic *= 1 + BOUND_ROUNDING
    least = (linear - quadratic).min(axis=0)  # infinity less infinity is NaN, which is no bound
    return math.fsum(least) if np.isfinite(least).all() else -np.inf
