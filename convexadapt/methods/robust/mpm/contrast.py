"""Two classes as the program sees them: a difference of means, and two spreads."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from convexadapt.errors import InputError
from convexadapt.methods.robust.mpm.moments import Moments, mean_difference
from convexadapt.types import Array

#: What rounding can leave in a feature: as a share of its values, and after the factorisations, of
#: its deviation.
_ROUNDING, _FACTOR_ROUNDING = 1e-14, 1e-13
#: A ridge whose root is this many times the noise hides it.
_SAFE_RIDGE = 1e4
#: Solving for a combination of features can magnify their noise this much.
_MAGNIFICATION = 1e3


@dataclass(frozen=True, eq=False)
class Spread:
    """A class about its mean: ``R = [root; sqrt(rho) I]`` has ``|R a|^2 = a'(S + rho I)a``."""

    mean: Array
    root: Array
    rho: float

    def __call__(self, a: Array) -> float:
        return float(np.linalg.norm(self.times(a)))

    def times(self, a: Array) -> Array:
        return np.concatenate([self.root @ a, np.sqrt(self.rho) * a]) if self.rho else self.root @ a

    def transpose_times(self, u: Array) -> Array:
        product = self.root.T @ u[: len(self.root)]
        return product + np.sqrt(self.rho) * u[len(self.root) :] if self.rho else product

    def worst_root(self, a: Array) -> Array:
        """A root of ``S + rho a a' / |a|^2``, the worst for ``a`` in the Frobenius ball."""
        if not self.rho:
            return self.root
        return np.vstack([self.root, np.sqrt(self.rho) * (a / (np.linalg.norm(a) or 1.0))])

    def gram(self, basis: Array) -> Array:
        image = self.times(basis)
        return image.T @ image


@dataclass(frozen=True, eq=False)
class Contrast:
    """``delta`` is the positive mean less the negative, and ``sizes`` is each feature's scale."""

    positive: Spread
    negative: Spread
    delta: Array
    sizes: Array
    #: The error that rounding can leave in each feature's values. An offset makes it large.
    noise: Array

    @classmethod
    def of(cls, positive: Moments, negative: Moments, rho: float) -> "Contrast":
        roots, delta = [positive.root, negative.root], mean_difference(positive, negative)
        deviations = np.sqrt(sum(np.einsum("ij,ij->j", root, root) for root in roots))
        last_digits = _ROUNDING * (np.abs(positive.mean) + deviations)
        if (np.abs(delta) <= last_digits).all():
            raise InputError(
                "The classes have equal means, so no hyperplane has a worst-case accuracy above "
                'zero. Try kernel="rbf", or other features.'
            )
        # A feature that varies only in its last digits must not be blown up to unit size.
        varies = np.hypot(deviations, delta) > last_digits
        delta = delta * varies
        sizes = np.sqrt(varies * deviations**2 + delta**2 + 2 * rho)
        noise = varies * (last_digits + _FACTOR_ROUNDING * np.hypot(deviations, delta))
        spreads = [Spread(part.mean, part.root * varies, rho) for part in (positive, negative)]
        return cls(spreads[0], spreads[1], delta, sizes, noise)

    @property
    def rounding(self) -> float:
        """The error that rounding can leave in ``delta``, relative to ``sizes``."""
        return max(1e-12, float(np.max(self.noise * self.per_size)))

    @property
    def per_size(self) -> Array:
        """``1 / sizes``, and zero for a constant feature."""
        return np.divide(1, self.sizes, out=np.zeros(len(self.sizes)), where=self.sizes > 0)

    @cached_property
    def conic_data(self) -> tuple[Array, Array, Array]:
        """The two roots and ``delta``, in which dependent features are so to the last bit.

        One-hot columns sum to one, but the factorisations leave their sum several roundings. With
        no ridge a huge coefficient could exploit those, and no bound would hold.
        """
        M = np.vstack([self.positive.root, self.negative.root, self.delta])
        if np.sqrt(self.positive.rho) <= _SAFE_RIDGE * self.noise.max():
            M = _with_exact_dependence(M, np.where(self.noise > 0, self.noise, 1))
        split = len(self.positive.root)
        return M[:split], M[split:-1], M[-1]

    def objective(self, a: Array) -> float:
        return self.positive(a) + self.negative(a)

    def combine(self, u: Array, v: Array) -> Array:
        return self.positive.transpose_times(u) + self.negative.transpose_times(v)


def _with_exact_dependence(M: Array, tolerances: Array) -> Array:
    """``M``, with each column that others give within its tolerance replaced by ``M[:, basis] C``.

    In units of the tolerances, a pivoted QR factorisation ``Q [R1 R2]`` gives ``C = R1^-1 R2``.
    """
    R, order = linalg.qr(M / tolerances, mode="r", pivoting=True)
    rank = np.count_nonzero(np.abs(R.diagonal()) > 1)
    basis, dependent = order[:rank], order[rank:]
    R1, R2 = R[:rank, :rank], R[:rank, rank:]
    C = linalg.solve_triangular(R1, R2)

    # Noise in C would tie unrelated coefficients together, and let one evade its constraint. So
    # the small parts |C_ij| |R1_i| are dropped, wherever that keeps the column within its
    # tolerance. The least go first, since a real part may be among those that are next in size.
    parts = np.abs(C) * np.linalg.norm(R1, axis=0)[:, None]
    for least_part in (1, _MAGNIFICATION):
        sparser = np.where(parts > least_part, C, 0)
        is_within = np.linalg.norm(R1 @ sparser - R2, axis=0) <= 1
        C = np.where(is_within, sparser, C)

    exact = M.copy()
    exact[:, dependent] = M[:, basis] @ (C * np.outer(1 / tolerances[basis], tolerances[dependent]))
    return exact
