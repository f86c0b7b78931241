"""The two paths of a max-margin program, and the sensitivities that their multipliers give."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from convexadapt.methods.robust.max_margin.certificate import (
    ATTACK,
    DUAL_NORMS,
    FOUND,
    MARGINS,
    NON_NEGATIVE,
)
from convexadapt.methods.robust.max_margin.margins import Search
from convexadapt.methods.robust.max_margin.pools import ConstraintPool, SearchedPool
from convexadapt.methods.robust.max_margin.proximal import solve_by_proximal_steps
from convexadapt.methods.robust.max_margin.working_set import solve_by_working_set
from convexadapt.model.paths import Candidate, Run, StructuredPath
from convexadapt.types import Array, Duals

Algorithm = Callable[[ConstraintPool, Array, Run], tuple[Array, Duals]]
Pool = Callable[[Any, Array, Duals], ConstraintPool]
Guess = Callable[[Any, Array, Run], Candidate | None]


def _given_start(search: Search, costs: Array, run: Run) -> Candidate | None:
    return run.start


def margin_paths(
    search: Search, costs: Array, pool: Pool = SearchedPool, guess: Guess = _given_start
) -> list[StructuredPath]:
    """The first path takes its constraints from ``pool``, and starts at ``guess``.

    The second searches for its constraints.
    """
    solve = partial(_solve, search, costs)
    proximal = partial(solve, pool, guess, solve_by_proximal_steps)
    working_set = partial(solve, SearchedPool, _given_start, solve_by_working_set)
    return [
        StructuredPath("proximal Newton on the dual", proximal),
        StructuredPath("working set", working_set, calls_solver=True),
    ]


def _solve(
    search: Search,
    costs: Array,
    pool: Pool,
    guess: Guess,
    algorithm: Algorithm,
    run: Run,
) -> Candidate:
    start = guess(search, costs, run)
    w = np.zeros(search.size) if start is None else search.vector(start.point)
    w, duals = algorithm(pool(search, costs, {} if start is None else start.duals), w, run)
    return Candidate(search.entries(w), duals, _sensitivities(search, costs, duals))


def _sensitivities(search: Search, costs: Array, duals: Duals) -> Duals:
    """By stationarity in a slack, its multiplier and those of its margins sum to its cost."""
    if MARGINS not in duals:  # constraints that were searched for have no row numbers
        return {NON_NEGATIVE: costs - np.sum(duals.get(FOUND, 0.0), axis=0)}
    a, owners, attack = duals[MARGINS], search.listed.owners, search.listed.attack
    found = {MARGINS: -a, NON_NEGATIVE: costs - np.bincount(owners, a, len(costs))}
    if attack is not None and len(attack.groups):
        found[ATTACK] = -duals[ATTACK]
        if attack.unit != "deletion":
            found[DUAL_NORMS] = -attack.masses(a)[np.unique(attack.groups)]
    return found
