"""Calibration's program: its certificate, its units, and Newton's method against conic solvers."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog

import convexadapt as ca
from convexadapt.model.paths import Run
from problems.data import gaussian_shift

S, _ = gaussian_shift(80, 3)
MEANS, DESIGN = S.mean(axis=0) + np.array([0.2, -0.15, 0.02]), np.arange(80) % 4
SETTINGS = [
    {"distance": "entropy", "bounds": (0.7, 1.5)},
    {"distance": "entropy", "tolerance": [0.05, 0.01, 0.1], "source_weight": DESIGN},
    {"distance": "quadratic", "bounds": (0.6, 1.6), "tolerance": 0.03, "source_weight": DESIGN},
    {"distance": "logit", "bounds": (0.5, 2)},
]


@pytest.mark.parametrize("settings", SETTINGS)
def test_weights_and_sensitivities_are_a_conic_solvers(settings):
    program = ca.CalibrationProgram(S, MEANS, **settings)
    found, problem = ca.solve(program, strategy="structured"), program.formulate()
    problem.solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10)
    assert found["weights"] == pytest.approx(problem.variables()[0].value, abs=2e-4)
    for constraint in problem.constraints:
        if constraint.label != "no design weight":
            sign = 1 if constraint.label in ("smallest ratio", "margins: lower") else -1
            wanted = pytest.approx(sign * constraint.dual_value, rel=1e-3, abs=1e-5)
            assert found.sensitivities[constraint.label] == wanted


@pytest.mark.parametrize(("factor", "offset"), [(1e-9, 0), (1e9, 0), (1, 1.7e9)])
def test_units_change_neither_the_answer_nor_the_check(factor, offset):
    expected = ca.solve(ca.CalibrationProgram(S, MEANS))["weights"]
    program = ca.CalibrationProgram(sparse.csr_array(factor * S + offset), factor * MEANS + offset)
    solution = ca.solve(program, strategy="structured")
    assert solution.status == "optimal"
    assert solution["weights"] == pytest.approx(expected, abs=1e-5)
    assert program.certify(weights=np.ones(80)).violation > 0.1


def test_the_certificate_tells_infeasible_from_suboptimal():
    program = ca.CalibrationProgram(S, MEANS)
    best = ca.solve(program)
    other = ca.solve(program.replace(distance="quadratic"))["weights"]
    certificate = program.certify(weights=other)
    assert certificate.violation < 1e-9
    assert certificate.bound == pytest.approx(best.objective, rel=1e-8)
    assert certificate.status() == "inaccurate"
    # A margin missed by less than tol still counts in the gap, at its multiplier.
    near = ca.solve(program.replace(means=MEANS - np.array([5e-7, 0, 0])))
    certificate = program.certify(weights=near["weights"], duals=best.duals)
    assert certificate.violation_cost == pytest.approx(best.objective - near.objective, rel=0.01)
    assert program.replace(bounds=(0, 1.2)).certify(**best, duals=best.duals).violation > 0.1


@pytest.mark.parametrize("settings", SETTINGS)
def test_no_multipliers_give_a_bound_above_the_optimum(settings):
    program, rng = ca.CalibrationProgram(S, MEANS, **settings), np.random.default_rng(0)
    best = ca.solve(program)
    for size in (1e-3, 1e-2, 0.1, 1e4):
        for _ in range(10):
            duals = {k: y + size * rng.normal(size=y.shape) for k, y in best.duals.items()}
            assert program.certifier().bound(best.entries, duals) <= best.objective + 1e-10


@pytest.mark.parametrize("distance", ["entropy", "quadratic", "logit"])
def test_the_edge_of_feasibility_is_that_of_a_linear_program(distance):
    n, direction = 80, np.array([1, -1, 0.5])
    rows = np.block([[S.T / n, -direction[:, None]], [np.full(n, 1 / n), 0]])
    limits = [*[(0.5, 2)] * n, (0, None)]
    reach = -linprog(-np.eye(n + 1)[n], A_eq=rows, b_eq=[*S.mean(axis=0), 1], bounds=limits).fun

    def program(share):
        means = S.mean(axis=0) + share * reach * direction
        return ca.CalibrationProgram(S, means, distance=distance, bounds=(0.5, 2))

    assert ca.solve(program(0.9999), strategy="structured").status == "optimal"
    with pytest.raises(ca.InfeasibleError):
        program(1.0001).paths(())[0].solve(Run(1e-6))


def test_a_conflict_names_its_constraints():
    with pytest.raises(ca.InfeasibleError) as caught:
        ca.solve(ca.CalibrationProgram(S, MEANS, distance="quadratic", bounds=(0, 1.01)))
    assert {"margins", "largest ratio"} <= set(caught.value.conflict)


def test_columns_that_are_collinear_or_constant_only_to_rounding():
    shares = np.random.default_rng(0).dirichlet([1, 1, 1], 500)
    expected = ca.solve(ca.CalibrationProgram(shares[:, :2], [0.4, 0.3]))["weights"]
    X = np.column_stack([shares.astype(np.float32), np.full(500, 0.1)])
    solution = ca.solve(ca.CalibrationProgram(X, [0.4, 0.3, 0.3, 0.1 + 1e-15]))
    assert (solution.status, solution.strategy) == ("optimal", "structured")
    assert solution["weights"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("strategy", ["structured", "direct"])
@pytest.mark.parametrize("form", ["%.7g", "%.10g", "%.12f", "%.14g"])
def test_shares_from_a_file_with_few_digits_give_the_exact_shares_weights(form, strategy):
    shares = np.random.default_rng(0).dirichlet([1, 1, 1], 200)
    expected = ca.solve(ca.CalibrationProgram(shares[:, :2], [0.4, 0.3]))["weights"]
    stored = np.char.mod(form, shares).astype(float)
    solution = ca.solve(ca.CalibrationProgram(stored, [0.4, 0.3, 0.3]), strategy=strategy)
    assert solution.status == "optimal"
    assert solution["weights"] == pytest.approx(expected, abs=1e-3)
    with pytest.raises(ca.InfeasibleError):
        ca.solve(ca.CalibrationProgram(stored, [0.4, 0.3, 0.31]), strategy=strategy)


def start_duration_end(rng, is_whole):
    start, duration = np.round([[60], [30]] * rng.random((2, 200)), 0 if is_whole else 20)
    return np.column_stack([1.7e9 + start, duration, 1.7e9 + start + duration])


@pytest.mark.parametrize("strategy", ["structured", "direct"])
@pytest.mark.parametrize("is_whole", [True, False])
@pytest.mark.parametrize("seed", range(5))
def test_the_rounded_margins_of_timestamps_do_not_contradict_each_other(seed, is_whole, strategy):
    rng = np.random.default_rng(seed)
    X, means = start_duration_end(rng, is_whole), start_duration_end(rng, is_whole).mean(axis=0)
    expected = ca.solve(ca.CalibrationProgram(X[:, :2], means[:2]))
    solution = ca.solve(ca.CalibrationProgram(X, means), strategy=strategy)
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(expected.objective, rel=1e-4)
    with pytest.raises(ca.InfeasibleError):
        ca.solve(ca.CalibrationProgram(X, means + np.array([0, 0, 0.01])), strategy=strategy)


@pytest.mark.parametrize("seed", range(3))
def test_exact_means_do_not_balance_the_rounding_of_timestamps(seed):
    rng = np.random.default_rng(seed)
    X, target = start_duration_end(rng, False), start_duration_end(rng, False)
    clean = [(rows[:, :2] - [1.7e9, 0]) @ [[1, 0, 1], [0, 1, 1]] for rows in (X, target)]
    expected = ca.KMM(exact_means=True).fit(clean[0], X_target=clean[1]).weights_
    found = ca.KMM(exact_means=True).fit(X, X_target=target)
    assert found.weights_ == pytest.approx(expected, abs=2e-3)


def test_a_start_at_the_answer_takes_one_round():
    program = ca.CalibrationProgram(S, MEANS, tolerance=0.03)
    assert len(ca.solve(program, start=ca.solve(program)).history) == 1
