"""What the runs on one formulation have shown so far: the best bound, and the best feasible point.

The search for them is here. Each counts only for what the check says of it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from time import perf_counter

import numpy as np

from convexadapt.certify.bound import Multipliers, rounding
from convexadapt.certify.box import Box, simple_box
from convexadapt.certify.certificate import Certificate
from convexadapt.certify.derived import Assessment, DerivedCertifier
from convexadapt.certify.scale import GapScale, Written, gap_scale, without_false_size
from convexadapt.conic.dense.interface import has_dense_core, threads_for_repairs
from convexadapt.conic.form import ConicForm
from convexadapt.conic.narrowing import (
    dwarfs_a_constant,
    farthest_point,
    floor_without_drift,
    narrowed_scale,
    narrowed_steps,
    on_pivots,
)
from convexadapt.conic.solvers import ConicAnswer
from convexadapt.conic.witnesses import best_multipliers, feasible_points
from convexadapt.model.formulation import multipliers_of, sense_of
from convexadapt.solving.faces import bound_on_faces
from convexadapt.solving.request import Request
from convexadapt.solving.schedule import Schedule
from convexadapt.types import Array, Point

#: A repair of the point, and one of the multipliers, may each lose this share of the tolerance.
REPAIR_SHARE = 0.1
POINT_REPAIRS = 8
#: A repair is small if the violation, and its share of the objective's variation, are below this.
NEAR = 1e-3
#: Multipliers with a smaller residual that still give no bound have no room in their cone.
ACCURATE = 1e-7
#: A run that the time limit has ended is still checked, for this many seconds.
CHECK_SECONDS = 3.0


@dataclass(frozen=True, eq=False)
class Answer:
    """A solver's answer, with what is needed to judge points near it.

    Attributes:
        x: The conic form's variables.
        multipliers: Those of the problem's constraints, in their order.
        point: The problem's variables, repaired if need be.
    """

    x: Array
    multipliers: Sequence[Array]
    scale: GapScale
    point: Point
    assessment: Assessment


@dataclass(frozen=True, eq=False)
class Findings:
    """What outlives a search. Values are those of the conic form, which is minimised.

    Attributes:
        best: The answer with the lowest ceiling.
        bound: The best lower bound, which ``multipliers`` gave.
        y: The solver's multipliers from which those were made, or else its last.
        dual_residual: How far the last multipliers were from stationarity.
    """

    best: Answer | None = None
    bound: float = -np.inf
    multipliers: Multipliers | None = None
    y: Array | None = None
    dual_residual: float = np.inf


class Evidence:
    """Examines runs, and keeps their ``findings``.

    Args:
        scaling: The program's own factor on the objective, for a solver.
        is_exact: Whether the formulation is the program. If not, nothing is claimed of the optimum.
        natural_scale: The scale of the program that this one was made from, given the objective.
    """

    def __init__(
        self,
        derived: DerivedCertifier,
        request: Request,
        scaling: float = 1.0,
        is_exact: bool = True,
        natural_scale: Callable[[float], float] = lambda objective: 0.0,
    ) -> None:
        self.derived, self.request, self.natural_scale = derived, request, natural_scale
        self.form = derived.reduction.form
        self.is_exact = is_exact and derived.reduction.is_exact
        self.schedule = Schedule(self.form, request, scaling)
        self.findings = Findings()
        self._has_tried_faces = False

    def point_of(self, x: Array) -> Point:
        """The problem's variables, within their simple limits."""
        return self.derived.reduction.values(np.clip(x, *self._limits))

    def examine(self, run: ConicAnswer, scale: float | None = None) -> Point:
        """Learn what a run can show, and return its point. ``scale`` replaces the derived one."""
        with threads_for_repairs(self.form):
            return self._examine(run, scale)

    def _examine(self, run: ConicAnswer, given_scale: float | None) -> Point:
        answer = self._answer(run)
        scale = given_scale or self._scale(answer, answer.assessment.value)
        allowance = REPAIR_SHARE * self.request.tol * scale
        deadline = max(self.request.deadline, perf_counter() + CHECK_SECONDS)

        moves = feasible_points(self.form, answer.x, run.y, allowance, deadline)
        for _ in range(POINT_REPAIRS):
            if answer.assessment.ceiling(scale) <= answer.assessment.value + allowance:
                break
            moved = next(moves, None)
            if moved is None:
                break
            answer = _better(answer, self._repaired(answer, run, moved), scale)
            scale = given_scale or self._scale(answer, answer.assessment.value)
            allowance = REPAIR_SHARE * self.request.tol * scale

        best = answer if self.findings.best is None else _better(self.findings.best, answer, scale)
        self.findings = replace(self.findings, best=best)
        if best is answer or not np.isfinite(best.assessment.ceiling(scale)):
            self.schedule.focus = answer.x, self._scale(answer, answer.assessment.value)
        if self.findings.multipliers is None:
            self.findings = replace(self.findings, y=run.y)
        goal = min(answer.assessment.value, best.assessment.ceiling(scale)) - allowance
        if self.is_exact and not self.findings.bound >= goal:
            self._look_for_bound(run, goal, allowance, deadline)
        return answer.point

    def settle(self) -> Answer | None:
        """Run solvers until the best answer is certified, or nothing is left to try."""
        for run in self.schedule.runs():
            if not run.answer.has_point:
                continue
            self.examine(run.answer)
            assert self.findings.best is not None
            certificate = self.certificate(self.findings.best.point)
            error = certificate.gap if self.is_exact else certificate.violation_cost
            if error <= self.request.tol * certificate.scale:
                break
        return self.findings.best

    def certificate(self, point: Point) -> Certificate:
        findings = self.findings
        best = findings.best
        if best is None:
            own = other = self._unless_diverged(self.derived.assess(point), point)
            scale = self.derived.scale(own.value)
        else:
            own, other = self._assessment_of(point, best), best.assessment
            scale = self._scale(best, own.value)
        certificate = self.derived.certificate(own, other, findings.bound, scale)
        certificate = replace(certificate, sense=sense_of(self.derived.problem))
        if not self.is_exact:
            scope = "feasibility alone, since the formulation only approximates the program"
            return replace(certificate, scope=scope)
        if certificate.bound is None:
            return replace(certificate, dual_residual=findings.dual_residual)
        return certificate

    def _assessment_of(self, point: Point, best: Answer) -> Assessment:
        if point is best.point:
            return best.assessment
        x = _nearer_zero(self.derived.reduction.placed(point), best.x)
        return self._unless_diverged(self._assess(point, x, best.multipliers, is_given=True), point)

    def _answer(self, run: ConicAnswer) -> Answer:
        x = self._tidied(run.x)
        self.derived.reduction.leave_duals(run.y)
        multipliers = multipliers_of(self.derived.problem)
        point = self.point_of(x)
        assessment = self._unless_diverged(self._assess(point, x, multipliers), point, x)

        lost = rounding(self.form, x, run.y)
        scale = gap_scale(self.form, x, lost)
        if self.schedule.without_offsets.has_offsets:
            scale = scale.narrowed(*narrowed_scale(self.schedule.without_offsets, x, lost))
        written = Written(assessment.value, self.derived.constant)
        scale = without_false_size(scale, self.form, x, self._limits, lost, written)
        if scale.floor > abs(written.value - written.constant):  # the objective counts as zero
            scale = scale.narrowed(floor=floor_without_drift(self.schedule.conditioned, x, lost))
        return Answer(x, multipliers, scale, point, assessment)

    def _repaired(self, answer: Answer, run: ConicAnswer, moved: Array) -> Answer:
        """The answer at ``moved``. From afar, its sizes and its scale no longer apply."""
        x, cost = self._tidied(moved), np.abs(self.form.q)
        is_near = answer.assessment.violation <= NEAR
        if not (is_near and cost @ np.abs(x - answer.x) <= NEAR * answer.scale.variation):
            return self._answer(replace(run, x=x))
        point = self.derived.reduction.values(x)
        assessment = self._assess(point, _nearer_zero(x, answer.x), answer.multipliers)
        return replace(answer, point=point, assessment=self._unless_diverged(assessment, point, x))

    def _tidied(self, x: Array) -> Array:
        x = on_pivots(self.schedule.without_offsets, np.clip(x, *self._limits))
        return np.clip(x, *self._limits)

    def _assess(
        self, point: Point, x: Array, multipliers: Sequence[Array], is_given: bool = False
    ) -> Assessment:
        """``x`` is a solver's answer near ``point``, which gives the variables their sizes."""

        def narrower() -> Sequence[Array]:
            conditioned = self.schedule.without_offsets
            return narrowed_steps(conditioned, x) if conditioned.has_offsets else ()

        return self.derived.assess(point, x, multipliers, narrower, is_given)

    def _unless_diverged(
        self, assessment: Assessment, point: Point, x: Array | None = None
    ) -> Assessment:
        """At 1e15, rounding would explain any miss of ``sum(x) == 1``.

        So a point far beyond all that the data accounts for must be exactly feasible. ``x`` is the
        point in the conic form's variables, if those are known.
        """
        if x is not None and not dwarfs_a_constant(self.form, x):
            return assessment
        limits = self.derived.reduction.step(farthest_point(self.schedule.conditioned))
        has_diverged = any(
            (np.abs(np.ravel(point[name])) > np.abs(limit).ravel()).any()
            for name, limit in limits.items()
        )
        if not has_diverged or self.derived.holds_exactly(point):
            return assessment
        return replace(assessment, violation=max(assessment.violation, 1.0), doubt=np.inf)

    def _scale(self, near: Answer, value: float) -> float:
        value = value if np.isfinite(value) else self.form.objective(near.x)
        return near.scale(value, self.natural_scale(self.derived.sign * value))

    def _look_for_bound(
        self, run: ConicAnswer, goal: float, allowance: float, deadline: float
    ) -> None:
        form = self.form
        residual = _dual_residual(form, run)
        limits = goal, allowance, deadline, self.schedule.without_offsets.centring
        expected = form.constant - run.x @ (form.P @ run.x) / 2 - form.b @ run.y - 10 * allowance
        may_try_faces = bool(form.cones.psd) and residual < ACCURATE and not self._has_tried_faces
        # For a large matrix, looking for its face costs less than a thorough repair.
        is_thorough = not (may_try_faces and has_dense_core(form))
        bound, multipliers = best_multipliers(form, run.x, run.y, *limits, is_thorough)
        if bound < expected and may_try_faces:
            self._has_tried_faces = True
            own = self.request.for_own_solve(self.request.tol)
            bound = max(bound, bound_on_faces(form, own, goal, allowance))
        if bound < expected and not is_thorough:
            thorough = best_multipliers(form, run.x, run.y, *limits)
            if thorough[0] > bound:
                bound, multipliers = thorough
        self.findings = replace(self.findings, dual_residual=residual)
        if bound > self.findings.bound:
            self.findings = replace(self.findings, bound=bound, multipliers=multipliers, y=run.y)

    @cached_property
    def _limits(self) -> Box:
        return simple_box(self.form)


def _dual_residual(form: ConicForm, run: ConicAnswer) -> float:
    """``|Px + q + A'y|``, relative to the largest of its terms."""
    residual = form.P @ run.x + form.q + run.y @ form.A
    terms = form.absolute_P @ np.abs(run.x) + np.abs(form.q) + np.abs(run.y) @ form.absolute_A
    return float(np.abs(residual).max() / max(terms.max(), np.finfo(float).tiny))


def _nearer_zero(x: Array, other: Array) -> Array:
    """The smaller of each variable's two values, from which its size is taken.

    If the optimum is not unique, either point may lie far enough out to hide a violation.
    """
    return np.where(np.abs(x) < np.abs(other), x, other)


def _better(first: Answer, second: Answer, scale: float) -> Answer:
    """The one whose ceiling is lower, or if neither has one, the one that is nearer to feasible."""

    def rank(answer: Answer) -> tuple[float, float]:
        return answer.assessment.ceiling(scale), answer.assessment.violation

    return second if rank(second) <= rank(first) else first
