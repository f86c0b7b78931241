"""The certificate that is derived from a formulation alone."""

import pickle
from dataclasses import dataclass, replace
from itertools import permutations

import cvxpy as cp
import numpy as np
import pytest

import convexadapt as ca
from convexadapt.conic.solvers import solve_form
from convexadapt.conic.witnesses import best_multipliers
from convexadapt.model.problem import ProblemProgram
from convexadapt.solving import evidence
from problems.data.standard import standard_optima, standard_problem
from tests.solving.toys import Formulated, Nearest, NearestCertifier

C = np.array([1.0, 2.0, 3.0])
SYMMETRIC = np.array([[2.0, 1, 0], [1, 3, 1], [0, 1, 4]])


def matrix_problem(x):
    X = cp.Variable((3, 3), PSD=True, name="X")
    return cp.Minimize(cp.trace(SYMMETRIC @ X)), [cp.trace(X) == 1]


#: For each cone, a problem in three variables and its optimum in closed form.
CLOSED_FORMS = {
    "zero": (lambda x: (cp.Minimize(cp.sum_squares(x)), [C @ x == 14]), 14),
    "non-negative": (lambda x: (cp.Maximize(C @ x), [x >= 0, cp.sum(x) <= 2]), 6),
    "second-order": (lambda x: (cp.Maximize(C @ x), [cp.SOC(cp.Constant(1), x)]), np.sqrt(14)),
    "rotated": (
        lambda x: (cp.Minimize(C @ cp.inv_pos(x)), [cp.sum(x) <= 1]),
        np.sqrt(C).sum() ** 2,
    ),
    "exponential": (
        lambda x: (cp.Maximize(cp.sum(cp.entr(x)) + C @ x), [cp.sum(x) == 1]),
        np.log(np.exp(C).sum()),
    ),
    "explicit exponential": (
        lambda x: (cp.Minimize(x[2]), [cp.ExpCone(x[0], x[1], x[2]), x[0] >= 2, x[1] == 1]),
        np.exp(2),
    ),
    "power": (
        lambda x: (cp.Maximize(x[2]), [cp.PowCone3D(x[0], x[1], x[2], 0.3), x[0] + x[1] <= 1]),
        0.3**0.3 * 0.7**0.7,
    ),
    "general power": (
        lambda x: (cp.Maximize(t := cp.Variable()), [cp.PowConeND(x, t, C / 6), cp.sum(x) <= 1]),
        np.prod((C / 6) ** (C / 6)),
    ),
    "semidefinite": (matrix_problem, np.linalg.eigvalsh(SYMMETRIC)[0]),
    "log det": (lambda x: (cp.Maximize(cp.log_det(cp.diag(x))), [C @ x <= 3]), -np.log(6)),
    "no constraint": (lambda x: (cp.Minimize(cp.sum_squares(x - C) + C @ x), []), 10.5),
    "no conic constraint": (lambda x: (cp.Minimize(cp.sum_squares(x) + C @ x), []), -3.5),
    "an optimum of zero": (lambda x: (cp.Minimize(cp.norm1(x - C)), [x <= 5]), 0),
    "at the origin": (lambda x: (cp.Minimize(cp.norm(x)), [C @ x <= 5]), 0),
    "no objective": (lambda x: (cp.Minimize(7), [cp.sum(x) == 1, x >= 0]), 7),
    "infinite limits": (lambda x: (cp.Maximize(x[0]), [x <= np.array([1, np.inf, 2])]), 1),
    "on the edge of a domain": (
        lambda x: (cp.Minimize(cp.power(C @ x - 1, 1.5) + C @ x), [cp.abs(x) <= 1]),
        1,
    ),
}


@pytest.mark.parametrize("solver", ["CLARABEL", "SCS"])
@pytest.mark.parametrize("name", CLOSED_FORMS)
def test_every_cone_gets_a_true_and_tight_bound(name, solver):
    build, optimum = CLOSED_FORMS[name]
    solution = ca.solve(Formulated(build), solver)
    certificate = solution.certificate
    assert (solution.status, solution.objective) == ("optimal", pytest.approx(optimum, 2e-6, 1e-8))
    sign = 1 if certificate.sense == "minimise" else -1
    assert sign * (certificate.bound - optimum) <= 1e-12


@pytest.mark.parametrize("name", CLOSED_FORMS)
def test_the_way_to_other_solvers_gives_the_same_bound(name):
    build, optimum = CLOSED_FORMS[name]
    solution = ca.solve(Formulated(build), "CLARABEL", solver_options={"use_quad_obj": False})
    assert (solution.status, solution.objective) == ("optimal", pytest.approx(optimum, 2e-6, 1e-8))


@pytest.mark.parametrize("solver", ["HIGHS", "OSQP"])
@pytest.mark.parametrize("name", ["zero", "non-negative"])
def test_solvers_of_linear_and_quadratic_programs_are_certified(name, solver):
    assert ca.solve(Formulated(CLOSED_FORMS[name][0]), solver).status == "optimal"


