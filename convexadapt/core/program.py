"""The base of every program."""

import dataclasses
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import cvxpy as cp
import numpy as np

from convexadapt.core import formulation
from convexadapt.core.certificate import Certificate
from convexadapt.core.errors import InputError
from convexadapt.core.paths import StructuredPath
from convexadapt.core.types import Duals, Point, Sense
from convexadapt.core.validation import as_array

if TYPE_CHECKING:
    from convexadapt.core.constraints import Convex, Linear


class Program(ABC):
    """An optimisation problem as immutable data.

    A subclass needs only ``formulate``: dispatch then solves it, with the status ``"unchecked"``.
    Add ``bound`` and the status becomes a verdict on the gap. The other hooks have defaults that
    work through CVXPY; the package's methods override them with NumPy, so that a check is quick and
    shares no code with the formulation.
    """

    @abstractmethod
    def formulate(self) -> cp.Problem:
        """A new ``cvxpy.Problem``, with named variables and labelled constraints."""

    def certify(self, *, duals: Duals | None = None, **entries: Any) -> Certificate:
        """Check any answer, given by the names of its entries.

        The answer is repaired to feasibility and the objective is evaluated there; ``violation``
        says how far off it was. Entries that follow from the others are recomputed. ``duals``, such
        as a solution's, can tighten the bound; wrong ones can only loosen it.
        """
        if missing := [name for name in self.shapes if name not in entries]:
            raise InputError(f"certify needs {', '.join(f'{name}=' for name in missing)}.")
        point = {name: as_array(entries[name], name, shape) for name, shape in self.shapes.items()}
        repaired = self.repair(point)
        if unknown := [name for name in entries if name not in repaired]:
            raise InputError(f"{unknown[0]!r} is not an entry. There are {', '.join(repaired)}.")
        checked = {label: as_array(value, label) for label, value in (duals or {}).items()}
        return self._certificate(repaired, checked, self.violation(point))

    def subject_to(self, *constraints: "Linear | Convex") -> "Program":
        """A new program with these constraints as well."""
        from convexadapt.core.constrained import ConstrainedProgram

        return ConstrainedProgram(self, constraints)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the program to a file that ``load`` reads. It holds data only, never code."""
        from convexadapt.core.storage import save

        save(self, path)

    # The certificate.

    @cached_property
    def sense(self) -> Sense:
        return "maximise" if isinstance(self.formulate().objective, cp.Maximize) else "minimise"

    @cached_property
    def shapes(self) -> Mapping[str, tuple[int, ...]]:
        """The entries that determine an answer, with their shapes."""
        variables = formulation.named_variables(self.formulate())
        return {name: variable.shape for name, variable in variables.items()}

    def violation(self, point: Point) -> float:
        """The largest relative violation of a constraint."""
        problem = self._formulated_at(point)
        sides = [side for part in (problem.objective, *problem.constraints) for side in part.args]
        domains = [rule for side in sides for rule in side.domain]
        return formulation.largest_violation([*problem.constraints, *domains])

    def repair(self, point: Point) -> Point:
        """A feasible point near ``point``, with any entries that follow from it."""
        return point

    def objective(self, point: Point) -> float:
        """The objective at a repaired point."""
        return float(self._formulated_at(point).objective.value)

    def bound(self, point: Point, duals: Duals) -> float | None:
        """A value that no feasible point improves on, whatever ``point`` and ``duals`` hold."""
        return None

    def tilted_bound(self, point: Point, duals: Duals, costs: Point) -> float | None:
        """``bound`` for the objective made worse by ``sum(costs[name] * entry)`` over ``costs``.

        It lets added constraints into the bound. ``None`` means that there is no such bound.
        """
        return None

    def scale(self, objective: float) -> float:
        """The reference against which a gap is judged, given the objective that was reached."""
        return max(1.0, abs(objective))

    def stationarity(self, point: Point, duals: Duals) -> float | None:
        """For a non-convex program, the relative first-order residual."""
        return None

    @property
    def scope(self) -> str:
        """What the bound covers."""
        return "the program as formulated"

    # Dispatch.

    def structured_paths(self, linear: "Sequence[Linear]" = ()) -> Sequence[StructuredPath]:
        """The paths that solve this program under the added constraints ``linear``, best first."""
        return ()

    @property
    def direct_size(self) -> float:
        """Roughly how many non-zero coefficients ``formulate`` writes. Zero if it is not known."""
        return 0

    @property
    def solver_scaling(self) -> float:
        """A factor on the objective, for the solver alone, that makes its slopes of order one."""
        return 1.0

    @property
    def formulation_is_exact(self) -> bool:
        """False if ``formulate`` gives only a relaxation or a local model of the program."""
        return True

    def read_answer(self, values: Point, duals: Duals) -> Point:
        """The entries in ``shapes``, from the values of the formulation's variables."""
        return {name: np.reshape(values[name], shape) for name, shape in self.shapes.items()}

    def expressions(self, variables: Mapping[str, cp.Variable]) -> Mapping[str, cp.Expression]:
        """The entries that a user may constrain, in terms of the formulation's variables."""
        return {name: variables[name] for name in self.shapes if name in variables}

    @property
    def constrainable(self) -> Mapping[str, tuple[int, ...]]:
        """The shapes of ``expressions``."""
        return self.shapes

    # Plumbing.

    def _certificate(self, repaired: Point, duals: Duals, violation: float) -> Certificate:
        objective = float(self.objective(repaired))
        bound, scope = self._scoped_bound(repaired, duals)
        return Certificate(
            objective=objective,
            bound=None if bound is None else float(bound),
            scale=float(self.scale(objective)),
            violation=float(violation),
            scope=scope,
            sense=self.sense,
            stationarity=self.stationarity(repaired, duals),
        )

    def _scoped_bound(self, point: Point, duals: Duals) -> tuple[float | None, str]:
        return self.bound(point, duals), self.scope

    def _formulated_at(self, point: Point) -> cp.Problem:
        problem = self.formulate()
        formulation.assign(formulation.named_variables(problem), point)
        return problem

    def _set(self, **fields: Any) -> None:
        """Replace fields by their validated values, in a frozen dataclass's ``__post_init__``."""
        self.__dict__.update(fields)

    def __getstate__(self) -> dict[str, Any]:
        # Cached kernel matrices are far larger than the data that they come from.
        return {
            name: value
            for name, value in self.__dict__.items()
            if not isinstance(getattr(type(self), name, None), cached_property)
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if dataclasses.is_dataclass(self):
            for value in state.values():
                if isinstance(value, np.ndarray):
                    value.flags.writeable = False

    def __repr__(self) -> str:
        fields: Sequence[Any] = dataclasses.fields(self) if dataclasses.is_dataclass(self) else ()
        shown = (f"{field.name}={_brief(getattr(self, field.name))}" for field in fields)
        return f"{type(self).__name__}({', '.join(shown)})"


def _brief(value: Any) -> str:
    shape = getattr(value, "shape", ())
    if shape:
        return f"<{' x '.join(map(str, shape))}>"
    if isinstance(value, tuple) and len(value) > 8:
        return f"<{len(value)} items>"
    return f"{value:.6g}" if isinstance(value, float) else repr(value)
