"""A huge factor on a switch that is closed excuses no flow, however the limit is written."""

import cvxpy as cp
import numpy as np
import pytest

import convexadapt as ca
from convexadapt.certify.derived import DerivedCertifier
from convexadapt.conic.solvers import ConicAnswer
from convexadapt.model.problem import ProblemProgram
from convexadapt.solving.evidence import Evidence
from convexadapt.solving.request import Request
from tests.solving.toys import minimum, outcome

#: Ways to hold the flow ``x`` to zero wherever the capacity ``c`` is zero.
LIMITS = {
    "sum": lambda x, c: cp.sum(x) <= c,
    "norm": lambda x, c: cp.norm(x) <= c,
    "factor": lambda x, c: 2 * (x[0] - c) <= 0,
    "divisor": lambda x, c: (cp.norm(x) - c) / 3 <= 0,
    "atom": lambda x, c: cp.max(x - c) <= 0,
    "stacked": lambda x, c: cp.hstack([x[0] - c, -x[1]]) <= 0,
    "second-order": lambda x, c: cp.SOC(c, x),
    "rotated": lambda x, c: cp.RSOC(c, c, x),
    "power": lambda x, c: cp.PowCone3D(c, c, x[0], 0.5),
    "exponential": lambda x, c: cp.ExpCone(x[0], x[0], c),
    "semidefinite": lambda x, c: cp.bmat([[c, x[0]], [x[0], c]]) >> 0,
    "ordered": lambda x, c: cp.diag(x) << c * np.eye(2),
}

#: A switch as a function of ``z``, and a point at which it is closed.
SWITCHES = {
    "at zero": (lambda z: z[0], [0, 1]),
    "at one": (lambda z: 1 - z[0], [1, 0]),
    "at a tie": (lambda z: z[0] - z[1], [0.5, 0.5]),
}


def variables():
    return cp.Variable(2, nonneg=True, name="x"), cp.Variable(2, nonneg=True, name="z")


def assert_never_met(problem):
    found = outcome(problem)
    assert not isinstance(found, ca.Solution) or found.status == "inaccurate"


def assert_no_flow(program, closed):
    assert program.certify(x=[0, 0], z=closed).status() == "optimal"
    assert program.certify(x=[0.1, 0], z=closed).violation > 0.01


@pytest.mark.parametrize(("unit", "big"), [(1, 1e6), (1, 1e12), (1e-9, 1)])
@pytest.mark.parametrize("switch", SWITCHES)
@pytest.mark.parametrize("limit", LIMITS)
def test_no_flow_of_a_given_point_passes_a_closed_switch(limit, switch, unit, big):
    (x, z), (opening, closed) = variables(), SWITCHES[switch]
    capacity = LIMITS[limit](unit * x, big * opening(z))
    assert_no_flow(ProblemProgram(minimum(x[1], capacity, cp.sum(z) == 1)), closed)


#: Limits in which no sum, as it is written, shows that the switch is closed at ``z = (1, 1)``.
EXPANDED = {
    "row": lambda x, z, big: x[0] + big * z[0] <= big,
    "two switches": lambda x, z, big: x[0] + big * z[0] + big * z[1] <= 2 * big,
    "norm": lambda x, z, big: cp.norm(x) + big * z[0] <= big,
    "tie": lambda x, z, big: x[0] + big * z[0] <= big * z[1],
    "atom": lambda x, z, big: x[0] + big * cp.abs(z[0]) <= big,
    "product": lambda x, z, big: np.array([1, 0, big, 0]) @ cp.hstack([x, z]) <= big,
    "tie in a product": lambda x, z, big: np.array([1, 0, big, -big]) @ cp.hstack([x, z]) <= 0,
    "maximum": lambda x, z, big: cp.maximum(x[0], big * (z[0] - z[1])) <= 0,
}


@pytest.mark.parametrize("big", [1e9, 1e12])
@pytest.mark.parametrize("limit", EXPANDED)
def test_a_switch_is_closed_even_if_its_product_is_multiplied_out(limit, big):
    x, z = variables()
    program = ProblemProgram(minimum(x[1], EXPANDED[limit](x, z, big), z <= 1))
    assert program.certify(x=[0, 0], z=[1, 1]).status() == "optimal"
    assert program.certify(x=[4, 0], z=[1, 1]).status() == "inaccurate"


@pytest.mark.parametrize("factor", [1, 1e-9])
@pytest.mark.parametrize("opening", [cp.square, lambda t: cp.norm(cp.hstack([t, 0]))])
def test_a_switch_inside_an_atom_meets_no_demand(opening, factor):
    x, z = variables()
    limit = factor * x[0] + factor * 1e9 * opening(z[0]) <= factor * 1e9
    with pytest.raises(ca.InfeasibleError):
        ca.solve(minimum(x[0], limit, z >= 1, x >= 4))


