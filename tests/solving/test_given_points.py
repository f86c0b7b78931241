"""A point that a user gives may hold a solver's noise, and no more."""

import cvxpy as cp
import numpy as np
import pytest

from convexadapt.model.problem import ProblemProgram
from tests.solving.toys import minimum

#: Limits on ``x`` with a demand ``d``, and in units of it, a point that meets them and one not.
DEMANDS = {
    "difference": (lambda x, d: [x[0] - x[1] >= d], [1, 0, 0], [0, 0, 0]),
    "chain": (lambda x, d: [x[0] >= d, x[1] >= x[0]], [1, 1, 0], [1, 0, 0]),
    "norm": (lambda x, d: [cp.norm(x[1:] + d) <= x[0]], [2, 0, 0], [0, 0, 0]),
    "second-order": (lambda x, d: [cp.SOC(x[0], x[1:] + d)], [2, 0, 0], [0, 0, 0]),
    "power": (lambda x, d: [cp.PowCone3D(x[0], x[1], x[2] + d, 0.5)], [1, 1, 0], [0, 0, 0]),
    "exponential": (lambda x, d: [cp.ExpCone(x[0] + d, x[1] + d, x[2])], [0, 0, 3], [0, 0, 0]),
    "semidefinite": (lambda x, d: [cp.diag(x) >> d * np.eye(3)], [1, 1, 1], [0, 0, 0]),
}


@pytest.mark.parametrize("kind", DEMANDS)
@pytest.mark.parametrize(("budget", "demand"), [(1e8, 1e-3), (1e12, 1), (1, 1e-9)])
def test_a_solver_s_huge_answer_excuses_no_violation_of_a_given_point(kind, budget, demand):
    limits, meets, misses = DEMANDS[kind]
    x, cost = cp.Variable(3, nonneg=True, name="x"), cp.Variable(nonneg=True, name="cost")
    program = ProblemProgram(minimum(cost, cp.sum(x) + cost <= budget, *limits(x, demand)))
    assert program.certify(x=demand * np.array(meets), cost=0).status() == "optimal"
    assert program.certify(x=demand * np.array(misses), cost=0).violation > 0.1


@pytest.mark.parametrize("budget", [1e2, 1e3, 1e5, 3e6, 1e7])
@pytest.mark.parametrize("demand", [1, 1e-6])
def test_no_budget_lets_a_given_point_miss_a_hundredth_of_a_demand(budget, demand):
    x = cp.Variable(3, nonneg=True, name="x")
    limits = [cp.sum(x) <= budget * demand, x[0] >= demand, x[1] >= x[0]]
    program = ProblemProgram(minimum(x[2], *limits))
    assert program.certify(x=[demand, 0.99 * demand, 0]).status() == "inaccurate"


#: Limits with no constant, and in any unit, a point that meets them and one that does not.
CONES = {
    "inequality": (lambda x: x[0] >= x[1], [1, 1, 0], [0, 1, 0]),
    "equation": (lambda x: x[0] == x[1] + x[2], [2, 1, 1], [1, 1, 1]),
    "norm": (lambda x: cp.norm(x[1:]) <= x[0], [5, 3, 4], [4, 3, 4]),
    "second-order": (lambda x: cp.SOC(x[0], x[1:]), [5, 3, 4], [4, 3, 4]),
    "power": (lambda x: cp.PowCone3D(*x, 0.5), [1, 4, 2], [1, 4, 3]),
    "exponential": (lambda x: cp.ExpCone(*x), [1, 1, 3], [1, 1, 1]),
    "semidefinite": (lambda x: cp.bmat([[x[0], x[2]], [x[2], x[1]]]) >> 0, [1, 4, 2], [1, 4, 3]),
}


@pytest.mark.parametrize("kind", CONES)
@pytest.mark.parametrize(("unit", "spare"), [(500, 0), (1e-3, 0), (1, 1e11)])
def test_a_budget_that_is_the_only_constant_excuses_no_violation(kind, unit, spare):
    limit, meets, misses = CONES[kind]
    x, rest = cp.Variable(3, nonneg=True, name="x"), cp.Variable(2, nonneg=True, name="rest")
    program = ProblemProgram(minimum(rest[0], cp.sum(x) + cp.sum(rest) <= 1e12, limit(x)))
    assert program.certify(x=unit * np.array(meets), rest=[0, spare]).status() == "optimal"
    assert program.certify(x=unit * np.array(misses), rest=[0, spare]).violation > 1e-4


