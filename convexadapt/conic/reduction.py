"""From a ``cvxpy.Problem`` to its conic form, and from an answer to that back again."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.binary_operators import MulExpression
from cvxpy.reductions.solvers.conic_solvers.scs_conif import SCS
from scipy import sparse

from convexadapt.conic.expressions import as_value, by_rows, named_variables
from convexadapt.conic.form import Cones, ConicForm, as_csr, triangle
from convexadapt.conic.quadratic_forms import require_nearly_convex, without_large_forms
from convexadapt.conic.reuse import remember
from convexadapt.conic.rewriting import require_convex, rewritten
from convexadapt.conic.standard import StandardForm, with_rotated_cones
from convexadapt.errors import InputError
from convexadapt.types import Array, Point

#: From this many rows on, a matrix of variables can make the default compiler the slower one.
TALL = 1500
_SIGNS = ("nonneg", "nonpos", "pos", "neg")


class _Unscaled(SCS):
    """SCS's layout, without the factor ``sqrt(2)`` in a matrix, which would round the data."""

    PSD_SQRT2_SCALING = False

    def name(self) -> str:
        return "CONVEXADAPT"


_UNSCALED = _Unscaled()  # CVXPY keeps a compiled problem for as long as the solver is the same


class Reduction:
    """CVXPY's reduction of ``problem``. ``form`` minimises ``sign`` times its objective.

    Attributes:
        is_exact: False if the form only approximates the problem, and so bounds nothing.
    """

    def __init__(self, problem: cp.Problem) -> None:
        require_convex(problem)
        self.problem = problem
        self.variables = named_variables(problem)
        self.sign = -1 if isinstance(problem.objective, cp.Maximize) else 1
        equivalent, self.is_exact = rewritten(problem)
        equivalent, large_forms = without_large_forms(equivalent)
        self._data, self._chain, self._inverse = _problem_data(equivalent, _UNSCALED)
        form = _form(self._data, self._inverse, ConicForm)
        for variable, M in large_forms:
            form = self._plus_quadratic(form, variable, self.sign * M)
        # CVXPY expects a matrix's own entries as its multipliers, scaled as it scaled the rows.
        is_off_diagonal = _off_diagonal_rows(form.cones)
        self._dual_factors = np.where(is_off_diagonal, 0.5, 1)
        self.form, self._rotation = with_rotated_cones(form)
        if not self.form.is_convex:
            require_nearly_convex(self.form.P)
        if problem.parameters():
            remember(problem, self.form)

    def values(self, x: Array) -> dict[str, Array]:
        """The problem's variables, by name."""
        found = self._solution(x, np.zeros(len(self.form.b))).primal_vars
        return {name: as_value(found[variable.id]) for name, variable in self.variables.items()}

    def placed(self, point: Point) -> Array:
        """The inverse of ``values``, with zeros for the variables of CVXPY's own making."""
        x = np.zeros(len(self.form.q))
        # Each entry learns its place, counted from one. A conjugate's is negative.
        for name, places in self.step(np.arange(1.0, len(x) + 1)).items():
            for part in (np.real, np.imag):
                numbers, entries = part(places).ravel(), part(point[name]).ravel()
                x[numbers[numbers > 0].astype(int) - 1] = entries[numbers > 0]
        return x

    def step(self, dx: Array) -> dict[str, Array]:
        """A difference of two points, which ``values`` would clip to the variables' limits."""
        found = self.values(dx)
        for name, variable in self.variables.items():
            has_limits = any(variable.attributes[kind] for kind in _SIGNS)
            has_limits |= variable.attributes["bounds"] is not None
            if has_limits and variable.sparse_idx is None:
                columns = next(self.columns(variable))
                if columns is not None and len(columns) == variable.size:
                    found[name] = dx[columns].reshape(variable.shape, order="F")
        return found

    def leave_duals(self, y: Array) -> None:
        """Leave the multipliers in the problem's constraints, as ``solve`` does."""
        y = (y @ self._rotation) * self._dual_factors * (self._data["b"] != np.inf)
        found = self._solution(np.zeros(len(self.form.q)), y).dual_vars
        for constraint in self.problem.constraints:
            if constraint.id in found:
                constraint.save_dual_value(found[constraint.id])

    def rows(self) -> dict[int, Array]:
        """The form's rows for each constraint, by its id, without those that define its atoms."""
        inverse, found, start = self._inverse[-1], {}, 0
        for constraint in inverse[SCS.EQ_CONSTR] + inverse[SCS.NEQ_CONSTR]:
            found[constraint.id] = np.arange(start, start + constraint.size)
            start += constraint.size
        renamed = self._chain.compose_constr_id_map()
        nothing = np.zeros(0, dtype=int)
        return {c.id: found.get(renamed.get(c.id, c.id), nothing) for c in self.problem.constraints}

    def columns(self, variable: cp.Variable) -> Iterator[range | None]:
        """Where a variable lies in the form. A complex one has a real and an imaginary part."""
        compiled = self._data[cp.settings.PARAM_PROB]
        # CVXPY puts new variables in the place of those with attributes.
        for key in self._chain.compose_var_id_map().get(variable.id, [variable.id]):
            first = compiled.var_id_to_col.get(key)
            yield None if first is None else range(first, first + compiled.id_to_var[key].size)

    def _plus_quadratic(self, form: ConicForm, variable: cp.Variable, M: Array) -> ConicForm:
        """``form`` with ``x'Mx`` added to its objective."""
        (columns,) = self.columns(variable)
        assert columns is not None
        block = by_rows(2 * M)
        starts = np.pad(block.indptr, (columns.start, len(form.q) - columns.stop), mode="edge")
        added = sparse.csr_array((block.data, block.indices + columns.start, starts), form.P.shape)
        P = as_csr(form.P + added)
        _require_finite(P.data)
        return replace(form, P=P)

    def _solution(self, x: Array, y: Array) -> Any:
        info = {"status_val": 1, "pobj": 0.0, "solve_time": 0, "setup_time": 0, "iter": 0}
        return self._chain.invert({"x": x, "y": y, "info": info}, self._inverse)


