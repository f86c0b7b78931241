"""The check that needs nothing but a program's ``formulate()``.

An answer is judged on the objective and the constraints as the user wrote them. The bound comes
from the conic form, and holds whatever the answer is.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import cvxpy as cp
import numpy as np

from convexadapt.certify.bound import Multipliers, dual_bound
from convexadapt.certify.certificate import Certificate
from convexadapt.certify.certifier import Certifier
from convexadapt.certify.feasibility import excess, violation
from convexadapt.certify.fitted_sizes import all_sizes
from convexadapt.certify.ranges import Neighbours
from convexadapt.certify.rays import is_improving_ray
from convexadapt.certify.sizes import strict_sizes, variable_sizes, without_hidden_terms
from convexadapt.certify.tolerances import (
    ABSOLUTE_SIZE,
    DOUBT,
    EVALUATION_ROUNDING,
    FAR_VIOLATION,
    RAY_FALL,
    STEP,
    STEP_COUNT,
)
from convexadapt.conic.expressions import (
    Values,
    added_constant,
    named_variables,
    value_of,
    values_by_id,
    with_domains,
)
from convexadapt.conic.reduction import Reduction
from convexadapt.types import Array, Duals, Point, Shapes

#: Among a solution's ``duals``, the conic form's own, if the bound rests on those.
CONIC_MULTIPLIERS = "conic form"


@dataclass(frozen=True)
class Assessment:
    """What one point is worth.

    Attributes:
        value: The objective, negated if it is maximised.
        violation: The largest violation of a constraint or of a domain.
        gain: The excesses times their multipliers: what they gain in ``value``, to first order.
        doubt: The share of the scale that the violations leave in doubt beyond first order.
    """

    value: float
    violation: float
    gain: float = 0.0
    doubt: float = 0.0

    def ceiling(self, scale: float) -> float:
        """How high the optimum can be. Unless the point is feasible, this is an estimate."""
        if not (np.isfinite(self.value) and np.isfinite(self.doubt)):
            return np.inf
        return self.value + max(self.gain, self.doubt * scale)


def violation_cost(answer: Assessment, other: Assessment, scale: float) -> float:
    """What ``answer`` may have gained by its violations.

    A nearly feasible point can be far better than the optimum. So the optimum must be shown to be
    as low, either by the answer itself or by some ``other`` point that is feasible.
    """
    return max(min(answer.ceiling(scale), other.ceiling(scale)) - answer.value, 0.0)


@dataclass(frozen=True, eq=False)
class DerivedCertifier(Certifier):
    """Checks answers against the problem that ``formulate`` returns, which is called once.

    Attributes:
        required: The entries that an answer must have, if those are fewer than all the variables.
    """

    formulate: Callable[[], cp.Problem]
    required: Callable[[], Shapes | None] = lambda: None

    @cached_property
    def problem(self) -> cp.Problem:
        return self.formulate()

    @cached_property
    def reduction(self) -> Reduction:
        return Reduction(self.problem)

    @cached_property
    def variables(self) -> dict[str, cp.Variable]:
        return named_variables(self.problem)

    @cached_property
    def constraints(self) -> list[cp.Constraint]:
        """The problem's own, and then the domains of its atoms and variables."""
        return with_domains(self.problem.constraints, self.problem.objective.expr)

    @cached_property
    def shapes(self) -> Shapes:
        every = {name: variable.shape for name, variable in self.variables.items()}
        required = self.required()
        return required if required and required.items() <= every.items() else every

    @property
    def scope(self) -> str:
        return "the program as formulated, by a bound derived from its conic form"

    @property
    def sign(self) -> int:
        return -1 if isinstance(self.problem.objective, cp.Maximize) else 1

    @cached_property
    def constant(self) -> float:
        """The objective's constant term as it was written, negated if it is maximised."""
        return self.sign * added_constant(self.problem.objective.expr)

    def read_answer(self, values: Point, duals: Duals) -> Point:
        return values

    def objective(self, point: Point) -> float:
        values = values_by_id(self.variables, point)
        return value_of(self.problem.objective.expr, values).item().real

    def violation(self, point: Point) -> float:
        return self.assess(point).violation

    def scale(self, objective: float) -> float:
        """With no conic answer at hand, ``scale.gap_scale`` has no floor to offer."""
        return abs(objective) or 1.0

    def bound(self, point: Point, duals: Duals) -> float | None:
        multipliers = self.multipliers(duals)
        if multipliers is None or not self.reduction.is_exact:
            return None
        bound = dual_bound(self.reduction.form, multipliers)
        return self.sign * bound if np.isfinite(bound) else None

    def multipliers(self, duals: Duals) -> Multipliers | None:
        """The conic form's multipliers, if ``duals`` holds some of the right size."""
        if CONIC_MULTIPLIERS not in duals:
            return None
        return Multipliers.unpacked(self.reduction.form, np.ravel(duals[CONIC_MULTIPLIERS]).real)

    def assess(
        self,
        point: Point,
        x: Array | None = None,
        multipliers: Sequence[Array] = (),
        narrower: Callable[[], Sequence[Array]] = lambda: (),
        is_given: bool = False,
    ) -> Assessment:
        """Evaluate the problem at a point.

        Args:
            x: An answer to the conic form, which gives sizes to variables that are near zero.
            multipliers: Those of the problem's constraints, in their order.
            narrower: Further steps in the conic form's variables. They can only narrow a range.
            is_given: Whether the point is any but the best that we found. It gets ``strict_sizes``.
        """
        values = values_by_id(self.variables, point)

        @cache
        def point_sets() -> list[list[Values]]:
            sizes = None if x is None else self._sizes(x, point if is_given else None)
            return [self._moved(values, steps) for steps in self._steps(values, sizes, narrower)]

        neighbours = Neighbours(point_sets, ABSOLUTE_SIZE if is_given else 0.0)
        worst = self._off_pattern(point, values)
        gain = 0.0
        for position, constraint in enumerate(self.constraints):
            found = violation(constraint, values, neighbours)
            worst = max(worst, found)
            if found and position < len(multipliers):
                gain += _first_order_gain(multipliers[position], excess(constraint, values))
        return Assessment(self.sign * self.objective(point), worst, gain, DOUBT * worst)

    def holds_exactly(self, point: Point) -> bool:
        """Whether the point meets every constraint with no allowance for rounding."""
        values = values_by_id(self.variables, point)
        return not any(excess(constraint, values).any() for constraint in self.constraints)

    def certificate(
        self, answer: Assessment, other: Assessment, bound: float, scale: float
    ) -> Certificate:
        """Put the verdict together, from two results of ``assess`` and one of ``dual_bound``.

        ``other`` is the point with the lowest ceiling that is known, which may be ``answer``.
        """
        return Certificate(
            objective=self.sign * answer.value,
            bound=self.sign * bound if np.isfinite(bound) else None,
            scale=scale,
            violation=answer.violation,
            scope=self.scope,
            sense="minimise" if self.sign == 1 else "maximise",
            violation_cost=violation_cost(answer, other, scale),
        )

    def is_unbounded(self, start: Point, ray: Array, ray_low: Array) -> bool:
        """Whether ``start`` is feasible, and the objective falls without end along the ray.

        The ray is checked on the conic form, and then followed in the problem as it was written.
        """
        form = self.reduction.form
        first = self.assess(start)
        # No tolerance here: from a nearly feasible point, an infeasible problem may have a ray.
        if not (self.reduction.is_exact and first.violation <= EVALUATION_ROUNDING):
            return False
        if not is_improving_ray(form, ray, ray_low):
            return False
        value = first.value if np.isfinite(first.value) else 0.0  # it may be on a domain's edge
        fall = RAY_FALL * max(abs(value), 1.0)
        step = self.reduction.step(ray * fall / -(form.q @ ray))
        far = self.assess({name: start[name] + step[name] for name in self.variables})
        return far.violation <= FAR_VIOLATION and far.value <= value - fall / 2

    def _steps(
        self, values: Values, sizes: Array | None, narrower: Callable[[], Sequence[Array]]
    ) -> Iterator[list[Values]]:
        """Sets of random steps, in each of which a variable moves by ``STEP`` of its size."""
        rng = np.random.default_rng(0)
        if sizes is None:
            yield [
                {key: STEP * np.abs(v) * rng.normal(size=v.shape) for key, v in values.items()}
                for _ in range(STEP_COUNT)
            ]
            return
        for steps in (STEP * sizes * rng.normal(size=(STEP_COUNT, len(sizes))), narrower()):
            if len(steps):
                yield [values_by_id(self.variables, self.reduction.step(step)) for step in steps]

    def _sizes(self, x: Array, given: Point | None) -> Array:
        """The sizes of the conic form's variables near ``x``. A ``given`` point's are stricter."""
        form = self.reduction.form
        if given is None:
            reached = variable_sizes(form, x)
            sizes = all_sizes(form, x, reached)
        else:
            reached = strict_sizes(form, x, self._caps(given))
            sizes = without_hidden_terms(form, x, all_sizes(form, x, reached))
        # In a curved cone, a size that is only a guess could hide a large violation.
        is_curved = form.absolute_A[form.cones.linear :].sum(axis=0) > 0
        return np.where(is_curved & (reached == 0), np.abs(x), sizes)

    def _caps(self, point: Point) -> Array:
        """``max(ABSOLUTE_SIZE, largest entry)`` of each variable, placed in the conic form."""
        filled = {}
        for name, variable in self.variables.items():
            cap = np.abs(point[name]).max(initial=ABSOLUTE_SIZE)
            filled[name] = np.full(variable.shape, complex(cap, cap))  # both parts, if it has two
        caps = self.reduction.placed(filled)
        return np.where(caps > 0, caps, np.inf)  # CVXPY's own variables have none

    @staticmethod
    def _moved(values: Values, steps: Sequence[Values]) -> list[Values]:
        return [{key: value + step[key] for key, value in values.items()} for step in steps]

    def _off_pattern(self, point: Point, values: Values) -> float:
        """How far a value is from its variable's declared symmetry or zeros, for its size."""
        worst = 0.0
        for name, variable in self.variables.items():
            given = np.reshape(point[name], variable.shape)
            distance = np.abs(given - values[variable.id]).max(initial=0)
            if distance:
                worst = max(worst, float(distance / np.abs(given).max()))
        return worst


@np.errstate(over="ignore")
def _first_order_gain(multipliers: Array, excesses: Array) -> float:
    """Row by row, or for cones, which have several multipliers each, by Cauchy and Schwarz."""
    excesses = np.nan_to_num(excesses, nan=np.inf)
    if multipliers.size == excesses.size:
        return float(np.abs(multipliers) @ excesses)
    return float(np.linalg.norm(multipliers) * np.linalg.norm(excesses))
