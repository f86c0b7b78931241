"""Which solver gets which version of a conic problem next, and for how long.

Asking for the next run means that the last one has failed the check.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from time import perf_counter

import cvxpy as cp
import numpy as np

from convexadapt.certify.box import implied_box
from convexadapt.conic.changes import Conditioned
from convexadapt.conic.conditioning import (
    at_unit_size,
    centred_and_equilibrated,
    correction_to,
    is_known_to_lack_offsets,
)
from convexadapt.conic.form import ConicForm
from convexadapt.conic.rescaling import rescaled_at
from convexadapt.conic.solvers import INFEASIBLE_CLAIMS, UNBOUNDED_CLAIMS, WITH_POINT, ConicAnswer
from convexadapt.solving.backends import DENSE, Backend
from convexadapt.solving.calls import SolverCall
from convexadapt.solving.request import Request
from convexadapt.solving.rules import ConicShape
from convexadapt.types import Array

#: A retry asks for this share of the last accuracy.
TIGHTENING = 1e-2
FIRST_ORDER_TIGHTENINGS = 3
RESCALINGS = 3
#: No run gets more than this share of the time that is left.
TIME_SHARE = 0.75
#: A first-order solver can run for minutes without progress. After the first run, it gets this many
#: times the seconds spent so far, and at least the least.
EFFORT, LEAST_SECONDS = 3.0, 0.5
#: An interior-point solver takes about this many steps.
TYPICAL_STEPS = 20


@dataclass(frozen=True, eq=False)
class ConicRun:
    """One call of a solver. ``answer`` is in the terms of the problem as it was written."""

    solver: str
    reason: str
    answer: ConicAnswer
    prepare_seconds: float
    solve_seconds: float


@dataclass(eq=False)
class Schedule:
    """The runs for one conic form.

    Attributes:
        scaling: The program's own factor on the objective, for the problem as it was written.
        focus: The best answer so far, and the scale of its gap. Whoever judges the runs sets it.
    """

    form: ConicForm
    request: Request
    scaling: float = 1.0
    focus: tuple[Array, float | None] | None = None
    _began: float = field(default_factory=perf_counter)

    @cached_property
    def conditioned(self) -> Conditioned:
        return at_unit_size(self._centred)

    @cached_property
    def _centred(self) -> Conditioned:
        return centred_and_equilibrated(self.form)

    @cached_property
    def without_offsets(self) -> Conditioned:
        """``conditioned``, for those who need it only if it has removed an offset."""
        if is_known_to_lack_offsets(self.form) or not self._centred.has_offsets:
            return Conditioned(self.form)
        return self.conditioned

    def runs(self, is_fallback: bool = False) -> Iterator[ConicRun]:
        """Each solver's runs in turn. ``is_fallback`` says that a structured path went first."""
        request = self.request
        ranked = request.ranked_backends(lambda: ConicShape.of(self.form), self.form)
        first, others = ranked[0][0], [backend for backend, _ in ranked[1:]]
        patience = self._patience(first, others)
        if np.isfinite(patience):
            ranked.append((first, "the other solvers did no better"))
        for position, (backend, reason) in enumerate(ranked):
            deadline = request.deadline
            if position == 0:
                deadline = min(deadline, perf_counter() + patience)
            if backend.is_first_order and (position or is_fallback):
                deadline = min(deadline, self._effort_deadline())
            for run in self._runs_of(request.call_to(backend), reason, deadline):
                yield run
                if request.out_of_time:
                    return

    def _patience(self, first: Backend, others: list[Backend]) -> float:
        """A first-order solver goes first for about as long as the next solver would need."""
        if not (first.is_first_order and others and others[0].can_afford(self.form)):
            return np.inf
        needed = TYPICAL_STEPS * others[0].step_seconds(self.form)
        left = self.request.deadline - perf_counter()
        return np.inf if needed > left else min(max(needed, LEAST_SECONDS), left / 2)

    def _effort_deadline(self) -> float:
        now = perf_counter()
        return now + max(EFFORT * (now - self._began), LEAST_SECONDS)

    def _runs_of(self, call: SolverCall, reason: str, deadline: float) -> Iterator[ConicRun]:
        """Each version of the problem, and again with tighter tolerances if it seemed solved."""
        backend = call.backend
        accuracy = backend.margin * self.request.tol
        began = perf_counter()
        for problem, change in self._versions(backend):
            reason = f"the check failed, so {change}" if change else reason
            start = None if change else self._start()
            for _ in range(1 + (FIRST_ORDER_TIGHTENINGS if backend.is_first_order else 1)):
                now = perf_counter()
                own_deadline = min(deadline, now + TIME_SHARE * (self.request.deadline - now))
                start = call.on_form(problem.form, accuracy, own_deadline, start)
                answer = restored(problem, start)
                yield ConicRun(backend.name, reason, answer, now - began, perf_counter() - now)

                began = perf_counter()
                if began >= deadline or not _is_worth_another_try(call, answer):
                    return
                if backend.is_first_order:
                    deadline = min(deadline, self._effort_deadline())
                if answer.status != cp.OPTIMAL or accuracy <= backend.finest:
                    break
                accuracy = max(TIGHTENING * accuracy, backend.finest)
                reason = f"the check failed, so tighter tolerances ({accuracy:.0e})"

    def _versions(self, backend: Backend) -> Iterator[tuple[Conditioned, str]]:
        """The problem as written goes first, so that we do no worse than the plain solver."""
        written = Conditioned(self.form)
        if self.scaling != 1 and backend is not DENSE:  # which scales the objective itself
            written = written.changed(factor=self.scaling)
        yield written, ""
        yield self.conditioned.without_huge_numbers(), "the problem without its units and offsets"
        for _ in range(RESCALINGS):
            focus = self.focus
            # With no answer yet, the limits on the variables may show where it lies.
            x, scale = focus or (np.clip(0, *implied_box(self.form)), None)
            yield rescaled_at(self.conditioned, x, scale), "the problem rescaled around the answer"
            if self.focus is focus:
                break
        if self.focus is not None:
            yield correction_to(self.form, self.focus[0]), "the problem of correcting the answer"

    def _start(self) -> ConicAnswer | None:
        """The answer to a similar problem."""
        start = self.request.conic_start
        if start is None or (len(start.y), len(start.x)) != self.form.A.shape:
            return None
        return replace(start, y=self.scaling * start.y)


def _is_worth_another_try(call: SolverCall, answer: ConicAnswer) -> bool:
    if call.raw_options and answer.has_point:  # the user's own limits and tolerances stand
        return call.is_adjustable and answer.status != cp.USER_LIMIT
    # Any other status says that the solver crashed, or cannot take the problem.
    return answer.status in (*WITH_POINT, *INFEASIBLE_CLAIMS, *UNBOUNDED_CLAIMS, cp.SOLVER_ERROR)


def restored(problem: Conditioned, answer: ConicAnswer) -> ConicAnswer:
    """The answer in the terms of the problem as it was written."""
    x, y = problem.restore(answer.x, answer.y)
    if not answer.has_point:  # a ray is a difference of two points
        origin = problem.restore(0 * answer.x, 0 * answer.y)
        x, y = problem.restore_step(answer.x), y - origin[1]
    if not (np.isfinite(x).all() and np.isfinite(y).all()):
        return ConicAnswer.failure(problem.form, cp.SOLVER_ERROR)
    return replace(answer, x=x, y=y)