@pytest.mark.parametrize("name", CLOSED_FORMS)
def test_wrong_multipliers_never_give_a_false_bound(name):
    build, optimum = CLOSED_FORMS[name]
    reduction, rng = Formulated(build).certifier().reduction, np.random.default_rng(0)
    answer = solve_form(reduction.form, "CLARABEL", {})
    for size in 10.0 ** np.arange(-8, 2):
        x, y = (v * (1 + size * rng.normal(size=len(v))) + size for v in (answer.x, answer.y))
        bound = best_multipliers(reduction.form, x, y, np.inf, 1e-7, np.inf)[0]
        assert bound <= reduction.sign * optimum + 1e-14


def test_a_plain_problem_is_left_as_cvxpy_leaves_it():
    x, price = cp.Variable(3, name="x"), cp.Parameter(value=2.0, name="price")
    budget = cp.sum(x) <= price
    problem = cp.Problem(cp.Maximize(C @ x), [x >= 0, budget])
    solution = ca.solve(problem)
    assert (problem.status, problem.value) == ("optimal", solution.objective)
    assert np.array_equal(x.value, solution["x"])
    assert budget.dual_value == pytest.approx(3)
    assert solution.sensitivities["constraints[1]"] == pytest.approx(3)
    price.value = 4
    assert ca.solve(problem).objective == pytest.approx(12)
    price.value = -1
    with pytest.raises(ca.InfeasibleError):
        ca.solve(problem)
    assert (problem.status, problem.value, x.value) == ("infeasible", -np.inf, None)


def test_variables_of_every_kind_are_entries():
    z, D = cp.Variable(complex=True, name="z"), cp.Variable((2, 2), diag=True, name="D")
    u, v = cp.Variable(name="u", bounds=[1, 2]), cp.Variable(name="u", nonneg=True)
    objective = cp.abs(z - 1j) + cp.sum_squares(D - np.ones((2, 2))) + u + v
    solution = ca.solve(cp.Problem(cp.Minimize(objective), [cp.real(z) >= 1]))
    assert (solution.status, solution.objective) == ("optimal", pytest.approx(4))
    assert (solution["z"], solution["u"]) == pytest.approx((1 + 1j, 1), abs=1e-3)
    assert set(solution) == {"z", "D", "u", "u (2)"}


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        (lambda: cp.Problem(cp.Minimize(cp.Variable(integer=True))), "integer variables"),
        (lambda: cp.Problem(cp.Maximize(cp.square(cp.Variable()))), "DCP"),
        (lambda: cp.Problem(cp.Minimize(cp.Parameter(name="p") * cp.Variable())), "p has no value"),
        (lambda: cp.Problem(cp.Minimize(1)), "no variables"),
        (lambda: cp.Problem(cp.Minimize(cp.sum_squares(cp.Variable() - np.nan))), "NaN"),
    ],
)
def test_what_cannot_be_certified_is_refused(problem, message):
    with pytest.raises(ca.InputError, match=message):
        ca.solve(problem())


def test_someone_elses_point_needs_no_multipliers():
    program = Nearest()
    assert program.certify(x=[1, 0]).status() == "optimal"
    assert program.certify(x=[2, 0]).gap == pytest.approx(1)
    assert program.certify(x=[1, -1]).violation > 0.1
    assert b"cvxpy" not in pickle.dumps(program)


def test_a_hand_written_bound_that_needs_multipliers_gets_them_from_a_solve():
    rng = np.random.default_rng(0)
    samples = rng.normal(size=(30, 6)), 2 * rng.normal(size=(30, 6))
    weights = ca.solve(ca.L2DiscrepancyProgram(*samples), "CLARABEL", tol=1e-8)["weights"]
    program = ca.L2DiscrepancyProgram(*samples)
    assert program.certify(weights=weights, duals={}).status() == "inaccurate"
    assert program.certify(weights=weights).status() == "optimal"


def test_a_kept_bound_does_not_outlive_its_data():
    @dataclass
    class Mutable(ca.Program):
        limit: float

        def formulate(self):
            return cp.Problem(cp.Minimize(x := cp.Variable(name="x")), [x >= self.limit])

    program = Mutable(5.0)
    assert program.certify(x=5).status() == "optimal"
    program.limit = 3.0
    assert program.certify(x=5).gap == pytest.approx(2)


def test_a_bound_that_passes_the_objective_is_a_contradiction():
    class WrongCertifier(NearestCertifier):
        def bound(self, point, duals):
            return 1000.0

    class Wrong(Nearest):
        def certifier(self):
            return WrongCertifier(np.array(self.centre))

    certificate = Wrong().certify(x=[5, 0])
    assert (certificate.status(), certificate.gap) == ("inaccurate", 980)
    assert "contradiction" in repr(certificate)
    with pytest.warns(ca.AccuracyWarning, match="contradiction"):
        assert ca.solve(Wrong()).status == "inaccurate"


@pytest.mark.parametrize("field", ["objective", "violation", "violation_cost"])
def test_the_tolerance_is_the_limit_of_optimal(field):
    exact = ca.Certificate(objective=0.0, bound=0.0, scale=1.0, violation=0.0, scope="")
    assert replace(exact, **{field: 0.99e-6}).status(1e-6) == "optimal"
    assert replace(exact, **{field: 1.01e-6}).status(1e-6) == "inaccurate"


