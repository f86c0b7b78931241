"""The certificate's verdict on a trial. The solver's status decides nothing that we can check."""

from dataclasses import dataclass, replace
from functools import cached_property
from time import perf_counter
from typing import Literal

import cvxpy as cp
import numpy as np

from convexadapt.certify.certificate import Certificate
from convexadapt.certify.derived import CONIC_MULTIPLIERS, DerivedCertifier
from convexadapt.conic.expressions import as_value
from convexadapt.conic.solvers import ConicAnswer
from convexadapt.data.validation import LARGEST_VALUE
from convexadapt.model.formulation import Dual, read_duals, read_sensitivities
from convexadapt.model.paths import Candidate
from convexadapt.model.program import Program
from convexadapt.model.solution import Attempt, Round, Sensitivities, Solution
from convexadapt.solving.evidence import Evidence
from convexadapt.solving.request import Request
from convexadapt.types import Array, Duals, Point, Sense

# Where rounding keeps a constraint from holding to the tolerance, an answer this near is still
# of use. It is called inaccurate.
LARGEST_VIOLATION = 1e-3


@dataclass(frozen=True)
class Trial:
    """What one run gave, before we check it: a path's ``candidate``, or a solver's ``answer``."""

    solver: str
    strategy: Literal["direct", "structured"]
    reason: str
    claimed: str
    iterations: int | None
    compile_seconds: float
    solve_seconds: float
    candidate: Candidate | None = None
    answer: ConicAnswer | None = None
    history: tuple[Round, ...] = ()


@dataclass(frozen=True)
class Verdict:
    """The record of an attempt, its solution if that is nearly feasible, and the raw answer."""

    attempt: Attempt
    solution: Solution | None = None
    answer: ConicAnswer | None = None

    @property
    def is_final(self) -> bool:
        return self.attempt.status not in ("inaccurate", "failed")


