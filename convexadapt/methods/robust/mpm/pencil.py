"""Diagonalise both covariances at once, and search one number.

For ``ratio > 0``, the solution of ``(S+ + ratio S-) a = delta`` gives multipliers ``u = R+ a`` and
``v = ratio R- a``. As the ratio grows ``|u|`` falls and ``|v|`` rises, and ``a`` is optimal where
they meet. In a basis where both covariances are diagonal, a trial costs one pass over a vector.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize

from convexadapt.methods.robust.mpm.contrast import Contrast
from convexadapt.methods.robust.mpm.moments import SAFE_TO_SQUARE
from convexadapt.types import Array

#: A combination of features with less deviation than this, relative to the largest, is constant.
SMALLEST_DEVIATION = 1e-9
#: A class with less spread than this, relative to the distance between the means, has none.
SMALLEST_SPREAD = 1e-7
_LOG_RATIO_LIMIT = 23.0


@dataclass(frozen=True, eq=False)
class Pencil:
    """Directions ``basis`` in which ``S+`` is ``diag(p)`` and ``S-`` is ``diag(n)``, ``p + n = 1``.

    ``separator`` is a direction along which the means differ and neither class varies, if there is
    one. The optimum is then zero, and the basis leaves that direction out.
    """

    contrast: Contrast
    basis: Array
    p: Array
    n: Array
    separator: Array | None

    @classmethod
    def of(cls, contrast: Contrast, linear_term: Array | None = None) -> "Pencil":
        spreads, basis = (contrast.positive, contrast.negative), _varying(contrast, linear_term)
        # The basis whitens S+ + S- + delta delta', so S+ + S- can be small in one direction only.
        basis = basis @ np.linalg.eigh(sum(spread.gram(basis) for spread in spreads))[1]
        within = np.hypot(*(np.linalg.norm(spread.times(basis), axis=0) for spread in spreads))
        kept = within > SMALLEST_SPREAD
        separator = None if kept.all() else basis[:, within.argmin()]
        basis = basis[:, kept] / within[kept]
        basis = basis @ np.linalg.eigh(contrast.positive.gram(basis))[1]
        p, n = (np.sum(spread.times(basis) ** 2, axis=0) for spread in spreads)
        return cls(contrast, basis, p * (p > 1e-16), n * (n > 1e-16), separator)

    def direction(self) -> Array:
        """The optimal ``a``."""
        a, delta = self.separator, self.contrast.delta
        if a is None:
            a = self.basis @ self._balance(delta @ self.basis)[0]
        return a / (a @ delta)

    def multipliers(self, target: Array) -> tuple[Array, Array]:
        """The ``u`` and ``v`` with ``R+'u + R-'v = target`` whose larger norm is least."""
        z, ratio = self._balance(target @ self.basis)
        return (
            self.contrast.positive.times(self.basis @ (z * (self.p > 0))),
            self.contrast.negative.times(self.basis @ (z * (self.n > 0))) * ratio,
        )

    def largest_bound(self, linear_term: Array, radius: float) -> float | None:
        """The largest ``t`` for which ``t delta - linear_term`` has multipliers in ``radius``."""
        g, c = self.contrast.delta @ self.basis, linear_term @ self.basis

        def excess(t: float) -> float:
            z, ratio = self._balance(t * g - c)
            return np.sqrt(max(self.p @ z**2, ratio**2 * self.n @ z**2)) - radius

        # The larger norm is at least |t g - c| / sqrt(2), and is convex in t.
        ends = g @ c / (g @ g) + np.array([-2, 2]) / np.linalg.norm(g)
        precision = 1e-14 * (ends[1] - ends[0])
        least = optimize.minimize_scalar(excess, bounds=ends, options={"xatol": precision})
        return optimize.brentq(excess, least.x, ends[1], xtol=precision) if least.fun < 0 else None

    def _balance(self, g: Array) -> tuple[Array, float]:
        def imbalance(log_ratio: float) -> float:
            ratio = np.exp(log_ratio)
            return (self.p - ratio**2 * self.n) @ (g / (self.p + ratio * self.n)) ** 2

        # With a singular covariance the norms need not meet: that class then has no spread.
        low, high = -_LOG_RATIO_LIMIT, _LOG_RATIO_LIMIT
        if imbalance(low) <= 0 or imbalance(high) >= 0:
            ratio = np.exp(low if imbalance(low) <= 0 else high)
        else:
            ratio = np.exp(optimize.brentq(imbalance, low, high, xtol=1e-14))
        return g / (self.p + ratio * self.n), ratio


def _varying(contrast: Contrast, linear_term: Array | None) -> Array:
    """A basis of the directions that matter, orthonormal for ``S+ + S- + delta delta'``."""
    rows = np.vstack([contrast.positive.root, contrast.negative.root, contrast.delta])
    ridge = 2 * contrast.positive.rho
    if not ridge or len(rows) + 1 >= rows.shape[1]:
        # A feature with a large offset has fewer digits. These sizes put the cut at its noise, as
        # in ``conic_data``, so the formulation leaves out no direction that is kept here.
        sizes = np.maximum(contrast.sizes, contrast.noise / SMALLEST_DEVIATION)
        return _whitening(rows, ridge, 1 / np.where(sizes > 0, sizes, np.inf))
    # The answer lies in the span of the rows and of any linear term.
    frame = linalg.qr(
        (rows if linear_term is None else np.vstack([rows, linear_term])).T, mode="economic"
    )[0]
    rows = rows @ frame
    return frame @ _whitening(rows, ridge, 1 / np.sqrt(np.sum(rows**2, axis=0) + ridge))


def _whitening(rows: Array, ridge: float, units: Array) -> Array:
    """Of ``rows.T @ rows + ridge I``, whose rank is judged with each column times its unit.

    A column then has the length one, or less if it is noisy. So the cut is relative to one or more.
    """
    scaled = rows * units
    if ridge or len(rows) >= len(units):
        values, vectors = np.linalg.eigh(scaled.T @ scaled + np.diag(ridge * units**2))
        if values[0] > SAFE_TO_SQUARE * max(values[-1], 1):
            return units[:, None] * vectors / np.sqrt(values)
    if ridge:
        scaled = np.vstack([scaled, np.diag(np.sqrt(ridge) * units)])
    _, values, vectors = np.linalg.svd(scaled, full_matrices=False)
    kept = values > SMALLEST_DEVIATION * max(values[0], 1)
    return units[:, None] * vectors[kept].T / values[kept]