def scs_form(problem: cp.Problem) -> StandardForm:
    """The problem as CVXPY hands it to SCS."""
    data, _, inverse = _problem_data(rewritten(problem)[0], cp.SCS)
    return _form(data, inverse, StandardForm)


def _off_diagonal_rows(cones: Cones) -> Array:
    found = np.zeros(len(cones.blocks), dtype=bool)
    for kind, rows, _ in cones.groups:
        if kind == "psd":
            i, j = triangle(rows.shape[1])
            found[rows[:, i != j]] = True
    return found


def _problem_data(problem: cp.Problem, solver: Any) -> Any:
    try:
        try:
            return problem.get_problem_data(solver, canon_backend=_compiler(problem))
        except cp.SolverError:  # SCS's form needs a constraint, so it gets one that always holds
            padded = cp.Problem(problem.objective, [*problem.constraints, cp.Constant(0) <= 1])
            return padded.get_problem_data(solver)
    except MemoryError:
        raise
    except Exception as error:  # each of CVXPY's atoms refuses in its own way
        raise InputError(f"CVXPY cannot bring the problem to conic form: {error}") from error


def _compiler(problem: cp.Problem) -> str | None:
    """CVXPY's default, unless that would take time and memory quadratic in a matrix's rows.

    It does for a tall matrix of variables times a constant, which is also how it writes a maximum
    or a log-sum-exp along the rows.
    """
    nodes = [problem.objective, *problem.constraints]
    while nodes:
        node = nodes.pop()
        if isinstance(node, MulExpression | cp.max | cp.min | cp.log_sum_exp):
            for shape in (node.shape, *(arg.shape for arg in node.args if not arg.is_constant())):
                is_matrix = len(shape) == 2 and min(shape) > 1
                if is_matrix and max(shape) >= TALL and not node.is_constant():
                    return cp.settings.COO_CANON_BACKEND
        nodes.extend(getattr(node, "args", ()))
    return None


def _form(data: dict[str, Any], inverse: Any, kind: type[Any]) -> Any:
    dims, n = data["dims"], len(data["c"])
    # A limit of infinity is no constraint. The row stays, empty, to keep the others' places.
    unlimited = data["b"] == np.inf
    unlimited[: dims.zero] = False
    unlimited[dims.zero + dims.nonneg :] = False
    A = as_csr(data["A"])
    A.data[np.repeat(unlimited, np.diff(A.indptr))] = 0
    form = kind(
        as_csr(data.get("P", (n, n))),
        data["c"],
        float(np.sum(inverse[-1][cp.settings.OFFSET])),
        as_csr(A),
        np.where(unlimited, 1.0, data["b"]),
        Cones(dims.zero, dims.nonneg, dims.soc, dims.psd, dims.exp, dims.p3d),
    )
    _require_finite(form.P.data, form.q, form.constant, form.A.data, form.b)
    return form


def _require_finite(*parts: Array | float) -> None:
    if not all(np.isfinite(part).all() for part in parts):
        raise InputError("The problem's data holds NaN or infinity. Drop or impute such values.")
