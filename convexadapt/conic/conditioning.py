"""Find an equivalent conic problem that has no units or offsets."""

import numpy as np

from convexadapt.certify.box import simple_box
from convexadapt.conic.changes import FAR, Conditioned
from convexadapt.conic.equilibration import equilibrate
from convexadapt.conic.form import ConicForm
from convexadapt.conic.offsets import elimination, offset_fit
from convexadapt.conic.reuse import kept_for
from convexadapt.conic.sizes import excess_at_origin, likely_size
from convexadapt.types import Array


def condition(form: ConicForm) -> Conditioned:
    """An equivalent problem whose data and likely answer are of order one."""
    return at_unit_size(centred_and_equilibrated(form))


def correction_to(form: ConicForm, x: Array) -> Conditioned:
    """The problem in the step from ``x``, at the size of what ``x`` leaves to be done.

    This is iterative refinement. It reaches an optimum such as ``x = b`` to the last bit.
    """
    moved = Conditioned(form).changed(origin=x)
    return at_unit_size(_equilibrated(moved, is_balanced=True)).without_huge_numbers()


def at_unit_size(problem: Conditioned) -> Conditioned:
    return problem.for_size(likely_size(problem.form))


def centred_and_equilibrated(form: ConicForm) -> Conditioned:
    """All of ``condition`` but its last step. It is enough to tell whether there are offsets."""
    problem = _without_offsets_in_the_matrix(Conditioned(form))
    # In |w|^2 <= uv, the constants in w say how to weigh u against v. An offset in the variables
    # would falsify those, so that scaling waits until the origin has been moved.
    scaled = _equilibrated(problem, is_balanced=False)
    kept = kept_for(form)
    if kept is not None and not scaled.has_offsets:
        kept["equilibration"] = scaled.changes[0].rows, scaled.changes[0].columns
    centred = _centred(scaled)
    if centred is not None or form.cones.rotated:
        scaled = _equilibrated(centred or scaled, is_balanced=True)
    return _without_fixed_cost(scaled)


def is_known_to_lack_offsets(form: ConicForm) -> bool:
    """A quick test for a problem whose matrix had none in an earlier solve, so only vectors can."""
    kept = kept_for(form) or {}
    if "equilibration" not in kept:
        return False
    rows, columns = kept["equilibration"]
    scaled = Conditioned(form).changed(rows=rows, columns=columns)
    return _centred(scaled) is None and not _without_fixed_cost(scaled).has_offsets


def _without_offsets_in_the_matrix(problem: Conditioned) -> Conditioned:
    """Centre a feature on the intercept, and a constraint on an equation such as a fixed sum."""
    form = problem.form
    by_column = form.A.tocsc()
    columns = elimination(by_column.T, form.A.T, len(form.q), shortest=3)
    if columns is not None:
        problem = problem.changed(columns=columns.T, removes_offset=True)
        by_column = problem.form.A.tocsc()
    rows = elimination(problem.form.A, by_column, form.cones.zero, shortest=2)
    if rows is not None:
        problem = problem.changed(rows=rows, removes_offset=True)
    return problem


def _equilibrated(problem: Conditioned, is_balanced: bool) -> Conditioned:
    """If ``is_balanced``, the two heads of a rotated cone are also scaled against each other."""
    groups = problem.form.cones.groups
    heads = [rows[:, 0] for kind, rows, _ in groups if kind == "rotated" and is_balanced]
    rows, columns = equilibrate(problem.form, np.concatenate([np.zeros(0, dtype=int), *heads]))
    return problem.changed(rows=rows, columns=columns)


def _centred(problem: Conditioned) -> Conditioned | None:
    """The problem with its origin moved to where the constraints are, if that is far away."""
    form, cones = problem.form, problem.form.cones
    distance = excess_at_origin(form).max(initial=0)
    if not distance:
        return None
    rows = np.arange(len(form.b))
    slack = np.where((cones.zero <= rows) & (rows < cones.linear), form.b, 0)
    # A residual that the quadratic term penalises must not take the offset.
    A = form.A.copy()
    A.data[form.P.diagonal()[A.indices] > 0] = 0
    A.eliminate_zeros()
    # A loose limit spoils the fit. First leave out the huge ones, then all that the origin meets.
    has_variables = np.diff(form.A.indptr) > 0
    near, unmet = has_variables & (slack <= FAR * distance), has_variables & (slack <= 0)
    for kept in [near] if (near == unmet).all() else [near, unmet]:
        origin = offset_fit(A[kept], form.b[kept])
        if origin is not None:
            return problem.changed(origin=np.clip(origin, *simple_box(form)), removes_offset=True)
    return None


def _without_fixed_cost(problem: Conditioned) -> Conditioned:
    """Drop the bulk of the costs if the equations fix it, as a fixed sum does an offset."""
    form, equations = problem.form, problem.form.cones.zero
    involved = np.bincount(form.A.indices[: form.A.indptr[equations]], minlength=len(form.q)) > 0
    if not form.q[involved].any():
        return problem
    fitted = offset_fit(form.A[:equations].T.tocsr(), -form.q)
    if fitted is None:
        return problem
    return problem.changed(
        multipliers=np.r_[fitted, np.zeros(len(form.b) - len(fitted))], removes_offset=True
    )