@pytest.mark.parametrize("big", [1e9, 1e12])
def test_a_switch_inside_a_product_of_atoms_meets_no_demand(big):
    x, z = cp.Variable(20, nonneg=True), cp.Variable(2, nonneg=True)
    limit = np.array([1, big]) @ cp.square(cp.hstack([x[0], z[0]])) <= big
    assert_never_met(minimum(x[0], limit, cp.sum(z) == 1, z[1] <= 0, x >= 4))
    assert_never_met(minimum(z[0], np.array([1, big]) @ cp.square(z) <= big, z >= [4, 1]))


def bordered(corner, column):
    corner, column = np.full((1, 1), corner), column[:, None]
    return cp.bmat([[corner, column.T], [column, np.eye(column.size)]])


#: Ways to write ``|v|^2 <= budget``.
BUDGETS = {
    "squares": lambda v, budget: cp.sum_squares(v) <= budget,
    "sum of atoms": lambda v, budget: cp.sum(cp.square(v)) <= budget,
    "norm": lambda v, budget: cp.norm(v) <= np.sqrt(budget),
    "second-order": lambda v, budget: cp.SOC(cp.Constant(np.sqrt(budget)), v),
    "rotated": lambda v, budget: cp.RSOC(cp.Constant(budget / 2), cp.Constant(1), v),
    "semidefinite": lambda v, budget: bordered(budget, v) >> 0,
}


@pytest.mark.parametrize("size", [2, 11])
@pytest.mark.parametrize("budget", BUDGETS)
def test_a_budget_that_one_entry_uses_up_leaves_none_for_another(budget, size):
    x = cp.Variable(size, name="x")
    limit = BUDGETS[budget](cp.multiply(np.geomspace(1, 1e6, size), x), 1e12)
    problem = minimum(-x[0], limit, x[-1] >= 1, x[0] <= 4)
    solution = outcome(problem)
    assert solution.status == "inaccurate" or solution.objective == pytest.approx(0, abs=1e-5)
    overspent = np.r_[4, np.zeros(size - 2), 1]
    assert ProblemProgram(problem).certify(x=overspent).status() == "inaccurate"


def test_a_switch_that_is_an_entry_of_the_flow_s_own_variable_meets_no_demand():
    flow, switch = cp.Variable(20, nonneg=True)[:2]
    assert_never_met(minimum(flow, flow + 1e9 * cp.square(switch) <= 1e9, switch >= 1, flow >= 4))


def test_a_switch_is_closed_in_a_problem_with_no_constant_to_give_it_a_size():
    x, z = variables()
    limit = np.array([1, -1e9]) @ cp.hstack([x[0], z[0]]) <= 0
    assert_no_flow(ProblemProgram(minimum(x[1], limit)), [0, 0])


def test_a_switch_that_is_held_closed_does_not_open_by_the_tolerance():
    x, z = variables()
    program = ProblemProgram(minimum(x[1], x[0] <= 1e9 * (1 - z[0]), z >= 1))
    assert program.certify(x=[4, 0], z=[1 - 5e-9, 1]).status() == "inaccurate"


@pytest.mark.parametrize("limit", ["divisor", "second-order", "rotated", "ordered"])
def test_a_demand_on_a_closed_switch_is_never_met(limit):
    x, z = variables()
    closed = [LIMITS[limit](x, 1e12 * (1 - z[0])), cp.sum(z) == 1, z[1] <= 0]
    assert_never_met(minimum(x[0], x[0] >= 4, *closed))


def test_a_repaired_point_is_not_judged_by_the_size_of_the_point_that_it_came_from():
    x, z = variables()
    problem = minimum(x[0], x[0] >= 4, cp.SOC(1e12 * (1 - z[0]), x), cp.sum(z) == 1, z[1] <= 0)
    derived = DerivedCertifier(lambda: problem)
    evidence = Evidence(derived, Request(None, "direct", 1e-6, np.inf, {}))
    far_out = derived.reduction.placed({"x": np.array([4, 2e6]), "z": np.array([1.0, 0])})
    point = evidence.examine(ConicAnswer("optimal", far_out, np.zeros(len(evidence.form.b))))
    assert evidence.certificate(point).violation > 1e-6


def test_a_tiny_coefficient_in_one_row_asks_no_more_digits_of_another():
    x, target = cp.Variable(2), 1e9 * np.array([1, 2])
    limits = [cp.square(x[0] - 0.7 * x[1]) <= 0, x[0] + 1e-12 * x[1] <= 1e10]
    solution = ca.solve(minimum(cp.norm(x - target), *limits))
    distance = 4e8 / np.hypot(1, 0.7)
    assert (solution.status, solution.objective) == ("optimal", pytest.approx(distance, rel=1e-3))
