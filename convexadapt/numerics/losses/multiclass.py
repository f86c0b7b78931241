"""The logistic and the hinge loss with a score for each class."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from convexadapt.numerics.losses.margins import BALANCED, BALANCINGS
from convexadapt.numerics.losses.weighted import (
    ScoreHessians,
    WeightedLoss,
    per_cost,
    sum_of_others,
)
from convexadapt.types import Array


@dataclass(frozen=True, eq=False)
class MulticlassLoss(WeightedLoss):
    """A maximum over distributions ``P`` on the classes: ``dual(P) + (P - truth) . scores``.

    ``y`` numbers the classes from zero. The true class's probability may round to one, so each
    method works from those of the other classes.
    """

    classes: int

    @property
    def outputs(self) -> int:
        return self.classes

    @cached_property
    def truth(self) -> Array:
        """One at each example's class, and zero elsewhere."""
        return (self.y == np.arange(self.classes)[:, None]).astype(float)

    @cached_property
    def others(self) -> Array:
        return 1 - self.truth

    @abstractmethod
    def dual(self, P: Array) -> Array:
        """Minus each example's convex conjugate at ``P - truth``."""

    def relative_scores(self, scores: Array) -> Array:
        """Each class's score less the true class's."""
        return scores - (scores * self.truth).sum(axis=0)

    def multipliers_of(self, P: Array) -> Array:
        """``costs * (truth - P)``."""
        wrong = P * self._other_costs
        return self.truth * wrong.sum(axis=0) - wrong

    def hessians_of(self, D: Array) -> ScoreHessians:
        """``costs * (diag(D) - D D' / sum(D))``."""
        size = self.costs / D.sum(axis=0)
        return ScoreHessians(size * D * sum_of_others(D), np.sqrt(size) * D)

    def dual_scaling(self, multipliers: Array) -> ScoreHessians:
        return self.hessians_of(self._distributions(multipliers))

    def minorant(self, multipliers: Array, sums: Array | None) -> tuple[Array, float]:
        """Multipliers sum to zero over the classes, so ``sums`` count only up to a constant."""
        P = self._distributions(multipliers)
        if sums is not None:
            sums = sums - sums.mean()
            if (sums > self.truth @ self.costs).any():
                return multipliers, -np.inf
            P = self._with_sums(P, sums)
        return self.multipliers_of(P), float(self.costs @ self.dual(P))

    @cached_property
    def _other_costs(self) -> Array:
        return self.others * self.costs

    def _sums_of(self, P: Array) -> Array:
        """The row sums of ``multipliers_of(P)``."""
        flows = (P * self._other_costs) @ self.truth.T
        return flows.sum(axis=0) - flows.sum(axis=1)

    def _distributions(self, multipliers: Array) -> Array:
        """The inverse of ``multipliers_of``, after moving the multipliers into its range."""
        shifts = per_cost(multipliers - multipliers.mean(axis=0), self.costs)
        P = np.clip(self.truth - shifts, 1e-300, 1)
        return P / P.sum(axis=0)

    def _with_sums(self, P: Array, sums: Array) -> Array:
        """Distributions near the columns of ``P``, whose multipliers have these row sums."""
        # A Newton step on the intercepts changes only uncertain examples, and so the bound least.
        coupling = (P * self.costs) @ P.T
        np.fill_diagonal(coupling, 0)
        laplacian = np.diag(coupling.sum(axis=1)) - coupling
        step = np.linalg.lstsq(laplacian, self._sums_of(P) - sums, rcond=1e-12)[0]
        if np.abs(step).max() < 1e100:
            growth = step[:, None] - step @ P
            P = np.maximum(P * (1 + growth / max(1.0, -growth.min())), 0)
            P /= P.sum(axis=0)
        # What is left passes from the classes with too much probability to those with too little.
        for _ in range(BALANCINGS):
            excess = sums - self._sums_of(P)
            surplus, deficit = np.maximum(excess, 0), np.maximum(-excess, 0)
            if deficit.sum() <= BALANCED * np.vdot(P, self._other_costs):
                break
            given = surplus / np.maximum(P @ self.costs, surplus + 1e-300)
            P = P * (1 - given[:, None]) + np.outer(deficit / deficit.sum(), given @ P)
        return P


class Softmax(MulticlassLoss):
    def each(self, scores: Array) -> Array:
        relative = self.relative_scores(scores)
        top = relative.max(axis=0)
        return top + np.log1p((np.exp(relative - top) * self.others).sum(axis=0) + np.expm1(-top))

    def multipliers(self, scores: Array) -> Array:
        return self.multipliers_of(softmax(scores, axis=0))

    def hessians(self, scores: Array) -> ScoreHessians:
        return self.hessians_of(softmax(scores, axis=0))

    def dual(self, P: Array) -> Array:
        wrong = P * self.others
        error = np.minimum(wrong.sum(axis=0), 1 - 1e-16)
        of_others = (wrong * np.log(np.maximum(P, 1e-300))).sum(axis=0)
        return -of_others - (1 - error) * np.log1p(-error)


class CrammerSinger(MulticlassLoss):
    def each(self, scores: Array) -> Array:
        return self._shortfalls(scores).max(axis=0)

    def multipliers(self, scores: Array) -> Array:
        return self.multipliers_of(np.eye(self.classes)[:, self._shortfalls(scores).argmax(axis=0)])

    def dual(self, P: Array) -> Array:
        return (P * self.others).sum(axis=0)

    def _shortfalls(self, scores: Array) -> Array:
        """How far the margin over each class falls short of one. The true class has zero."""
        return self.relative_scores(scores) + self.others
