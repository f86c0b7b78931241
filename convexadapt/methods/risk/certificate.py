"""The check of a regularised risk, by Fenchel's bound."""

from abc import abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from convexadapt.certify.accurate import accurate_product
from convexadapt.certify.certifier import Certifier
from convexadapt.data.validation import dense, read_dual
from convexadapt.numerics.centring import Centring, large_columns
from convexadapt.numerics.risk.objective import Risk
from convexadapt.types import Array, Duals, Point

SCORES = "scores follow the model"
INTERCEPTS = "intercepts sum to zero"
#: Terms that are this many times the largest score have cancelled, and taken its digits.
CANCELLED = 1e3


@dataclass(frozen=True, eq=False)
class RiskCertifier(Certifier):
    """A subclass lays its entries out as the ``theta`` of ``risk``.

    Attributes:
        centring: What was subtracted from the features that ``coef`` weighs.
        models: The models that the program ranges over, in words.
    """

    risk: Risk
    centring: Centring
    models: str

    @abstractmethod
    def _stack(self, entries: Point) -> Array:
        """The entries side by side, as in ``theta``."""

    @abstractmethod
    def _split(self, theta: Array) -> dict[str, Array]:
        """The inverse of ``_stack``. Intercepts that are not fitted are zero."""

    def _stack_linear(self, term: Point) -> Array:
        """A linear function's coefficients on ``theta``: the adjoint of ``_split``."""
        return self._stack(term)

    def theta(self, point: Point) -> Array:
        """The parameters of ``risk``, whose intercept is that of the centred features."""
        theta = self._stack(point)
        if self.risk.design.has_intercept:
            theta[:, -1] = self.centring.centred_intercept(point["coef"], point["intercept"])
        return theta

    def point(self, theta: Array) -> dict[str, Array]:
        """The inverse of ``theta``."""
        point = self._split(theta)
        intercept = self.centring.original_intercept(point["coef"], point["intercept"])
        return point | {"intercept": intercept}

    @property
    def ties_intercepts(self) -> bool:
        """A shift common to all classes changes no loss, so it is fixed at zero."""
        return self.risk.design.has_intercept and self.risk.loss.outputs > 1

    @property
    def scope(self) -> str:
        tied = ", with the entries of intercept summing to zero"
        return self.models + (tied if self.ties_intercepts else "")

    def violation(self, point: Point) -> float:
        return 0.0

    def repair(self, point: Point) -> Point:
        repaired = self._split(self._stack(point))
        if self.ties_intercepts:
            repaired["intercept"] = repaired["intercept"] - repaired["intercept"].mean()
        return repaired | {"scores": self.risk.design.scores(self.theta(repaired)).T}

    def objective(self, point: Point) -> float:
        theta = self.theta(point)
        return self.risk.value(theta, self._accurate_scores(theta))

    def bound(self, point: Point, duals: Duals) -> float:
        return max(self.lagrangian_bound(point, duals, {}), 0.0)

    def lagrangian_bound(self, point: Point, duals: Duals, linear_term: Point) -> float:
        risk, theta = self.risk, self.theta(point)
        scores = risk.design.scores(theta)
        candidates = [risk.loss.multipliers(scores)]
        on_scores = linear_term.get("scores", np.zeros(scores.T.shape)).T
        if SCORES in duals:
            candidates.append(read_dual(duals, SCORES, scores.T.shape).T + on_scores)
        on_theta = self._on_theta(linear_term, on_scores) if linear_term else 0 * theta
        large = large_columns(risk.design.features, risk.design.penalties)
        slope_of = None
        if len(large):
            slope_of = partial(self._accurate_slope, on_theta, large)
            stationary = on_theta + risk.design.penalties * theta
            with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
                candidates.append(risk.refined(candidates[-1], large, stationary))
        return float(np.fmax.reduce([risk.bound(each, on_theta, slope_of) for each in candidates]))

    def _accurate_scores(self, theta: Array) -> Array:
        """``theta @ features.T``, with no rounding among the terms that cancel.

        A task's own copy of a timestamp is not centred, so its term cancels against the intercept.
        """
        design = self.risk.design
        features, scores = design.features, design.scores(theta)
        sizes = np.maximum(dense(features.max(axis=0)), -dense(features.min(axis=0)))
        terms = np.ravel(sizes) * np.abs(theta).max(axis=0)
        cancels = terms > CANCELLED * np.abs(scores).max()
        if not cancels.any():
            return scores
        rest = design.scores(np.where(cancels, 0, theta))
        columns = sparse.csr_array(features[:, np.flatnonzero(cancels)])
        pairs = zip(theta[:, cancels], rest, strict=True)
        return np.array([accurate_product(columns, row, others) for row, others in pairs])

    def _accurate_slope(self, on_theta: Array, large: Array, multipliers: Array) -> Array:
        """``on_theta - multipliers @ features``, with no rounding in the ``large`` columns.

        Rounding leaves the free intercept a slope ``e``, and beside a column near 1.7e9 the best
        intercept is as large. Adding ``e / n`` to each multiplier removes that slope at no cost to
        speak of, and takes ``e`` times its mean from the slope of each column.
        """
        design = self.risk.design
        slope = on_theta - design.adjoint(multipliers)
        columns = np.append(large, slope.shape[1] - 1) if design.has_intercept else large
        features = sparse.csr_array(design.features[:, columns].T)
        for output, row in enumerate(multipliers):
            slope[output, columns] = accurate_product(features, -row, on_theta[output, columns])
        if design.has_intercept:
            slope[:, columns] -= slope[:, -1:] * features.mean(axis=1)
        return slope

    def scale(self, objective: float) -> float:
        return self.risk.scale(objective)

    def _on_theta(self, linear_term: Point, on_scores: Array) -> Array:
        """A linear function of the entries as one of ``theta``, equal to it where feasible."""
        term = {name: linear_term.get(name, np.zeros(s)) for name, s in self.shapes.items()}
        if self.ties_intercepts:
            common = np.mean(term["intercept"] + on_scores.sum(axis=1))
            term["intercept"] = term["intercept"] - common
        if self.risk.design.has_intercept:
            term["coef"] = self.centring.linear_term(term["coef"], term["intercept"])
        return self._stack_linear(term) + self.risk.design.adjoint(on_scores)