@pytest.mark.parametrize("unit", [1, 1e4, 1e8])
def test_a_given_point_may_hold_noise_beside_its_own_large_entries(unit):
    x = cp.Variable(2, name="x")
    program = ProblemProgram(minimum(cp.norm(x - unit * np.array([1, -1])), x >= 0))
    assert program.certify(x=unit * np.array([1, -1e-9])).status() == "optimal"


def test_a_given_point_may_hold_a_solver_s_noise_where_the_optimum_is_zero():
    x = cp.Variable(3, nonneg=True, name="x")
    program = ProblemProgram(minimum(x[2], cp.sum(x) <= 1e10, x[0] >= x[1]))
    assert program.certify(x=[0, 1e-9, 0]).status() == "optimal"


def test_a_given_point_s_own_huge_entries_excuse_no_violation():
    x = cp.Variable(3, nonneg=True, name="x")
    program = ProblemProgram(minimum(x[2], cp.sum(x) <= 1e10, x[0] - x[1] >= 1e-3))
    assert program.certify(x=[3e9, 3e9, 0]).violation > 0.1
    unlimited = ProblemProgram(minimum(x[2], x[0] >= x[1], x[1] >= 1))
    assert unlimited.certify(x=[1e7, 1e7 + 1, 0]).violation > 0.1


def test_a_given_point_need_not_meet_the_mean_of_a_centred_column_to_its_own_digits():
    x = cp.Variable(2, name="x")
    program = ProblemProgram(minimum(cp.sum_squares(x - [0, 2]), x[0] - x[1] == 3e-13))
    assert program.certify(x=[1, 1 + 1e-12]).status() == "optimal"


@pytest.mark.parametrize("small", [lambda x: 1e-9 * x[0], lambda x: 1e-9 * cp.sum_squares(x)])
def test_a_term_with_a_tiny_weight_asks_no_more_digits_of_a_given_point(small):
    x, z = cp.Variable(2, name="x"), cp.Variable(name="z")
    program = ProblemProgram(minimum(-z, small(x) + z <= 1, x >= 0, x <= 1))
    assert program.certify(x=[0.5, 0.5], z=1 + 1e-9).status() == "optimal"


def test_weights_that_are_a_sum_still_cancel_the_offset_of_timestamps():
    a, b = cp.Variable(6, nonneg=True, name="a"), cp.Variable(6, nonneg=True, name="b")
    times, weights = 1.7e9 + 10 * np.arange(6), a + b
    program = ProblemProgram(minimum(cp.sum(b), cp.sum(weights) == 1, times @ weights <= times[1]))
    assert program.certify(a=np.eye(6)[2], b=np.zeros(6)).violation > 0.1


def test_an_infinite_limit_in_a_sum_leaves_the_other_entries_their_range():
    u, v = cp.Variable(2, name="u"), cp.Variable(2, name="v")
    limit = cp.max(u + v - np.array([1, np.inf])) <= 0
    program = ProblemProgram(minimum(cp.sum_squares(u - 2) + cp.sum_squares(v - 1), limit))
    assert program.certify(u=[1 + 1e-12, 2], v=[0, 1]).status() == "optimal"


def test_a_cone_with_an_empty_vector_limits_its_scalar():
    x = cp.Variable(2, name="x")
    program = ProblemProgram(minimum(x[0] + cp.abs(x[1]), cp.SOC(x[0], x[:0])))
    assert program.certify(x=[0, 0]).status() == "optimal"
    assert program.certify(x=[-1, 0]).violation > 0.1


@pytest.mark.parametrize("large", [1, 1e5])
@pytest.mark.parametrize("cone", ["rotated", "power"])
def test_a_geometric_mean_of_zero_may_be_missed_by_noise_and_no_more(cone, large):
    u, v, w = (cp.Variable(name=name) for name in "uvw")
    limit = cp.PowCone3D(u, v, w, 0.5) if cone == "power" else cp.RSOC(u, v, cp.hstack([w]))
    program = ProblemProgram(minimum(u + v, limit, u >= large))
    assert program.certify(u=large, v=-1e-12, w=0).status() == "optimal"
    assert program.certify(u=large, v=0, w=1e-12).status() == "optimal"
    assert program.certify(u=large, v=0, w=1e-3).violation > 1e-4
    assert program.certify(u=large, v=-1e-3, w=0).violation > 1e-4
