"""Margin constraints as data, and the search that finds the violated ones."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import sparse

from convexadapt.methods.robust.max_margin.normals import Normals
from convexadapt.types import Array, Duals, Matrix, Point, Shapes


@dataclass(frozen=True, eq=False)
class InnerAttack:
    """The margin lost to a set of transformations that is too large to list.

    The entries of ``terms @ w`` fall into groups. Constraint ``j`` loses the largest
    ``moves @ (terms @ w)`` over the entries of group ``group_of[j]``, for ``moves`` in a unit set.

    Attributes:
        unit: ``"deletion"`` is ``{0 <= moves <= 1, sum(moves) <= k}``; the others are unit balls.
        groups: The group of each entry, in ascending order.
        group_of: The group of each constraint.
        count: The number of groups. A constraint that loses nothing has an empty one.
    """

    unit: Literal["deletion", "l1", "l2", "linf"]
    terms: Matrix
    groups: Array
    group_of: Array
    count: int
    k: int = 1

    def by_group(self, values: Array) -> Array:
        return np.bincount(self.groups, values, self.count)

    def masses(self, multipliers: Array) -> Array:
        """The total multiplier of the constraints of each group."""
        return np.bincount(self.group_of, multipliers, self.count)

    def gradients(self, groups: Array, moves: Array, entries: Array, factors: Array) -> Matrix:
        """Minus the gradient of what each of these ``groups`` loses to ``moves``, as rows.

        They are followed by the terms of ``entries``, each times its factor.
        """
        moved = np.flatnonzero(moves)
        starts = np.searchsorted(self.groups[moved], np.arange(self.count + 1))
        sizes = np.diff(starts)[groups]
        ends = np.cumsum(sizes)
        own = moved[np.arange(sizes.sum()) + np.repeat(starts[groups] + sizes - ends, sizes)]
        pointers = np.concatenate([[0], ends, len(own) + 1 + np.arange(len(entries))])
        parts = np.concatenate([-moves[own], factors]), np.concatenate([own, entries]), pointers
        return sparse.csr_array(parts, shape=(len(pointers) - 1, len(moves))) @ self.terms

    def entries_of(self, constraints: Array) -> Array:
        used = np.zeros(self.count, dtype=bool)
        used[self.group_of[constraints]] = True
        return np.flatnonzero(used[self.groups])

    def take(self, constraints: Array) -> "InnerAttack":
        kept = self.entries_of(constraints)
        group_of = self.group_of[constraints]
        return replace(self, terms=self.terms[kept], groups=self.groups[kept], group_of=group_of)


@dataclass(frozen=True, eq=False)
class Margins:
    """The constraints ``normals @ w - attack >= losses - slack[owners]``."""

    normals: Normals
    losses: Array
    owners: Array
    attack: InnerAttack | None = None

    @classmethod
    def stack(cls, parts: Sequence["Margins"]) -> "Margins":
        return cls(
            Normals.stack([part.normals for part in parts]),
            np.concatenate([part.losses for part in parts]),
            np.concatenate([part.owners for part in parts]),
        )

    def take(self, index: Array) -> "Margins":
        attack = None if self.attack is None else self.attack.take(index)
        return Margins(self.normals.take(index), self.losses[index], self.owners[index], attack)

    def shortfalls(self, w: Array) -> Array:
        """By how much each margin misses its loss, before any attack."""
        return self.losses - self.normals.times(w)


class Search(ABC):
    """The constraints of a program, on one vector ``w`` and a slack for each example.

    Attributes:
        shapes: The program's entries, from which ``vector`` makes ``w``.
        examples: The number of slacks.
        size: The length of ``w``.
        unit_losses: Whether every loss is one, so that scaling ``w`` changes no worst case.
    """

    shapes: Shapes
    examples: int
    size: int
    unit_losses: bool

    @property
    @abstractmethod
    def listed(self) -> Margins:
        """The constraints of the formulation, in its order."""

    def listed_for(self, duals: Duals) -> Margins:
        """``listed``, with the terms of the attack for which ``duals`` has multipliers."""
        return self.listed

    @abstractmethod
    def most_violated(self, w: Array, examples: Array) -> Margins:
        """The most violated constraint of each of these examples, in order."""

    def shortfalls(self, w: Array) -> Array:
        """By how much each listed margin misses its loss, at its worst transformation."""
        return self.listed.shortfalls(w)

    def worst_shortfalls(self, w: Array) -> Array:
        """Each example's largest shortfall."""
        return self.most_violated(w, np.arange(self.examples)).shortfalls(w)

    @abstractmethod
    def centred(self, point: Point) -> Point:
        """A point with the same margins, without large terms that would cancel in them."""

    def shortfalls_at(self, point: Point) -> Array:
        """Each example's largest shortfall, at a point that anyone may have given."""
        return self.worst_shortfalls(self.vector(self.centred(point)))

    def vector(self, point: Point) -> Array:
        return point["coef"]

    def entries(self, w: Array) -> Point:
        """The point of least norm whose ``vector`` is ``w``."""
        return {"coef": w}


def centred_over_classes(W: Array) -> Array:
    """``W[k] - c`` for each class ``k``, where ``c`` is the nearest to zero in the classes' range.

    A margin is a difference of two scores, so ``c`` changes none. But beside a large feature, it
    leaves them so few digits that their shortfalls would be lost.
    """
    return W - np.clip(0, W.min(axis=0), W.max(axis=0))


def largest_by_owner(values: Array, owners: Array, examples: int) -> Array:
    largest = np.full(examples, -np.inf)
    np.maximum.at(largest, owners, values)
    return largest
