"""Violations and scales, at points that are given by hand."""

import cvxpy as cp
import numpy as np
import pytest

from convexadapt.certify.derived import Assessment, DerivedCertifier, violation_cost
from convexadapt.certify.scale import GapScale
from convexadapt.certify.sizes import variable_sizes
from convexadapt.errors import InputError
from tests.solving.toys import minimum

#: A constraint on a vector of three, a point on its boundary, and the way out.
CONSTRAINTS = {
    "equation": (lambda x: cp.sum(x) == 6, [1, 2, 3], [1, 0, 0]),
    "no constant": (lambda x: x[0] + x[1] <= x[2], [1, 2, 3], [1, 0, 0]),
    "norm": (lambda x: cp.norm(x) <= 3, [1, 2, 2], [0, 1, 0]),
    "a zero limit": (lambda x: cp.log_sum_exp(x) <= 0, np.log([0.2, 0.3, 0.5]), [0, 0, 1]),
    "domain": (lambda x: cp.sqrt(x[0] - x[1]) >= -1, [1, 1, 1], [0, 1, 0]),
    "cone": (lambda x: cp.SOC(x[0], x[1:]), [5, 3, 4], [-1, 0, 0]),
    "rotated": (lambda x: cp.RSOC(x[0], x[1], x[2:]), [1, 2, 2], [0, 0, 1]),
    "non-positive": (lambda x: non_positive(cp.sum(x) - 6), [1, 2, 3], [1, 0, 0]),
    "exponential": (lambda x: cp.ExpCone(x[0], x[1], x[2]), [1, 1, np.e], [1, 0, 0]),
    "power": (lambda x: cp.PowCone3D(x[0], x[1], x[2], 0.25), [16, 1, 2], [0, 0, 1]),
    "matrix": (lambda x: cp.bmat([[x[0], x[1]], [x[1], x[2]]]) >> 0, [1e9, 1, 1e-9], [0, 1, 0]),
}


def non_positive(expression):
    with pytest.warns(match="deprecated"):
        return cp.NonPos(expression)


def assess(build, value, unit=1.0):
    x = cp.Variable(3, name="x")
    problem = minimum(0, build(x / unit))
    return DerivedCertifier(lambda: problem).assess({"x": unit * np.array(value, float)})


@pytest.mark.parametrize("unit", [1, 1e-9, 1e9])
@pytest.mark.parametrize("name", CONSTRAINTS)
def test_a_violation_follows_the_excess_in_any_units(name, unit):
    build, edge, outwards = CONSTRAINTS[name]
    assert assess(build, edge, unit).violation == 0
    for length in (1e-9, 1e-3):
        found = assess(build, edge + length * np.array(outwards), unit).violation
        assert length / 50 < found < 50 * length


@pytest.mark.parametrize("axis", [0, 1])
def test_each_of_several_rotated_cones_is_checked(axis):
    X = np.moveaxis(np.array([[0.0, 2, 4], [0, 2, 4]]), 0, axis)

    def build(t):
        return cp.RSOC(t, np.full(3, 2.0), X, axis=axis)

    assert assess(build, [0, 2, 8]).violation == 0
    for outside in ([-1, 2, 8], [0, 1, 8], [0, 2, 4]):
        assert assess(build, outside).violation > 0.05


def test_an_unknown_kind_of_constraint_does_not_pass_for_met():
    with pytest.raises(InputError, match="SvecPSD cannot be checked"):
        assess(lambda x: cp.constraints.SvecPSD(x, 2), [-1, 0, -1])


def test_an_offset_that_cancels_within_a_row_hides_nothing():
    assert assess(lambda x: x[1] - x[0] >= 800, [1.7e9, 1.7e9 + 700, 0]).violation > 0.05
    assert assess(lambda x: cp.norm(x - 1.7e9) <= 1, np.full(3, 1.7e9 + 1)).violation > 0.1


def test_a_steep_curve_does_not_hide_its_excess():
    P = np.array([[1e12, -1e12], [-1e12, 1e12 + 41]])
    for limit in (lambda x: 1, lambda x: x[2]):
        assert assess(lambda x, t=limit: cp.quad_form(x[:2], P) <= t(x), [1, 1, 1]).violation > 0.9


#: Ways to write ``x_2^2 <= x_0 x_1``.
MEANS = {
    "rotated": lambda x: cp.RSOC(x[0], x[1] / 2, x[2:]),
    "power": lambda x: cp.PowCone3D(x[0], x[1], x[2], 0.5),
    "many factors": lambda x: cp.PowConeND(x[:2], x[2], np.array([0.5, 0.5])),
}


@pytest.mark.parametrize("unit", [1, 1e6, 1e15])
@pytest.mark.parametrize("cone", MEANS)
def test_a_large_factor_of_a_geometric_mean_excuses_no_miss(cone, unit):
    assert assess(MEANS[cone], [unit, 1 / unit, 1]).violation == 0
    assert assess(MEANS[cone], [unit, 1 / unit, 1.1]).violation > 0.01


def test_a_tiny_violation_leaves_much_in_doubt_whether_it_is_linear_or_curved():
    linear = assess(lambda x: cp.norm1(x) <= 3, [1, 1, 1 + 1e-10])
    curved = assess(lambda x: cp.norm(x) <= 3, [1, 2, 2 + 1e-10])
    assert curved.doubt > 1e-5 and linear.doubt > 1e-5


def test_a_nearly_feasible_answer_is_charged_up_to_a_feasible_one():
    answer = Assessment(91.0, 1e-7, gain=1e-9, doubt=1.0)
    assert violation_cost(answer, Assessment(197.7, 0.0), scale=200) == pytest.approx(106.7)
    assert violation_cost(answer, Assessment(91.0, 0.0), scale=200) == 0
    assert violation_cost(answer, answer, scale=200) == 200


def test_a_variable_at_zero_takes_its_size_from_the_rows_that_it_is_in():
    x = cp.Variable(4)
    problem = minimum(0, x[0] + x[1] == 2e-6, x[2] == 1e3 * x[1], x[3] >= 0)
    form = DerivedCertifier(lambda: problem).reduction.form
    sizes = variable_sizes(form, np.array([2e-6, 0, 1e-20, 0]))
    assert sizes == pytest.approx([2e-6, 4e-6 / 3, 2e-3 / 3, 0])


@pytest.mark.parametrize("objective", [0, 1e-12, -3, 1e9])
def test_the_scale_is_never_above_the_usual_one_and_narrowing_never_widens_it(objective):
    scale = GapScale(constant=1e9 - 1, floor=1e5, variation=1e20)
    assert 1 <= scale(objective) <= max(abs(objective), 1)
    assert scale.narrowed(1e30, 1e30)(objective) == scale(objective)
    assert scale.narrowed(0.5, 0.1)(objective) <= 0.5


def test_a_variables_declared_limits_do_not_change_the_range_of_a_constraint():
    violations = []
    for attributes in ({}, {"bounds": [[1000, 10], [2000, 5000]]}, {"nonneg": True}):
        x = cp.Variable(2, name="x", **attributes)
        problem = minimum(0, x[0] - x[1] <= 0, cp.sum(x) <= 3001)
        point = np.array([1500.1, 1500])
        found = DerivedCertifier(lambda problem=problem: problem).assess({"x": point}, point)
        violations.append(found.violation)
    assert violations == pytest.approx([violations[0]] * 3, rel=0.5)  # limits lend sizes
    assert violations[0] > 1e-5
