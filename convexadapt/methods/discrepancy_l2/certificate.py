"""The gap between the second moments of two samples, and witnesses to its spectral norm."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from convexadapt.core.types import Array
from convexadapt.methods.discrepancy.certificate import Witness


@dataclass(frozen=True, eq=False)
class MomentGap:
    """``M(p) = target - sum_i p_i x_i x_i'``, where the ``x_i`` are the rows of ``features``."""

    features: Array
    target: Array

    @cached_property
    def magnitude(self) -> float:
        """The size of the terms that cancel in ``M``."""
        source = np.vdot(self.features, self.features) / len(self.features)
        return float(max(source, np.trace(self.target)))

    def __call__(self, p: Array) -> Array:
        return self.target - second_moment(self.features, p)

    def norm(self, p: Array) -> float:
        return float(np.abs(np.linalg.eigvalsh(self(p))).max())

    def witness(self, U: Array) -> Witness:
        """``<U, M(p)>``, which is at most the nuclear norm of ``U`` times the norm of ``M(p)``."""
        U = (U + U.T) / 2
        nuclear_norm = float(np.abs(np.linalg.eigvalsh(U)).sum())
        intercept = float(np.vdot(U, self.target))
        return Witness(intercept, -quadratic_forms(self.features, U), nuclear_norm)

    def subgradient(self, p: Array) -> Array:
        """The ``U`` of rank one with ``<U, M(p)> = norm(p)``."""
        values, vectors = np.linalg.eigh(self(p))
        top = np.abs(values).argmax()
        return np.sign(values[top]) * np.outer(vectors[:, top], vectors[:, top])


def second_moment(X: Array, p: Array) -> Array:
    return (X.T * p) @ X


def quadratic_forms(X: Array, U: Array) -> Array:
    """``x' U x`` for each row."""
    return np.einsum("ij,ij->i", X @ U, X)
