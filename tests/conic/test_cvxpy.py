"""What we rely on beyond CVXPY's public interface, for which its version has an upper limit."""

import tomllib
from importlib import metadata
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest

from convexadapt.conic.expressions import domain_of, value_of, values_by_id
from convexadapt.conic.reduction import Reduction
from convexadapt.conic.solvers import solve_form
from tests.solving.toys import minimum


def test_no_later_minor_version_is_allowed_than_the_one_that_these_tests_ran_on():
    project = tomllib.loads(Path(__file__).parents[2].joinpath("pyproject.toml").read_text())
    [requirement] = [r for r in project["project"]["dependencies"] if r.startswith("cvxpy")]
    major, minor = map(int, metadata.version("cvxpy").split(".")[:2])
    assert requirement.endswith(f",<{major}.{minor + 1}")


def test_a_matrix_is_laid_out_as_its_upper_triangle_with_no_scaling():
    M = np.array([[1.0, 2, 3], [2, 4, 5], [3, 5, 6]])
    form = Reduction(minimum(0, M + cp.Variable() * np.eye(3) >> 0)).form
    assert form.b.tolist() == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    "attributes",
    [{kind: True} for kind in ("PSD", "hermitian", "diag", "complex", "imag", "nonneg")]
    + [{"bounds": [0, 1]}, {"symmetric": True, "bounds": [0, 1]}],
)
def test_a_point_is_placed_where_its_values_came_from(attributes):
    X = cp.Variable((3, 3), **attributes)
    reduction = Reduction(minimum(cp.sum(cp.abs(X - 1))))
    x = np.random.default_rng(0).random(len(reduction.form.q))
    own = np.concatenate(list(reduction.columns(X)))
    placed = reduction.placed(reduction.values(x))
    assert placed[own] == pytest.approx(x[own])
    assert not np.delete(placed, own).any()


def test_a_square_is_a_rotated_cone():
    form = Reduction(minimum(0, cp.square(cp.Variable()) <= 5)).form
    assert form.cones.rotated == [0]
    assert np.diff(form.A.indptr)[-3:].tolist() in ([1, 0, 1], [0, 1, 1])


@pytest.mark.parametrize("extra", [lambda x: 0, lambda x: cp.perspective(cp.square(x), nonneg())])
def test_multipliers_and_rows_go_back_to_their_constraints(extra):
    X = cp.Variable((2, 2), symmetric=True)
    C = np.array([[2.0, 1], [1, 3]])
    problem = minimum(cp.trace(C @ X) + extra(cp.Variable()), X >> 0, cp.trace(X) == 1)
    reduction = Reduction(problem)
    reduction.leave_duals(solve_form(reduction.form, "CLARABEL", {}).y)
    least = np.linalg.eigvalsh(C)[0]
    assert problem.constraints[0].dual_value == pytest.approx(C - least * np.eye(2), abs=1e-6)
    assert [len(reduction.rows()[each.id]) for each in problem.constraints] == [3, 1]


def nonneg():
    return cp.Variable(nonneg=True)


def test_an_expression_has_cvxpys_value_and_domain_while_its_variable_is_left_alone():
    x, point = cp.Variable(3), np.array([1.0, 2, 3])
    expression = cp.sum(cp.inv_pos(x)) - cp.log_det(cp.diag(x)) + cp.quad_form(x, np.eye(3) + 1)
    ours = value_of(expression, values_by_id({"x": x}, {"x": point}))
    assert x.value is None
    x.value = point
    assert ours == pytest.approx(expression.value)
    assert len(domain_of(expression)) == len(expression.domain)
