"""Problems on which a verdict about the conic form, or about a nearby one, would be false."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest

import convexadapt as ca
from convexadapt.model.problem import ProblemProgram
from tests.solving.toys import assert_optimum, minimum, outcome


@dataclass(frozen=True)
class Near(ca.Program):
    centre: float
    name: str | None = None

    def formulate(self):
        x, t = cp.Variable(name="x"), cp.Variable(name=self.name)
        return minimum(t, cp.abs(x - self.centre) <= t)


def test_a_sum_shares_no_variable_by_a_name_that_we_invented():
    solution = assert_optimum(Near(0) + 3 * Near(1), 1)
    assert list(solution.parts.values()) == pytest.approx([1, 0], abs=1e-6)
    nested = (Near(0) + Near(1)).subject_to(ca.Linear("x", [1], upper=9)) + 3 * Near(2)
    assert_optimum(nested, 3)
    assert_optimum(Near(0).subject_to(ca.Linear("x", [1], upper=9)) + 3 * Near(1), 1)
    assert_optimum(Near(0, "t") + 3 * Near(1, "t"), 2)  # the user's own name is shared


def test_a_sum_shares_no_second_variable_of_one_name():
    @dataclass(frozen=True)
    class Twice(ca.Program):
        centre: float

        def formulate(self):
            x, t = cp.Variable(name="x"), cp.Variable(name="x")
            return minimum(0 * x + t, cp.abs(x - self.centre) <= t)

    assert_optimum(Twice(0) + 3 * Twice(1), 1)


def test_a_path_solves_the_users_own_formulation():
    @dataclass(frozen=True, eq=False)
    class Limited(ca.Program):
        a: np.ndarray

        def formulate(self):
            x = cp.Variable(2, name="x")
            return cp.Problem(cp.Maximize(cp.sum(x)), [x <= 1 + self.a * np.array([2, 3])])

    path = ca.solve_path(Limited(np.zeros(2)), a=[np.full(2, a) for a in (-1.0, 0.0, 1.0)])
    assert [solution.objective for solution in path] == pytest.approx([-3, 2, 7])


@pytest.mark.parametrize("wrap", [np.asarray, cp.psd_wrap])
@pytest.mark.parametrize("limit", [np.inf, 0.1])
def test_a_gram_matrix_of_raw_years_keeps_its_small_pivots(wrap, limit):
    years = np.arange(2010.0, 2025)
    X, b = np.vander(years, 3), cp.Variable(3, name="b")
    centred = np.vander(years - 2017, 3)  # the leading coefficient is the same for these
    optimum = np.sqrt(np.linalg.inv(centred.T @ centred)[0, 0])
    ellipsoid = cp.quad_form(b, wrap(X.T @ X)) <= 1
    solution = assert_optimum(cp.Problem(cp.Maximize(b[0]), [ellipsoid, b[0] <= limit]), optimum)
    assert solution.certificate.bound >= optimum * (1 - 1e-9)
    assert np.sum((X @ b.value) ** 2) <= 1 + 1e-6


def test_a_row_is_not_met_because_its_terms_are_large():
    X = np.vander(np.arange(2010.0, 2025), 3)

    class Ellipsoid(ca.Program):
        def formulate(self):
            b = cp.Variable(3, name="b")
            return cp.Problem(cp.Maximize(b[0]), [cp.quad_form(b, X.T @ X) <= 1])

    far_out = 6.4 * ca.solve(Ellipsoid())["b"] + [0, 0, 0.1]
    assert Ellipsoid().certify(b=far_out).violation > 0.9


def reciprocal_by_matrix(x):
    t = cp.Variable()
    return t, [cp.bmat([[x, 1], [1, t]]) >> 0]


def reciprocal_by_cone(x):
    t = cp.Variable()
    return t, [cp.SOC(x + t, cp.hstack([2, x - t]))]


#: Ways to write 1 / x, each with the constraints that it needs.
RECIPROCALS = {
    "rotated": lambda x: (cp.inv_pos(x), []),
    "power": lambda x: (cp.power(x, -1, approx=False), []),
    "exponential": lambda x: (cp.exp(-cp.log(x)), []),
    "semidefinite": reciprocal_by_matrix,
    "second-order": reciprocal_by_cone,
}


@pytest.mark.parametrize("limit", [1e4, 1e8])
@pytest.mark.parametrize("cone", RECIPROCALS)
def test_a_wide_range_in_any_cone_keeps_its_optimum(cone, limit):
    x = cp.Variable(name="x")
    reciprocal, constraints = RECIPROCALS[cone](x)
    solution = outcome(minimum(limit * reciprocal, x >= 1, x <= limit, *constraints))
    assert (solution.certificate.bound or 0) <= 1 + 1e-12
    if cone != "second-order" or limit < 1e8:  # there x + t has no digit of t left
        assert (solution.status, solution.objective) == ("optimal", pytest.approx(1, 2e-6))


def test_a_poor_point_in_a_wide_range_is_not_certified():
    class Reciprocal(ca.Program):
        def formulate(self):
            x = cp.Variable(name="x")
            return minimum(1e8 * cp.inv_pos(x), x >= 1, x <= 1e8)

    assert Reciprocal().certify(x=2e6).gap == pytest.approx(49)


def test_a_distant_feasible_point_is_no_infeasibility():
    x, y = cp.Variable(), cp.Variable()
    assert_optimum(minimum(y, cp.square(x) + x <= y, x >= 1e8), 1e16 + 1e8)
    assert_optimum(minimum(x, cp.geo_mean(cp.hstack([x, y])) >= 1e6, y <= 1e-4), 1e16)
    assert_optimum(minimum(1, cp.geo_mean(cp.hstack([x, y])) >= 1e6, y <= 1e-4), 1)
    assert_optimum(minimum(cp.exp(x), x >= 40), np.exp(40))


def chained(t):
    s, u = cp.Variable(), cp.Variable()
    return cp.inv_pos(u) + t - s, [s <= t, u <= t]


#: Objectives that approach zero and never reach it.
UNATTAINED = RECIPROCALS | {
    "decay": lambda t: (cp.exp(-t), []),
    "hyperbola": lambda t: (cp.norm(cp.hstack([t, 1])) - t, []),
    "chained": chained,
}


@pytest.mark.parametrize("solver", ["CLARABEL", "SCS"])
@pytest.mark.parametrize("name", UNATTAINED)
def test_an_infimum_that_is_not_attained_gets_no_bound_above_it(name, solver):
    objective, constraints = UNATTAINED[name](cp.Variable())
    solution = outcome(minimum(objective, *constraints), ca.Solver(solver, **LIMITS[solver]))
    assert (solution.certificate.bound or 0) <= 0


LIMITS = {"CLARABEL": {}, "SCS": {"max_iters": 2000}}


@pytest.mark.parametrize("growing", [cp.sqrt, cp.log, lambda t: cp.power(t, 0.1, approx=False)])
def test_an_objective_that_grows_slowly_without_end_gets_no_bound(growing):
    found = outcome(cp.Problem(cp.Maximize(growing(cp.Variable()))), "CLARABEL")
    assert isinstance(found, ca.SolverFailedError) or found.certificate.bound is None


@pytest.mark.parametrize("p", [6, 10, 6.0])
@pytest.mark.parametrize("approx", [True, False])
def test_an_even_power_has_no_domain(p, approx):
    t = cp.Variable()
    powers = cp.power(t - np.array([1, 2, 3]), p, approx=approx)
    assert_optimum(minimum(cp.sum(powers)), 2)
    assert_optimum(minimum(t, powers[2] <= 1), 2)


def test_an_even_power_of_a_curved_expression_of_either_sign_is_refused():
    with pytest.raises(ca.InputError, match="not convex"):
        ca.solve(minimum((cp.square(cp.Variable()) - 1) ** 6))


def test_an_exponent_is_not_rounded_to_a_fraction():
    t, p = cp.Variable(), 1.0004
    assert_optimum(minimum(t**p, t >= 1000), 1000**p)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_a_false_claim_of_convexity_is_refused(unit):
    x, P = cp.Variable(2), unit * np.diag([1.0, -1.0])
    for problem in [
        minimum(cp.quad_form(x, cp.psd_wrap(P)), cp.abs(x) <= 1),
        minimum(cp.quad_form(x, P, assume_PSD=True), cp.abs(x) <= 1),
        minimum(x[0], cp.quad_form(x, cp.psd_wrap(P)) <= unit, cp.abs(x) <= 1),
        cp.Problem(cp.Maximize(-cp.quad_form(x, cp.psd_wrap(P))), [cp.abs(x) <= 1]),
    ]:
        with pytest.raises(ca.InputError, match="not semidefinite"):
            ca.solve(problem)


def test_a_slightly_indefinite_matrix_is_charged_to_the_bound():
    x, P = cp.Variable(2), cp.psd_wrap(np.array([[1, 1 + 1e-5], [1 + 1e-5, 1]]))
    boxed = outcome(minimum(cp.quad_form(x, P), cp.abs(x) <= 1000, x <= 1000, x >= -1000))
    assert boxed.certificate.bound <= -20  # the optimum, at (1000, -1000)
    assert outcome(minimum(cp.quad_form(x, P))).certificate.bound is None


def balancing(columns, means):
    p = cp.Variable(len(columns), name="p")
    return cp.Problem(cp.Maximize(cp.sum(cp.entr(p))), [columns.T @ p == means, cp.sum(p) == 1])


def with_rows(columns, means):
    n = len(columns)
    rows = ca.Linear("weights", columns.T / n, lower=means, upper=means)
    line = np.linspace(0, 1, n)[:, None]
    return ca.KMMProgram(line, line + 0.3, ridge=1, eps=0).subject_to(rows)


@pytest.mark.parametrize("build", [balancing, with_rows, ca.CalibrationProgram])
@pytest.mark.parametrize("origin", [1e5, 1e7, 1.7e9])
def test_nearly_collinear_rows_are_met_together_or_the_answer_is_inaccurate(build, origin):
    rng = np.random.default_rng(0)
    t, target = np.round(rng.uniform(-600, 600, 100)), np.round(rng.normal(100, 200, 100))

    def moments(shift):
        columns, wanted = (np.column_stack([x + shift, (x + shift) ** 2]) for x in (t, target))
        return build(columns, wanted.mean(axis=0))

    solution = outcome(moments(origin))
    if solution.status == "optimal":
        assert solution.objective == pytest.approx(ca.solve(moments(0)).objective, rel=1e-4)
    assert solution.status == "optimal" or origin > 1e5


@pytest.mark.parametrize("loss", [cp.sum_squares, cp.norm1, cp.norm, lambda r: cp.sum(cp.huber(r))])
@pytest.mark.parametrize("copy", ["exact", "rounded"])
def test_dependent_columns_are_still_certified(loss, copy):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 3)), rng.normal(size=40)
    extra = X[:, 0] if copy == "exact" else X[:, 0] / 3 + X[:, 1] * 1.7
    optimum = ca.solve(minimum(loss(X @ cp.Variable(3) - y))).objective
    assert_optimum(minimum(loss(np.column_stack([X, extra]) @ cp.Variable(4) - y)), optimum)


def test_a_kernel_matrix_that_is_singular_to_rounding_is_still_certified():
    t = np.linspace(0, 1, 60)
    K, y, a = np.exp(-((t - t[:, None]) ** 2)), np.sin(5 * t), cp.Variable(60)
    fitted = np.linalg.solve(K + 0.1 * np.eye(60), y)
    ridge = minimum(cp.sum_squares(K @ a - y) + 0.1 * cp.quad_form(a, cp.psd_wrap(K)))
    assert_optimum(ridge, 0.1 * y @ fitted)


def disjoint_sets(kind, c, gap):
    """Constraints around the distant origin ``c`` that miss each other by ``gap``."""
    t, u, x, one = cp.Variable(), cp.Variable(), cp.Variable(2), cp.Constant(1)
    return t - c, {
        "discs": [cp.SOC(one, x - c), cp.SOC(one, x - c - [2 + gap, 0]), t == x[1]],
        "matrix": [cp.bmat([[t - c, 1], [1, u - c]]) >> 0, t + u <= 2 * c + 2 - gap],
        "norm": [cp.abs(u - c) <= 1, cp.norm(x) <= t - u, x[0] >= 1 + gap, t <= c],
    }[kind]


@pytest.mark.parametrize("kind", ["discs", "matrix", "norm"])
@pytest.mark.parametrize(("c", "gap"), [(1e6, 1e-3), (1.7e9, 1)])
def test_a_distant_origin_does_not_make_disjoint_sets_meet(kind, c, gap):
    bounded, constraints = disjoint_sets(kind, c, gap)
    for objective in (bounded, cp.Variable()):
        with pytest.raises(ca.InfeasibleError):
            ca.solve(cp.Problem(cp.Minimize(objective), constraints))


@pytest.mark.filterwarnings("ignore::convexadapt.AccuracyWarning")
def test_costs_that_differ_in_their_last_bit_are_charged_over_their_limits():
    t, u = cp.Variable(), cp.Variable()
    problem = cp.Problem(cp.Minimize(0.3 * t - (0.1 + 0.2) * u), [t >= u, cp.abs(u) <= 1e12])
    bound = ca.solve(problem).certificate.bound
    assert bound is None or bound <= (0.3 - (0.1 + 0.2)) * 1e12


def test_a_multiplier_that_one_equation_forces_to_zero_does_not_cost_the_bound():
    rng = np.random.default_rng(0)
    root, costs = rng.normal(size=(8, 8)), rng.normal(size=8)
    x = cp.Variable(8, nonneg=True)
    cost = cp.quad_form(x, root @ root.T + np.eye(8)) + costs @ x
    expected = minimum(cost, cp.sum(x) == 1).solve(solver=cp.CLARABEL)
    # Each part of z is in one row of a cone, and both of these terms vanish at the optimum.
    z, S = cp.Variable(2, complex=True), cp.Variable((2, 2), PSD=True)
    solution = ca.solve(minimum(cp.norm(z - 1j) + cp.trace(S) + cost, cp.sum(x) == 1))
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(expected, rel=1e-6)


def test_an_a_optimal_design_is_the_same_in_large_units():
    points, w = np.random.default_rng(0).normal(size=(8, 4)), cp.Variable(8, nonneg=True)

    def design(unit):
        V = unit * points
        return minimum(unit**2 * cp.tr_inv(V.T @ cp.diag(w) @ V), cp.sum(w) == 1)

    solution = ca.solve(design(1e5))
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(design(1).solve(solver=cp.CLARABEL), rel=1e-6)


def test_an_objective_that_is_divided_by_zero_is_refused():
    with pytest.raises(ca.InputError, match="Division by zero"):
        ca.solve(minimum(cp.square(cp.Variable()) / 0))


def test_rounding_excuses_no_point_far_beyond_the_data():
    x = cp.Variable(2, name="x")
    program = ProblemProgram(cp.Problem(cp.Minimize(cp.pos(x[0])), [cp.sum(x) == 1]))
    assert program.certify(x=[-1e16, 1e16]).status() == "inaccurate"
    assert program.certify(x=[-1e12, 1e12 + 1]).status() == "optimal"


@pytest.mark.parametrize("size", [1e6, 1e7, 1e8])
def test_rounding_excuses_no_huge_coefficients_of_timestamps_that_cancel(size):
    rng = np.random.default_rng(0)
    start, duration = 1.7e9 + rng.integers(60, size=50), rng.integers(30, size=50)
    X, y = np.column_stack([start, duration, start + duration]), rng.normal(size=50)
    w, b, t = cp.Variable(3, name="w"), cp.Variable(name="b"), cp.Variable(50, name="t")
    program = ProblemProgram(minimum(cp.sum(t), cp.abs(X @ w + b - y) <= t, t >= 0, w[1] <= 1))
    certificate = program.certify(w=[-size, -size, size], b=0, t=np.zeros(50))
    assert certificate.violation >= 1


@pytest.mark.parametrize("attributes", [{}, {"nonpos": True}, {"bounds": [-3, -0.1]}])
@pytest.mark.parametrize("cost", [cp.norm, cp.sum_squares, lambda r: cp.sum(cp.exp(r) - r)])
def test_a_limit_that_is_the_rounding_of_zero_is_no_sign_of_divergence(attributes, cost):
    X = np.random.default_rng(0).normal(size=(20, 3))
    X -= X.mean(axis=0)
    w = cp.Variable(20, **attributes)
    objective = cp.Minimize(cost(w + np.linspace(1, 2, 20)))
    assert ca.solve(cp.Problem(objective, [X.T @ w == X.mean(axis=0)])).status == "optimal"


BUDGETS_AND_DEMANDS = [(1, 1e-15), (1e6, 1e-9), (1e12, 1e-3), (1e15, 1)]


@pytest.mark.parametrize(("budget", "demand"), BUDGETS_AND_DEMANDS)
@pytest.mark.parametrize(("cost", "least"), [(lambda x: x @ [1, 2, 3], 1), (cp.norm, 3**-0.5)])
def test_a_small_demand_counts_beside_a_huge_budget(budget, demand, cost, least):
    x, rest = cp.Variable(3), cp.Variable()
    solution = ca.solve(minimum(cost(x), cp.sum(x) >= demand, x >= 0, rest + cp.sum(x) == budget))
    assert solution.status == "optimal"
    assert solution.objective / demand == pytest.approx(least)


@pytest.mark.parametrize(("budget", "demand"), BUDGETS_AND_DEMANDS)
def test_a_small_demand_that_cannot_be_met_is_named_beside_a_huge_budget(budget, demand):
    x, rest = cp.Variable(3, nonneg=True), cp.Variable()
    limits = [cp.sum(x) >= demand, cp.sum(x) <= demand / 2, rest + cp.sum(x) == budget]
    with pytest.raises(ca.InfeasibleError):
        ca.solve(minimum(rest + x[0], *limits))


@pytest.mark.parametrize(("budget", "least"), [(1, 2.0**-52), (1e6, 2.0**-30)])
def test_a_limit_on_one_variable_counts_even_if_it_is_a_power_of_two(budget, least):
    x = cp.Variable(3)
    limits = [cp.sum(x) == budget, x[1:] >= 0, x[0] >= least]
    for contradiction in ([x[0] <= least / 2], [x[0] <= x[1], 2 * x[1] <= x[0]]):
        with pytest.raises(ca.InfeasibleError):
            ca.solve(minimum(-x[2], *limits, *contradiction))


def ways_to_meet_a_demand():
    """A total, and limits under which a cost is at least twice ``needed``, in each kind of cone."""
    x, X = cp.Variable(4, nonneg=True), cp.Variable((3, 3), PSD=True)
    needed, u, v, _ = x
    return {
        "linear": (cp.sum(x), needed, [2 * needed <= u, u <= v], v),
        "second-order": (cp.sum(x), needed, [cp.SOC(u, cp.hstack([needed, v]))], 2 * u),
        "power": (cp.sum(x), needed, [cp.PowCone3D(u, v, needed, 0.5)], u + v),
        "exponential": (cp.sum(x), needed, [cp.ExpCone(needed, u, v)], 2 * v / np.e),
        "semidefinite": (cp.trace(X), X[0, 1], [], X[0, 0] + X[1, 1]),
    }


@pytest.mark.parametrize("cone", ways_to_meet_a_demand())
@pytest.mark.parametrize(("budget", "demand"), [(1e8, 1e-3), (1e10, 1e-3), (1e12, 1e-6)])
def test_a_huge_budget_does_not_hide_the_rows_that_a_small_demand_passes_through(
    cone, budget, demand
):
    total, needed, limits, cost = ways_to_meet_a_demand()[cone]
    limits = [*limits, total == budget, needed >= demand]
    solution = ca.solve(minimum(cost / demand, *limits))
    assert (solution.status, solution.objective) == ("optimal", pytest.approx(2, rel=1e-5))
    with pytest.raises(ca.InfeasibleError):
        ca.solve(minimum(-total, *limits, cost <= needed))


@pytest.mark.parametrize(
    "limits",
    [
        lambda x: [cp.sum(x) <= 1e12, x[0] - x[1] >= 1e-3, x[0] <= x[1]],
        lambda x: [cp.sum(x) <= 1e9, cp.square(x[0]) <= x[1], x[0] >= 1e-6, x[1] <= 0],
    ],
)
def test_the_sizes_of_one_run_excuse_no_violation_in_another(limits):
    x = cp.Variable(3, nonneg=True)
    assert getattr(outcome(minimum(-x[2], *limits(x))), "status", None) != "optimal"


@pytest.mark.parametrize("factor", [1, 1e-5, 1e-9])
@pytest.mark.parametrize("seed", range(3))
def test_a_small_factor_takes_no_digits_from_an_exact_fit_beside_an_offset(factor, seed):
    rng = np.random.default_rng(seed)
    A, c, planted = rng.normal(size=(3, 3)), rng.normal(size=3), rng.dirichlet(np.ones(3))
    z = cp.Variable(3) - [0, 1e6, 0]
    cost = factor * cp.sum_squares(A @ z - A @ planted)
    solution = ca.solve(minimum(cost, cp.sum(z) == 1, c @ z <= c @ planted))
    assert solution.status == "optimal"
    assert solution.objective / factor < 1e-4


@pytest.mark.parametrize("offset", [1.7e9, 1.7e12])
@pytest.mark.parametrize("power", [0, 1, 2])
def test_an_exact_fit_is_found_when_the_objective_is_divided_by_its_offset(offset, power):
    A, planted = np.random.default_rng(0).normal(size=(20, 3)), np.array([1, 2, 3])
    y = A @ planted + offset
    w, b = cp.Variable(3, name="w"), cp.Variable(name="b")
    program = ProblemProgram(minimum(cp.sum_squares(A @ w + b - y) / offset**power))
    solution = ca.solve(program)
    assert (solution.status, solution["w"]) == ("optimal", pytest.approx(planted, abs=1e-2))
    assert program.certify(w=np.zeros(3), b=y.mean()).status() == "inaccurate"