class Judge:
    """Judges the trials of one program, and remembers the best bound among them.

    Attributes:
        certifier: The program's own, which may be ``derived`` itself.
        derived: That of the whole formulation. It does no work until it is asked.
    """

    def __init__(self, program: Program, request: Request) -> None:
        self.program, self.request = program, request
        self.certifier = program._own_certifier()
        self.is_derived = isinstance(self.certifier, DerivedCertifier)
        self.derived = program._derived_certifier()
        if isinstance(self.certifier, DerivedCertifier):
            self.derived = self.certifier

    @cached_property
    def sense(self) -> Sense:
        if self.is_derived and not isinstance(self.derived.problem, Dual):
            return "minimise" if self.derived.sign == 1 else "maximise"
        return self.program.sense

    @cached_property
    def evidence(self) -> Evidence:
        program = self.program
        exact = program.formulation_is_exact
        return Evidence(
            self.derived, self.request, program.solver_scaling, exact, program._natural_scale
        )

    @property
    def unbounded_message(self) -> str:
        return "The objective is unbounded. Add a constraint."

    @property
    def can_derive(self) -> bool:
        """False for an approximation, and for a dual, whose bound is on the wrong side."""
        if not (self.program.formulation_is_exact and self.evidence.is_exact):
            return False
        return self.derived.sign == (1 if self.sense == "minimise" else -1)

    def verdict(self, trial: Trial, began: float) -> Verdict:
        answer = trial.answer
        if answer is None or not answer.has_point:
            verdict = self._of_candidate(trial, trial.candidate)
        elif self.is_derived:
            verdict = self._by_evidence(trial, answer)
        else:
            verdict = self._of_values(trial, self.evidence.point_of(answer.x), answer.y)
            if (
                not verdict.is_final
                and self.can_derive
                and not self.certifier.bound_is_part_of_answer
            ):
                verdict = self._with_evidence(trial, answer, verdict)
        return replace(verdict, attempt=replace(verdict.attempt, seconds=perf_counter() - began))

    def entries(self, point: Point, duals: Duals) -> dict[str, Array]:
        """The point, repaired where the program knows how, with the entries that follow from it."""
        if self.is_derived:
            following = self.program._dependent_entries(self.derived.variables, point, duals)
            return {**point, **{name: x for name, x in following.items() if name not in point}}
        return {name: np.asarray(x) for name, x in self.certifier.repair(point).items()}

    def own_certificate(self, entries: Point, duals: Duals, violation: float) -> Certificate:
        """By a hand-written certifier, and by the derived bound if a better one is in hand."""
        certifier = self.certifier
        bound = certifier.bound(entries, duals)
        objective = float(certifier.objective(entries))
        certificate = Certificate(
            objective=objective,
            bound=None if bound is None else float(bound),
            scale=float(certifier.scale(objective)),
            violation=float(violation),
            scope=certifier.scope,
            sense=self.sense,
            stationarity=certifier.stationarity(entries, duals),
            violation_cost=certifier.violation_cost(entries, duals),
        )
        return self.with_derived_bound(certificate)

    def with_derived_bound(self, certificate: Certificate) -> Certificate:
        if "evidence" not in vars(self) or not self.can_derive:
            return certificate
        return certificate.with_bound(self.derived.sign * self.evidence.findings.bound)

    def _by_evidence(self, trial: Trial, answer: ConicAnswer) -> Verdict:
        evidence, tol = self.evidence, self.request.tol
        point = evidence.examine(answer)
        certificate = evidence.certificate(point)
        best = evidence.findings.best
        assert best is not None
        if certificate.status(tol) != "optimal" and best.point is not point:
            # An earlier run's point may have lacked only this run's bound.
            earlier = evidence.certificate(best.point)
            if earlier.status(tol) == "optimal":
                point, certificate = best.point, earlier
        scope = self.program._natural_scope()
        if scope and evidence.is_exact:
            certificate = replace(certificate, scope=f"{scope}; {certificate.scope}")
        duals, sensitivities = self._multipliers(evidence.findings.y)
        entries = self.entries(point, duals)
        candidate = Candidate(entries, duals | self._conic_duals(), sensitivities)
        return self._concluded(trial, candidate, certificate, certificate.violation)

    def _with_evidence(self, trial: Trial, answer: ConicAnswer, first: Verdict) -> Verdict:
        """The hand-written check has failed, so repair the run and derive a bound from it too."""
        scale = None if first.solution is None else first.solution.certificate.scale
        values = self.evidence.examine(answer, scale)
        verdict = self._of_values(trial, values, answer.y)
        if verdict.solution is None:
            return first
        verdict.solution.duals.update(_without_diverged(self._conic_duals()))
        return verdict

    def _conic_duals(self) -> dict[str, Array]:
        multipliers = self.evidence.findings.multipliers
        return {} if multipliers is None else {CONIC_MULTIPLIERS: multipliers.packed()}

    def _multipliers(self, y: Array | None) -> tuple[dict[str, Array], dict[str, Array]]:
        """The duals and the sensitivities. A dual's or an approximation's are not the program's."""
        assert y is not None
        self.derived.reduction.leave_duals(y)
        problem = self.derived.problem
        return read_duals(problem), read_sensitivities(problem) if self.can_derive else {}

    def _of_values(self, trial: Trial, values: Point, y: Array) -> Verdict:
        duals, sensitivities = self._multipliers(y)
        point = self.certifier.read_answer(values, duals)
        return self._of_candidate(trial, Candidate(point, duals, sensitivities))

    def _of_candidate(self, trial: Trial, candidate: Candidate | None) -> Verdict:
        if candidate is None or not all(np.isfinite(x).all() for x in candidate.point.values()):
            return Verdict(_failed_attempt(trial), answer=trial.answer)
        point = {name: as_value(value) for name, value in candidate.point.items()}
        duals = _without_diverged(candidate.duals)
        entries = self.entries(point, duals)
        if self.is_derived:  # a user's own algorithm, on a program with no check of its own
            self.evidence.settle()
            certificate = self.evidence.certificate(entries)
        else:
            certificate = self.own_certificate(entries, duals, self.certifier.violation(entries))
        is_unmoved = all(entries.get(name) is value for name, value in point.items())
        violation = certificate.violation if is_unmoved else self.certifier.violation(point)
        repaired = Candidate(entries, duals, candidate.sensitivities)
        return self._concluded(trial, repaired, certificate, float(violation))

    def _concluded(
        self, trial: Trial, candidate: Candidate, certificate: Certificate, violation: float
    ) -> Verdict:
        """``violation`` is that of the point before its repair."""
        tol = self.request.tol
        attempt = replace(_failed_attempt(trial), gap=certificate.gap, violation=violation)
        if not is_usable(certificate, tol):
            return Verdict(attempt, answer=trial.answer)
        status = certificate.status(tol)
        if status == "unchecked" and trial.claimed not in (cp.OPTIMAL, "finished"):
            status = "inaccurate"  # with no bound, the solver's own doubt is all that we have
        solution = Solution(
            entries=dict(candidate.point),
            duals=_without_diverged(candidate.duals),
            status=status,
            certificate=certificate,
            solver=trial.solver,
            strategy=trial.strategy,
            attempts=(),
            history=trial.history,
            sensitivities=Sensitivities(candidate.sensitivities),
            _conic_answer=trial.answer,
        )
        return Verdict(replace(attempt, status=status), solution, trial.answer)


def is_usable(certificate: Certificate, tol: float) -> bool:
    """Whether an answer is near enough to feasible to be returned at all."""
    is_near = certificate.violation <= max(tol, LARGEST_VIOLATION)
    return bool(is_near and np.isfinite(certificate.objective))


def _without_diverged(duals: Duals) -> dict[str, Array]:
    """Multipliers that are not finite, or too large for ``certify`` to take, prove nothing."""
    return {label: as_value(y) for label, y in duals.items() if np.all(np.abs(y) <= LARGEST_VALUE)}


def _failed_attempt(trial: Trial) -> Attempt:
    return Attempt(
        solver=trial.solver,
        strategy=trial.strategy,
        reason=trial.reason,
        claimed=trial.claimed,
        status="failed",
        seconds=0.0,
        iterations=trial.iterations,
        compile_seconds=trial.compile_seconds,
        solve_seconds=trial.solve_seconds,
        history=trial.history,
    )
