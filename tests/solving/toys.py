"""Programs of a user's own, some of which misbehave on purpose."""

import os
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest

import convexadapt as ca
from problems.data import gaussian_shift


def minimum(objective, *constraints):
    return cp.Problem(cp.Minimize(objective), list(constraints))


def assert_optimum(problem, optimum):
    solution = ca.solve(problem)
    assert (solution.status, solution.objective) == ("optimal", pytest.approx(optimum, 1e-5))
    return solution


def small_kmm(**options):
    return ca.KMMProgram(*gaussian_shift(40, 3), **{"ridge": 0.1, "eps": 0} | options)


@dataclass(frozen=True)
class Nearest(ca.Program):
    """The non-negative point nearest to ``centre``. It has no check of its own."""

    centre: tuple = (1.0, -2.0)

    def formulate(self):
        x = cp.Variable(len(self.centre), name="x")
        distance = cp.sum_squares(x - np.array(self.centre))
        return cp.Problem(cp.Minimize(distance), [(x >= 0).set_label("non-negative")])


@dataclass(frozen=True)
class NearestCertifier(ca.Certifier):
    centre: np.ndarray

    @property
    def shapes(self):
        return {"x": self.centre.shape}

    def violation(self, point):
        return max(0.0, -point["x"].min())

    def repair(self, point):
        return {"x": np.maximum(point["x"], 0)}

    def objective(self, point):
        return np.sum((point["x"] - self.centre) ** 2)

    def bound(self, point, duals):
        y = np.maximum(duals.get("non-negative", np.zeros(len(self.centre))), 0)
        return -y @ y / 4 - y @ self.centre

    def scale(self, objective):
        return max(objective, 1.0)


class BoundedNearest(Nearest):
    def certifier(self):
        return NearestCertifier(np.array(self.centre, dtype=float))


@dataclass(frozen=True)
class Formulated(ca.Program):
    """Whatever ``build`` makes of a vector of three variables."""

    build: object

    def formulate(self):
        return cp.Problem(*self.build(cp.Variable(3, name="x")))


@dataclass(frozen=True)
class Misbehaving(Nearest):
    """Goes wrong when its answer is checked, which only a run does."""

    how: str = "hangs"
    signal: str = ""

    def certifier(self):
        return MisbehavingCertifier(np.array(self.centre, dtype=float), self.how, self.signal)


@dataclass(frozen=True)
class MisbehavingCertifier(NearestCertifier):
    how: str
    signal: str

    def repair(self, point):
        if self.how == "hangs":
            time.sleep(600)
        elif self.how == "exits":
            os._exit(9)
        elif self.how == "raises":
            raise RuntimeError("no luck")
        elif self.how == "grows":
            hoard = np.ones(80_000_000)
            time.sleep(len(hoard) > 0 and 5)
        elif self.how == "waits once" and not Path(self.signal).exists():
            Path(self.signal).with_suffix(".part").write_text(str(os.getppid()))
            Path(self.signal).with_suffix(".part").rename(self.signal)
            time.sleep(600)
        return super().repair(point)


@dataclass(frozen=True, eq=False)
class Lasso(ca.Program):
    X: np.ndarray
    y: np.ndarray
    strength: float = 1.0

    def formulate(self):
        w = cp.Variable(self.X.shape[1], name="coef")
        return cp.Problem(
            cp.Minimize(cp.sum_squares(self.X @ w - self.y) + self.strength * cp.norm1(w))
        )


def outcome(problem, *solver):
    """The solution, or the error, with no warning."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return ca.solve(problem, *solver, time_limit=10)
        except (ca.SolverFailedError, ca.InfeasibleError) as error:
            return error
