"""Problems that have no unit but that of their constants, so the optimum is a power of it."""

import cvxpy as cp
import numpy as np

from tests.contract.awkward import pick
from tests.contract.referee import Instance

SIZE = 6


def _matrix(x):
    return cp.reshape(x, (2, 3), order="C")


def _sum_of_powers(p):
    sign = -1 if 0 < p < 1 else 1

    def function(x, approx):
        return sign * cp.sum(cp.power(cp.abs(x) if p > 1 else x, p, approx=approx))

    return function, p


#: Convex functions ``f(x, approx)``, each with the degree ``d`` of ``f(t x) = t^d f(x)``.
FUNCTIONS = {
    **{f"power {p}": _sum_of_powers(p) for p in (-1.5, 0.3, 1.6, 2, 3.3, 5.5)},
    "3-norm": (lambda x, approx: cp.pnorm(x, 3, approx=approx), 1),
    "geometric mean": (lambda x, approx: -cp.geo_mean(x, approx=approx), 1),
    "harmonic mean": (lambda x, approx: -cp.harmonic_mean(x), 1),
    "spectral norm": (lambda x, approx: cp.sigma_max(_matrix(x)), 1),
    "nuclear norm": (lambda x, approx: cp.normNuc(_matrix(x)), 1),
    "largest entry": (lambda x, approx: cp.max(x), 1),
}


def homogeneous_instance(rng):
    seed, unit = rng.integers(2**32), 10.0 ** pick(rng, -12, -8, -5, -3, -2, 3, 6)
    function, degree = pick(rng, *FUNCTIONS.values())
    approx = pick(rng, True, False)
    problem = _problem(np.random.default_rng(seed), lambda x: function(x, approx), unit)
    twin = _problem(np.random.default_rng(seed), lambda x: function(x, True), 1.0)
    return Instance(problem, twin, lambda solution: {"x": solution["x"] / unit}, unit**degree)


def _problem(rng, function, unit):
    x, prices = cp.Variable(SIZE, name="x"), rng.uniform(0.5, 2, SIZE)
    spent, constraints = prices @ x, []
    if pick(rng, False, False, True):  # the only constant is at the far end of a chain of equations
        chain = cp.Variable(40, name="chain")
        constraints += [chain[0] == spent, chain[1:] == chain[:-1]]
        spent = chain[-1]
    constraints.append(spent == prices.sum() * unit)
    if pick(rng, False, False, True):
        constraints.append(cp.pnorm(x, 1.6) <= 4 * cp.geo_mean(x))
    if pick(rng, True, False):
        return cp.Problem(cp.Minimize(function(x)), constraints)
    t = cp.Variable(name="t")
    return cp.Problem(cp.Minimize(t), [*constraints, function(x) <= t])
