"""A tiny optimum is not taken for zero, whatever stands between the constants and the objective."""

import cvxpy as cp
import numpy as np
import pytest

import convexadapt as ca
from tests.contract.homogeneous import FUNCTIONS, SIZE
from tests.solving.toys import minimum

pytestmark = pytest.mark.filterwarnings("ignore:.*is being approximated")
PRICES = np.linspace(0.5, 2, SIZE)


def assert_relative(solution, optimum):
    assert solution.status == "optimal"
    assert solution.certificate.scale <= 1.01 * abs(optimum)
    assert solution.objective / optimum == pytest.approx(1, rel=2e-6)


def on_a_budget(function, unit, has_epigraph=False):
    x, t = cp.Variable(SIZE, name="x"), cp.Variable(name="t")
    budget = PRICES @ x == SIZE * unit
    return minimum(t, budget, function(x) <= t) if has_epigraph else minimum(function(x), budget)


@pytest.mark.parametrize("has_epigraph", [False, True])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_optimum_is_a_power_of_the_unit(name, has_epigraph):
    function, degree = FUNCTIONS[name]
    optimum = on_a_budget(lambda x: function(x, True), 1).solve("CLARABEL")
    unit = 1e-12 if degree == 1 else 3e-8 ** np.sign(degree)
    solution = ca.solve(on_a_budget(lambda x: function(x, True), unit, has_epigraph))
    assert solution.status == "optimal"
    assert solution.objective / unit**degree == pytest.approx(optimum, rel=3e-6)


@pytest.mark.parametrize(("p", "approx"), [(3.3, True), (5, False), (7, False)])
def test_a_power_of_shares_has_its_closed_form(p, approx):
    costs = np.linspace(0.5, 2, 200)
    shares = costs ** (1 / (1 - p))
    shares /= shares.sum()
    x = cp.Variable(200, name="x")
    solution = ca.solve(minimum(costs @ cp.power(x, p, approx=approx), cp.sum(x) == 1))
    assert_relative(solution, costs @ shares**p)


@pytest.mark.filterwarnings("ignore::convexadapt.AccuracyWarning")
@pytest.mark.parametrize(("p", "approx", "unit"), [(5.5, True, 3e-8), (7, False, 1e-9)])
def test_a_variable_that_misses_its_cone_does_not_widen_the_scale(p, approx, unit):
    prices = np.random.default_rng(0).uniform(0.5, 2, 9)
    best = prices ** (1 / (p - 1))
    best *= 9 * unit / (prices @ best)
    x, t = cp.Variable(9, name="x"), cp.Variable(name="t")
    epigraph = cp.sum(cp.power(cp.abs(x), p, approx=approx)) <= t
    solution = ca.solve(minimum(t, prices @ x == 9 * unit, epigraph))
    is_right = solution.objective / np.sum(best**p) == pytest.approx(1, rel=2e-6)
    assert is_right or solution.status == "inaccurate"


@pytest.mark.filterwarnings("ignore::convexadapt.AccuracyWarning")
def test_a_fit_of_the_sizes_that_is_cut_short_does_not_widen_the_scale(monkeypatch):
    monkeypatch.setattr("convexadapt.certify.fitted_sizes.SIZE_FIT_STEPS", 1)
    solution = ca.solve(on_a_budget(lambda x: cp.sum(cp.power(x, 3.3)), 1e-4))
    assert solution.certificate.scale <= 1.01 * solution.objective


@pytest.mark.parametrize(
    "point", [np.sin(np.linspace(0, 2 * np.pi, 21)), np.array([1, 2, 1e-6]), np.exp(-np.arange(30))]
)
def test_a_point_inside_a_set_is_its_own_projection_however_small_an_entry_is(point):
    x = cp.Variable(len(point), name="x")
    solution = ca.solve(minimum(cp.norm(x - point), x <= 5))
    assert solution.status == "optimal"
    assert solution["x"] == pytest.approx(point, abs=1e-15)


@pytest.mark.parametrize("steps", [60, 400])
def test_a_cost_at_the_end_of_a_long_chain_has_the_unit_of_its_start(steps):
    x = cp.Variable(steps + 1, name="x")
    decay = [x[0] == 1e-8, x[1:] >= 0.99 * x[:-1]]
    solution = ca.solve(minimum(x[-1], *decay))
    assert_relative(solution, 1e-8 * 0.99**steps)


@pytest.mark.parametrize(("steps", "gain", "p"), [(200, 0.95, 3), (365, 0.97, 3), (1000, 0.98, 2)])
def test_a_demand_that_decays_along_a_chain_is_met_at_its_own_size(steps, gain, p):
    demand, x = cp.Variable(steps, name="demand"), cp.Variable(3, nonneg=True, name="x")
    decay = [demand[0] == 1, demand[1:] == gain * demand[:-1]]
    solution = ca.solve(minimum(cp.sum(x**p), *decay, cp.sum(x) >= 3 * demand[-1]))
    assert_relative(solution, 3 * gain ** (p * (steps - 1)))


def test_a_chain_beyond_a_norm_has_the_norms_unit():
    x, chain = cp.Variable(3, name="x"), cp.Variable(400, name="chain")
    decay = [chain[0] >= cp.pnorm(x, 3), chain[1:] >= 0.99 * chain[:-1]]
    solution = ca.solve(minimum(chain[-1], cp.sum(x) == 3e-6, *decay))
    assert_relative(solution, 3 ** (1 / 3) * 1e-6 * 0.99**399)


def test_a_small_requirement_beside_a_large_budget_is_no_rounding():
    x, rest = cp.Variable(3, nonneg=True, name="x"), cp.Variable(nonneg=True, name="rest")
    solution = ca.solve(minimum(cp.sum(x**3), cp.sum(x) >= 3e-3, cp.sum(x) + rest == 1e8))
    assert_relative(solution, 3e-9)


@pytest.mark.parametrize("unit", [1e-9, 1e-12])
def test_the_argument_of_a_logarithm_has_its_own_size(unit):
    x, optimum = cp.Variable(SIZE, name="x"), SIZE * unit * PRICES.prod() ** (1 / SIZE)
    for utility in (cp.log(x) - np.log(unit), cp.log(x / unit)):
        assert_relative(ca.solve(minimum(PRICES @ x, cp.sum(utility) >= 0)), optimum)


def test_an_exponential_loss_that_only_approaches_zero_counts_as_zero():
    rows, w = np.random.default_rng(0).uniform(0.5, 2, (20, 3)), cp.Variable(3, name="w")
    assert ca.solve(minimum(cp.sum(cp.exp(-rows @ w)))).status == "optimal"


def test_a_high_power_of_a_distance_still_counts_as_zero():
    centre, x = np.random.default_rng(1).uniform(0.1, 2, SIZE), cp.Variable(SIZE, name="x")
    solution = ca.solve(minimum(cp.sum(cp.power(cp.abs(x - centre), 5, approx=False))))
    assert solution.status == "optimal"


@pytest.mark.parametrize("name", ["power 1.6", "power 3.3", "3-norm", "spectral norm"])
def test_an_exact_fit_still_counts_as_zero(name):
    rng = np.random.default_rng(0)
    A, b, x = rng.normal(size=(SIZE, SIZE)), rng.normal(size=SIZE), cp.Variable(SIZE, name="x")
    solution = ca.solve(minimum(FUNCTIONS[name][0](A @ x - b, True)))
    assert solution.status == "optimal"
    assert solution.objective <= 1e-9
