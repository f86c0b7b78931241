"""Weighted sums of losses over examples. Scores have a row per output and a column per example."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from convexadapt.numerics.losses.margins import BALANCINGS, Loss, balanced
from convexadapt.types import Array


@dataclass(frozen=True, eq=False)
class ScoreHessians:
    """A matrix per example, with this ``diagonal`` and ``-factor[k] * factor[l]`` off it."""

    diagonal: Array
    factor: Array

    def entry(self, row: int, column: int) -> Array:
        return self.diagonal[row] if row == column else -self.factor[row] * self.factor[column]

    def times(self, scores: Array) -> Array:
        return self.diagonal * scores - self.factor * sum_of_others(self.factor * scores)

    def __getitem__(self, index: tuple[slice | Array, ...] | slice) -> "ScoreHessians":
        return ScoreHessians(self.diagonal[index], self.factor[index])


def sum_of_others(values: Array) -> Array:
    """Each row replaced by the sum of the rest, without the cancellation of a subtraction."""
    return (1 - np.eye(len(values))) @ values


@dataclass(frozen=True, eq=False)
class WeightedLoss(ABC):
    """``sum_i costs_i * loss(scores_i, y_i)``."""

    y: Array
    costs: Array

    @property
    def outputs(self) -> int:
        return 1

    @abstractmethod
    def each(self, scores: Array) -> Array:
        """The loss of each example, before its cost."""

    def total(self, scores: Array) -> float:
        return float(self.costs @ self.each(scores))

    @abstractmethod
    def multipliers(self, scores: Array) -> Array:
        """Minus a subgradient of ``total``."""

    def hessians(self, scores: Array) -> ScoreHessians:
        raise NotImplementedError(f"{type(self).__name__} is not smooth.")

    @abstractmethod
    def dual_scaling(self, multipliers: Array) -> ScoreHessians:
        """How far admissible multipliers are free to move: not at all at their limits."""

    @abstractmethod
    def minorant(self, multipliers: Array, sums: Array | None) -> tuple[Array, float]:
        """``A`` near ``multipliers``, and ``v``, with ``total(scores) >= v - sum(A * scores)``.

        The rows of ``A`` have these ``sums``, if given. Where they cannot, ``v`` is minus infinity.
        """

    @property
    def baseline(self) -> float:
        """A positive loss, of the size of what a constant prediction incurs."""
        return float(self.costs.sum())

    @property
    def resolution(self) -> float:
        """A total so small that rounding leaves it only about six digits."""
        return float(np.finfo(float).tiny)


def rounded_down(u: Array, v: Array) -> float:
    """``u'v - 2 eps |u|'|v|``. The allowance keeps terms that cancel from lifting a bound."""
    return float(u @ v - 2 * np.finfo(float).eps * (np.abs(u) @ np.abs(v)))


def per_cost(multipliers: Array, costs: Array) -> Array:
    """The multipliers of the unweighted losses. An example of no cost has zero."""
    return np.divide(multipliers, costs, out=np.zeros(multipliers.shape), where=costs > 0)


class SquaredError(WeightedLoss):
    """``(y - score)^2 / 2``."""

    def each(self, scores: Array) -> Array:
        return (self.y - scores[0]) ** 2 / 2

    def multipliers(self, scores: Array) -> Array:
        return self.costs * (self.y - scores)

    def hessians(self, scores: Array) -> ScoreHessians:
        return ScoreHessians(self.costs[None], np.zeros_like(scores))

    def dual_scaling(self, multipliers: Array) -> ScoreHessians:
        return self.hessians(multipliers)

    def minorant(self, multipliers: Array, sums: Array | None) -> tuple[Array, float]:
        c, residuals = self.costs, per_cost(multipliers[0], self.costs)
        if sums is None:
            return (c * residuals)[None], rounded_down(c * residuals, self.y - residuals / 2)
        for _ in range(BALANCINGS):
            residuals += (sums[0] - c @ residuals) / c.sum()
        mean = c @ self.y / c.sum()  # taken out, or its size would multiply the sum's rounding
        value = rounded_down(c * residuals, self.y - mean - residuals / 2) + mean * sums[0]
        return (c * residuals)[None], float(value)

    @property
    def baseline(self) -> float:
        spread = self.costs @ (self.y - np.average(self.y, weights=self.costs)) ** 2
        return float(max(spread, 1e-12 * self.costs @ self.y**2) / 2 or self.costs.sum())

    @cached_property
    def resolution(self) -> float:
        return 1e-24 * float(self.costs @ self.y**2 or self.costs.sum())


@dataclass(frozen=True, eq=False)
class BinaryLoss(WeightedLoss):
    """A loss of the margin ``y * score``, where ``y`` is -1 or +1."""

    of_margin: Loss

    def each(self, scores: Array) -> Array:
        return self.of_margin.value(self.y * scores[0])

    def multipliers(self, scores: Array) -> Array:
        return self._signed_costs * self.of_margin.multiplier(self.y * scores)

    def hessians(self, scores: Array) -> ScoreHessians:
        diagonal = self.costs * self.of_margin.second_derivative(self.y * scores)
        return ScoreHessians(diagonal, np.zeros_like(scores))

    def dual_scaling(self, multipliers: Array) -> ScoreHessians:
        alpha, (low, high) = self.y * per_cost(multipliers, self.costs), self.of_margin.limits
        room = np.clip(np.minimum(alpha - low, high - alpha), 0, 1)
        return ScoreHessians(self.costs * room, np.zeros_like(room))

    def minorant(self, multipliers: Array, sums: Array | None) -> tuple[Array, float]:
        loss, signed = self.of_margin, self._signed_costs
        alpha = np.clip(self.y * per_cost(multipliers[0], self.costs), *loss.limits)
        if sums is not None:
            if sums[0] and not self._can_sum_to(sums[0]):
                return multipliers, -np.inf
            alpha = balanced(loss, alpha, signed, sums[0])
        return (signed * alpha)[None], float(self.costs @ loss.dual(alpha))

    def _can_sum_to(self, total: float) -> bool:
        ends = np.outer(self.of_margin.limits, self._signed_costs[self.costs > 0])
        return bool(ends.min(axis=0).sum() <= total <= ends.max(axis=0).sum())

    @cached_property
    def _signed_costs(self) -> Array:
        return self.costs * self.y
