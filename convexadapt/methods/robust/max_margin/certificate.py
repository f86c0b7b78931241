"""The dual bound, from multipliers that are first made feasible.

Multipliers ``a >= 0`` that sum to at most each example's cost, on any true constraints, give the
bound ``a @ losses - ||sum_j a_j normal_j||^2 / 2``. They come in two forms:

- on the listed constraints, with ``ATTACK`` saying which mixture of transformations applies;
- on constraints that the search found. Such a constraint is named by the ``w`` at which it was
  found, its probe, and the search is repeated here. Whatever a probe holds, the constraint is true.
"""

from dataclasses import dataclass, field

import numpy as np

from convexadapt.certify.certifier import Certifier
from convexadapt.data.validation import read_dual
from convexadapt.methods.robust.max_margin.margins import InnerAttack, Margins, Search
from convexadapt.types import Array, Duals, Point, Shapes

MARGINS = "margins"
NON_NEGATIVE = "non-negative"
ATTACK = "attack"
DUAL_NORMS = "reach"
PROBES = "probes"
FOUND = "margins found by each probe"


@dataclass(frozen=True, eq=False)
class MarginCertifier(Certifier):
    """For ``||entries||^2 / 2 + costs @ slack``, with each slack recomputed by the search.

    Attributes:
        fixed: Entries that an answer reports but that the program does not vary.
    """

    search: Search
    costs: Array
    covers: str
    fixed: Point = field(default_factory=dict)

    @property
    def shapes(self) -> Shapes:
        return self.search.shapes

    @property
    def scope(self) -> str:
        return self.covers

    def violation(self, point: Point) -> float:
        return 0.0

    def repair(self, point: Point) -> Point:
        return {**point, **self.fixed}

    def objective(self, point: Point) -> float:
        shortfalls = self.search.shortfalls_at(point)
        return primal(self._flattened(point), shortfalls, self.costs)

    def bound(self, point: Point, duals: Duals) -> float:
        return self.lagrangian_bound(point, duals, {})

    def lagrangian_bound(self, point: Point, duals: Duals, linear_term: Point) -> float:
        search = self.search
        if MARGINS in duals:
            listed = search.listed_for(duals)
            dual = weighted(listed, *read_listed(listed, self.costs, duals))
        else:
            dual = from_probes(search, self.costs, duals, search.vector(point))
        entries = self._flattened(search.entries(dual.w))
        return DualPoint(dual.loss, entries).bound(self._flattened(linear_term))

    def scale(self, objective: float) -> float:
        return objective

    def _flattened(self, point: Point) -> Array:
        parts = (point.get(name, np.zeros(shape)) for name, shape in self.shapes.items())
        return np.concatenate([np.ravel(part) for part in parts])


@dataclass(frozen=True, eq=False)
class DualPoint:
    """``loss = a @ losses`` and ``w = sum_j a_j normal_j``, for dual feasible multipliers ``a``."""

    loss: float
    w: Array

    def bound(self, linear_term: Array | float = 0.0) -> float:
        """The bound with ``linear_term @ w`` added, at the best multiple of ``a`` up to one."""
        slope, square = self.loss + np.sum(linear_term * self.w), np.sum(self.w**2)
        t = 0.0 if slope <= 0 else 1.0 if slope >= square else slope / square
        return float(t * self.loss - np.sum((t * self.w - linear_term) ** 2) / 2)


def read_listed(margins: Margins, costs: Array, duals: Duals) -> tuple[Array, Array]:
    """Feasible multipliers, and a point of the attack's unit set for each group."""
    a = within_costs(read_dual(duals, MARGINS, margins.owners.shape), margins.owners, costs)
    if (attack := margins.attack) is None:
        return a, np.zeros(0)
    mass = attack.masses(a)[attack.groups]
    weighted_moves = np.clip(read_dual(duals, ATTACK, mass.shape), -mass, mass)
    return a, _within_unit_set(attack, weighted_moves / np.where(mass > 0, mass, 1))


def weighted(margins: Margins, a: Array, moves: Array) -> DualPoint:
    w = margins.normals.transpose_times(a)
    if (attack := margins.attack) is not None:
        w -= attack.terms.T @ (attack.masses(a)[attack.groups] * moves)
    return DualPoint(float(a @ margins.losses), w)


def from_probes(search: Search, costs: Array, duals: Duals, answer: Array) -> DualPoint:
    """With no probes, the answer's own violated constraints take their whole cost."""
    if PROBES not in duals:
        violated = search.worst_shortfalls(answer) > 0
        duals = {PROBES: answer, FOUND: costs * violated}
    loss, w = 0.0, np.zeros(search.size)
    for _, margins, a in replay(search, costs, duals):
        loss, w = loss + a @ margins.losses, w + margins.normals.transpose_times(a)
    return DualPoint(loss, w)


def replay(search: Search, costs: Array, duals: Duals) -> list[tuple[Array, Margins, Array]]:
    """Each probe, with the constraints that it finds and their feasible multipliers."""
    examples, rounds = len(costs), np.size(duals.get(PROBES, ())) // search.size
    probes = read_dual(duals, PROBES, (rounds, search.size))
    found = read_dual(duals, FOUND, (rounds, examples))
    owners = np.tile(np.arange(examples), rounds)
    found = within_costs(found.ravel(), owners, costs).reshape(rounds, examples)
    return [
        (probe, search.most_violated(probe, np.flatnonzero(a)), a[a > 0])
        for probe, a in zip(probes, found, strict=True)
        if a.any()
    ]


def within_costs(a: Array, owners: Array, costs: Array) -> Array:
    a = np.maximum(a, 0)
    totals = np.bincount(owners, a, len(costs))
    return a * np.divide(costs, totals, out=np.ones(len(costs)), where=totals > costs)[owners]


def primal(w: Array, shortfalls: Array, costs: Array) -> float:
    """The objective, given each example's largest shortfall."""
    return float(np.sum(w**2) / 2 + costs @ np.maximum(shortfalls, 0))


def _within_unit_set(attack: InnerAttack, moves: Array) -> Array:
    """Shrink moves that lie in [-1, 1] into the unit set."""
    if attack.unit == "linf":
        return moves
    if attack.unit == "l2":
        sizes = np.sqrt(attack.by_group(moves**2))
    else:
        moves = np.maximum(moves, 0) if attack.unit == "deletion" else moves
        sizes = attack.by_group(np.abs(moves)) / attack.k
    return moves / np.maximum(sizes, 1)[attack.groups]
