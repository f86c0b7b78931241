"""Where plain CVXPY has an answer, so do we: within the time limit, and within memory."""

import subprocess
import sys

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.transforms.partial_optimize import partial_optimize
from scipy import linalg, stats

import convexadapt as ca
from convexadapt.conic import costs
from convexadapt.solving import calls
from problems.data.standard import standard_optima, standard_problem
from tests.solving.toys import assert_optimum, minimum

pytestmark = pytest.mark.usefixtures("without_mosek")


def mesh():
    nodes = np.arange(25).reshape(5, 5)
    edges = [*zip(nodes[:, :-1].flat, nodes[:, 1:].flat, strict=True)]
    edges += zip(nodes[:-1].flat, nodes[1:].flat, strict=True)
    D = np.array([np.eye(25)[i] - np.eye(25)[j] for i, j in edges])
    x, S = cp.Variable(len(D)), cp.Variable((25, 25), PSD=True)
    G, C = (cp.Variable((25, 25), symmetric=True) for _ in range(2))
    return minimum(
        cp.sum(C),
        x >= 0,
        x <= 1,
        D.T @ cp.diag(x) @ D + np.diag(1.0 * (np.arange(25) % 5 == 2)) == G,
        cp.diag(1 + np.arange(25) % 9 + np.abs(D).T @ x / 2) == C,
        50 * G - C == S,
    )


def test_a_problem_that_conditioning_would_spoil_is_solved_as_it_was_written():
    assert_optimum(mesh(), 125.780)
    optimum = float(standard_optima("larger")["DTOC3"])
    assert len(assert_optimum(standard_problem("larger", "DTOC3"), optimum).attempts) == 1


def test_a_long_cycle_gets_a_short_message():
    x = cp.Variable(40)
    with pytest.raises(ca.InfeasibleError, match="and 32 more") as raised:
        ca.solve(minimum(0, x[0] <= 99, *(x[i] + 1 <= x[(i + 1) % 40] for i in range(40))))
    assert raised.value.conflict == tuple(f"constraints[{i}]" for i in range(1, 41))


def test_a_conflict_names_the_constraint_whose_domain_takes_part():
    x = cp.Variable()
    with pytest.raises(ca.InfeasibleError) as raised:
        ca.solve(minimum(x, x <= 9, cp.inv_pos(x) <= 2, x <= -1))
    assert raised.value.conflict == ("constraints[1]", "constraints[2]")


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
def test_large_matrices_never_abort_the_interpreter():
    script = """
import resource, cvxpy as cp, convexadapt as ca, psutil, pytest
ca.solve(cp.Problem(cp.Minimize(cp.norm(cp.Variable(2) - 1))))
limit = psutil.Process().memory_info().vms + 2 * 10**9
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
def contradictory(order):
    Y = cp.Variable((order, order), PSD=True)
    return cp.Problem(cp.Minimize(0), [cp.sum(Y) >= 1, cp.trace(Y) <= -1])
with pytest.raises(ca.InfeasibleError):
    ca.solve(contradictory(200))
with pytest.raises(ca.TooLargeError, match="GB"):
    ca.solve(contradictory(300), "CLARABEL")
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=300)


def test_a_run_whose_cost_is_in_doubt_is_made_in_a_process_of_its_own(monkeypatch):
    monkeypatch.setattr(costs, "_cost", lambda heights: costs.Cost(1e30, 0))
    monkeypatch.setattr(calls, "solve_form", None)
    x = cp.Variable(2)
    assert_optimum(minimum(cp.norm(x - 1), cp.sum(x) <= 0), np.sqrt(2))


def test_a_step_that_would_outlast_the_limit_is_not_begun():
    Y = cp.Variable((100, 100), PSD=True)
    with pytest.raises(ca.SolverFailedError, match="one step would take"):
        ca.solve(minimum(cp.trace(Y), cp.sum(Y) >= 1), "CLARABEL", time_limit=0.5)


def test_atoms_whose_own_evaluation_would_raise():
    X, z = cp.Variable((2, 2), PSD=True), cp.Variable(complex=True)
    assert_optimum(minimum(cp.matrix_frac(np.array([1e5, 1]), X), cp.trace(X) <= 1), 1e10 + 1)
    assert_optimum(minimum(cp.imag(z), cp.imag(z) >= 1), 1)
    x, s, t = cp.Variable(), cp.Variable(nonneg=True), cp.Variable()
    assert_optimum(minimum(cp.perspective(cp.square(x), s) + s + 1, s == 0), 1)
    inner = partial_optimize(minimum(t, t >= cp.abs(x - 1) + 1), opt_vars=[t])
    assert_optimum(minimum(inner, x <= 0), 2)
    Y = cp.Variable((2, 2))
    assert_optimum(minimum(cp.tr_inv(Y), cp.trace(Y) <= 1), 4)
    assert_optimum(minimum(x + cp.transforms.indicator([x >= 3])), 3)


def test_a_value_that_only_a_solver_can_give_is_refused():
    x = cp.Variable(2)
    with pytest.raises(ca.InputError, match="suppfunc"):
        ca.solve(minimum(cp.suppfunc(x, [cp.norm(x) <= 1])(cp.Variable(2))))


@pytest.mark.parametrize("options", [{"max_iters": 10}, {"eps": 1e-2}])
def test_scs_runs_once_under_the_users_own_limits(options):
    program = ca.KMMProgram(*np.random.default_rng(0).normal(size=(2, 40, 3)))
    with pytest.warns(ca.AccuracyWarning):
        assert len(ca.solve(program, ca.Solver("SCS", **options), tol=1e-9).attempts) == 1


def test_a_plain_problem_keeps_no_state_of_an_earlier_solve():
    x, limit = cp.Variable(), cp.Parameter(value=1.0)
    floor = limit * x >= 0
    problem = minimum(x + 1, floor)
    problem.solve("SCS")
    ca.solve(problem, "CLARABEL")
    assert problem.solver_stats.solver_name == "CLARABEL"
    assert problem.solution.opt_val == problem.value == pytest.approx(1)
    limit.value = -1
    with pytest.raises(ca.SolverFailedError) as raised:
        ca.solve(problem, "SCS")
    assert (type(raised.value), raised.value.is_unbounded) == (ca.SolverFailedError, True)
    assert (problem.status, problem.value, floor.dual_value) == ("unbounded", -np.inf, None)
    assert problem.solver_stats.solver_name == "SCS"


@pytest.mark.parametrize("unit", [1, 1e5, 1e6])
@pytest.mark.parametrize("size", [3, 10])
def test_a_limit_on_logarithms_is_met_in_any_unit(size, unit):
    x, prices = cp.Variable(size, name="x"), np.arange(1.0, size + 1)
    problem = minimum(prices @ x, cp.sum(cp.log(x)) >= size * np.log(unit))
    assert_optimum(problem, size * unit * stats.gmean(prices))


@pytest.mark.parametrize(("order", "seed"), [(4, 1), (5, 0), (5, 1)])
def test_a_centred_gram_matrix_is_certified_though_it_must_be_singular(order, seed):
    C = np.random.default_rng(seed).integers(-3, 4, (order, order))
    X = cp.Variable((order, order), symmetric=True, name="X")
    problem = minimum(cp.trace((C + C.T) @ X), X >> 0, cp.trace(X) == 1, cp.sum(X) == 0)
    V = linalg.null_space(np.ones((1, order)))
    assert_optimum(problem, np.linalg.eigvalsh(V.T @ (C + C.T) @ V)[0])