def test_residuals_alone_are_shown_and_are_not_called_a_bound(monkeypatch):
    monkeypatch.setattr(evidence, "best_multipliers", lambda *_: (-np.inf, None))
    with pytest.warns(ca.AccuracyWarning, match="only a dual residual of"):
        solution = ca.solve(Nearest(), "CLARABEL")
    assert (solution.status, solution.certificate.bound) == ("inaccurate", None)
    assert f"{solution.certificate.dual_residual:.2e}, which is not a bound" in repr(solution)


def test_a_slope_below_the_solvers_tolerance_is_not_mistaken_for_none():
    x = cp.Variable(2)
    problem = cp.Problem(cp.Minimize(cp.abs(x[0] - 1) + 1 + 1e-11 * x[1]), [x[1] >= -1e11])
    assert ca.solve(problem).objective == pytest.approx(0, abs=1e-5)


def test_an_infimum_that_is_not_attained_gets_no_false_bound():
    x = cp.Variable()
    assert ca.solve(cp.Problem(cp.Minimize(1 + cp.exp(x)))).certificate.bound <= 1


@pytest.mark.parametrize(
    "name", ["DUALC1", "HS51", "QADLITTL", "QBORE3D", "QPCBLEND", "QSCORPIO", "S268", "YAO"]
)
def test_standard_quadratic_programs(name):
    optimum = float(standard_optima("maros_meszaros")[name])
    solution = ca.solve(standard_problem("maros_meszaros", name))
    assert (solution.status, solution.objective) == ("optimal", pytest.approx(optimum, 1e-6, 1e-6))
    assert solution.certificate.bound <= optimum + 1e-7 * max(abs(optimum), 1)


@pytest.mark.parametrize("name", ["QBORE3D", "QSCORPIO"])
def test_our_own_answer_passes_the_stricter_check_of_a_given_point(name):
    program = ProblemProgram(standard_problem("maros_meszaros", name))
    assert program.certify(**ca.solve(program).entries).status() == "optimal"


@pytest.mark.parametrize("name", ["truss1", "control1", "theta1", "qap5"])
def test_standard_semidefinite_programs(name):
    solution = ca.solve(standard_problem("sdplib", name))
    optimum = float(standard_optima("sdplib")[name])
    assert (solution.status, solution.objective) == ("optimal", pytest.approx(optimum, 2e-6))


@pytest.mark.parametrize("tol", [1e-3, 1e-4, 1e-5])
def test_a_nearly_feasible_point_far_below_the_optimum_does_not_pass(tol):
    solution = ca.solve(standard_problem("maros_meszaros", "YAO"), tol=tol)
    assert solution.objective == pytest.approx(197.70426, rel=2 * tol)


def assignment_dual(cost, n):
    """The dual of the lifted relaxation of ``min x' cost x`` over permutation matrices ``x``."""
    eye, ones = np.eye(n), np.ones((n, n))
    sums = np.vstack([np.kron(eye, ones[0]), np.kron(ones[0], eye)])
    misses = np.column_stack([-np.ones(2 * n), sums])
    fixed = np.pad(np.kron(eye, ones - eye) + np.kron(ones - eye, eye), (1, 0))
    fixed[0, 0] = 1
    W, t = cp.Variable(fixed.shape, symmetric=True), cp.Variable()
    slack = np.pad(cost, (1, 0)) - cp.multiply(fixed, W) + t * (misses.T @ misses)
    return cp.Problem(cp.Maximize(W[0, 0]), [slack >> 0])


@pytest.mark.filterwarnings("ignore::convexadapt.AccuracyWarning")  # the optimum is not attained
@pytest.mark.parametrize("seed", [3, 4])
def test_multipliers_of_rank_one_are_moved_inside_their_face(seed):
    n, rng = 5, np.random.default_rng(seed)
    flows, distances = np.triu(rng.integers(0, 10, (2, n, n)), 1)
    cost = np.kron(flows + flows.T, distances + distances.T) + np.diag(rng.integers(0, 10, n * n))
    assignments = [np.ravel(rows) for rows in permutations(np.eye(n))]
    optimum = min(x @ cost @ x for x in assignments)
    certificate = ca.solve(assignment_dual(cost, n), "CLARABEL").certificate
    assert certificate.bound == pytest.approx(optimum, rel=1e-6)


def test_an_ill_posed_program_gets_no_false_bound():
    problem = standard_problem("sdplib", "hinf1")
    with pytest.warns(ca.AccuracyWarning):
        certificate = ca.solve(problem, "CLARABEL").certificate
    assert certificate.bound is None or certificate.bound <= 2.0326


def test_standard_programs_with_no_solution_are_named():
    with pytest.raises(ca.InfeasibleError):
        ca.solve(standard_problem("sdplib", "infp1"))
    with pytest.raises(ca.SolverFailedError, match="is unbounded"):
        ca.solve(standard_problem("sdplib", "infd1"))
