"""Convex losses of one number, the margin, applied elementwise."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from convexadapt.types import Array

#: Multipliers are balanced if their sum is right to this share of their size.
BALANCED = 1e-15
#: A correction leaves the rounding of what it removed. That can dwarf what remains, as for an
#: example of weight 1e12, so the correction is repeated.
BALANCINGS = 3


class Loss(ABC):
    """A loss with Fenchel's inequality: ``value(m) >= dual(alpha) - alpha * m``.

    It holds for every multiplier ``alpha`` within ``limits``, with equality at ``multiplier(m)``.
    """

    limits = (0.0, 1.0)
    #: Whether the loss is the larger of those two lines whose ``alpha`` is at a limit.
    is_piecewise_linear = False

    @abstractmethod
    def value(self, m: Array) -> Array: ...

    @abstractmethod
    def multiplier(self, m: Array) -> Array:
        """Minus the derivative, or minus a subgradient."""

    def second_derivative(self, m: Array) -> Array:
        return np.zeros_like(m)

    @abstractmethod
    def dual(self, alpha: Array) -> Array:
        """Minus the convex conjugate at ``-alpha``."""

    @property
    def is_decreasing(self) -> bool:
        return self.limits[0] >= 0

    @property
    def at_zero(self) -> float:
        return float(self.value(np.zeros(1))[0])


class Hinge(Loss):
    is_piecewise_linear = True

    def value(self, m: Array) -> Array:
        return np.maximum(1 - m, 0)

    def multiplier(self, m: Array) -> Array:
        return (m < 1).astype(float)

    def dual(self, alpha: Array) -> Array:
        return alpha


class Logistic(Loss):
    def value(self, m: Array) -> Array:
        return np.log1p(np.exp(-np.abs(m))) - np.minimum(m, 0)  # quicker than np.logaddexp

    def multiplier(self, m: Array) -> Array:
        return expit(-m)

    def second_derivative(self, m: Array) -> Array:
        odds = np.exp(-np.abs(m))
        return odds / (1 + odds) ** 2

    def dual(self, alpha: Array) -> Array:
        inside = np.clip(alpha, 1e-300, 1 - 1e-16)
        return -alpha * np.log(inside) - (1 - alpha) * np.log1p(-inside)


class Squared(Loss):
    limits = (-np.inf, np.inf)

    def value(self, m: Array) -> Array:
        return (1 - m) ** 2

    def multiplier(self, m: Array) -> Array:
        return 2 * (1 - m)

    def second_derivative(self, m: Array) -> Array:
        return np.full_like(m, 2.0)

    def dual(self, alpha: Array) -> Array:
        return alpha - alpha**2 / 4


@dataclass(frozen=True)
class Trigonometric(Loss):
    """``max(0, -m)``, with its corner rounded off by a cosine between ``-s`` and ``s``."""

    s: float

    def value(self, m: Array) -> Array:
        return self._rounded(self._angle(m)) + np.maximum(-m - self.s, 0)

    def multiplier(self, m: Array) -> Array:
        return np.sin(self._angle(m) / 2) ** 2

    def second_derivative(self, m: Array) -> Array:
        return np.where(np.abs(m) < self.s, np.pi / (4 * self.s) * np.sin(self._angle(m)), 0)

    def dual(self, alpha: Array) -> Array:
        u = 2 * np.arcsin(np.sqrt(alpha))
        return self._rounded(u) + alpha * self.s * (1 - 2 * u / np.pi)

    def _angle(self, m: Array) -> Array:
        """From zero at ``s`` to pi at ``-s``."""
        return np.pi / 2 * np.clip(1 - m / self.s, 0, 2)

    def _rounded(self, u: Array) -> Array:
        square = u * u
        series = u * square / 6 * (1 - square / 20)  # where the difference would cancel
        return self.s / np.pi * np.where(u < 5e-3, series, u - np.sin(u))


def balanced(loss: Loss, alpha: Array, weights: Array, total: float = 0.0) -> Array:
    """Multipliers near ``alpha``, within the loss's limits, with ``weights @ alpha == total``.

    That equation is stationarity in a free intercept, without which a dual bound is infinite.
    Some multipliers must be able to meet it.
    """
    low, high = loss.limits
    alpha, sizes = np.clip(alpha, low, high), np.abs(weights)
    # Multipliers strictly inside their limits move first, since that lowers the bound least.
    for interior_only in (True, False) * BALANCINGS:
        excess = weights @ alpha - total
        if abs(excess) <= BALANCED * (sizes @ np.abs(alpha)):
            break
        if np.isinf(high - low):
            alpha = alpha - excess / sizes.sum() * np.sign(weights)
            continue
        if interior_only:
            move = (alpha - low) * (alpha - high) * np.sign(weights * excess) / (high - low)
        else:
            move = np.where(weights * excess > 0, low, high) - alpha
        alpha = alpha + abs(excess) / max(abs(weights @ move), abs(excess)) * move
    return np.clip(alpha, low, high)
