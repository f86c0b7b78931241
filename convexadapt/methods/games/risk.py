"""The learner's cost when the moves are known, and its dual."""

from dataclasses import dataclass

import numpy as np

from convexadapt.methods.games.rows import MovedRows
from convexadapt.numerics.centring import large_columns
from convexadapt.numerics.losses.margins import Loss, balanced
from convexadapt.numerics.losses.weighted import BinaryLoss, per_cost, rounded_down
from convexadapt.numerics.risk.design import Design, with_ones
from convexadapt.numerics.risk.objective import Risk
from convexadapt.types import Array


def gap_scale(reference: float, cost: float) -> float:
    """``reference``, but at most ten times ``cost``, which on separable rows can be far smaller."""
    return min(reference, 10 * cost) if cost > 0 else reference


def refined(
    loss: BinaryLoss, rows: MovedRows, rho: float, alpha: Array, linear_term: Array | float = 0.0
) -> Array:
    """``alpha``, made accurate enough for a bound where some columns are in large units.

    In those columns, the gradient of the losses is brought to ``-linear_term``.
    """
    if not len(large := large_columns(rows.X, rho)):
        return alpha
    features = MovedRows(rows.X[:, large], rows.tau, rows.direction[large]).features()
    design = Design(with_ones(features), np.append(np.full(len(large), rho), 0))
    wanted = np.append(np.broadcast_to(linear_term, rows.direction.shape)[large], 0)[None]
    multipliers = (loss.costs * loss.y * alpha)[None]
    found = Risk(design, loss).refined(multipliers, np.arange(len(large)), wanted)
    return loss.y * per_cost(found[0], loss.costs)


@dataclass(frozen=True, eq=False)
class LearnerRisk:
    """``shares @ loss(y * (rows @ theta) - quadratic * ||w||^2) + rho / 2 * ||w||^2``.

    It is convex if ``quadratic`` is zero, or is nowhere negative and the loss is decreasing.
    """

    rows: MovedRows
    y: Array
    shares: Array
    loss: Loss
    rho: float
    quadratic: Array

    def margins(self, theta: Array) -> Array:
        return self.y * self.rows.times(theta) - self.quadratic * (theta[:-1] @ theta[:-1])

    def cost(self, theta: Array) -> float:
        penalty = self.rho / 2 * (theta[:-1] @ theta[:-1])
        return float(self.shares @ self.loss.value(self.margins(theta)) + penalty)

    def effective_rho(self, alpha: Array) -> float:
        """The regulariser of the Lagrangian, to which the margins' quadratic terms add."""
        return float(self.rho + 2 * (self.shares * alpha) @ self.quadratic)

    def bound(
        self, alpha: Array, linear_term: Array | float = 0.0, radius: float = np.inf
    ) -> float:
        """A lower bound on ``cost + linear_term @ w`` over ``||w|| <= radius``, for any alpha."""
        signed = self.shares * self.y
        alpha = balanced(self.loss, alpha, signed)
        slope = np.linalg.norm(self.rows.transpose_times(signed * alpha)[:-1] - linear_term)
        # This is ``effective_rho``, whose terms can be 1e13 and cancel. Less curvature only lowers
        # the bound, so it is rounded down.
        rho = self.rho + 2 * rounded_down(self.shares * alpha, self.quadratic)
        if rho <= 0 and radius == np.inf:
            return -np.inf
        length = min(slope / rho, radius) if rho > 0 else radius
        value = rounded_down(self.shares, self.loss.dual(alpha))
        return float(value - length * (slope - rho / 2 * length))

    def refined_bound(
        self, alpha: Array, linear_term: Array | float = 0.0, radius: float = np.inf
    ) -> float:
        """``bound``, for multipliers that may have only the accuracy of a conic solver."""
        loss = BinaryLoss(self.y, self.shares, self.loss)
        other = refined(loss, self.rows, self.rho, alpha, linear_term)
        alphas = [alpha] if other is alpha else [alpha, other]
        return max(self.bound(each, linear_term, radius) for each in alphas)
