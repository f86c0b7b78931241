"""Each game at its usual size, and with ten times the data."""

from functools import partial

import numpy as np
import pandas as pd

import convexadapt as ca
from problems.benchmarks.timing import timed
from problems.data.labelled import two_gaussians
from problems.data.providers import providers


def classification(Program, factor, rows=5000, ham_moves=False, **options):
    X, y = two_gaussians(rows * factor, 30)
    stakes = 1 - y if ham_moves else y
    return partial(
        Program, X, y, rho_learner=0.01, rho_adversary=2, adversary_weight=stakes, **options
    )


def regression(factor, rows, columns, density=None):
    data = providers(rows * factor, columns, density)
    return partial(ca.LeastSquaresStackelbergProgram, *data, gamma=0.1)


def matrices(Program, players, actions, factor):
    side = round(actions * np.sqrt(factor))
    return partial(Program, *np.random.default_rng(0).normal(size=(players, side, side)))


stackelberg = partial(classification, ca.StackelbergProgram)
GAMES = {
    "Stackelberg, hinge: 5,000 x 30": stackelberg,
    "Stackelberg, logistic: 5,000 x 30": partial(stackelberg, loss="logistic"),
    "Stackelberg, relaxed: 300 x 30": partial(stackelberg, rows=300, ham_moves=True, starts=2),
    "Stackelberg, logistic adversary: 5,000 x 30": partial(
        stackelberg, loss="logistic", adversary_loss="logistic"
    ),
    "Nash, logistic: 5,000 x 30": partial(classification, ca.NashProgram),
    "least squares: 10,000 x 100": partial(regression, rows=10_000, columns=100),
    "least squares: 10,000 x 10,000 sparse": partial(
        regression, rows=10_000, columns=10_000, density=0.001
    ),
    "zero-sum: 150 x 150": partial(matrices, ca.MatrixGameProgram, 1, 150),
    "commitment: 15 x 15": partial(matrices, ca.CommitmentProgram, 2, 15),
}


def measure():
    rows = []
    for name, prepare in GAMES.items():
        usual, tenfold = (
            timed(lambda build=build: ca.solve(build()), repeats=3, patience=2)
            for build in (prepare(1), prepare(10))
        )
        rows.append(
            {
                "game": name,
                "seconds": usual.seconds,
                "with 10 x the data": tenfold.seconds,
                "growth": tenfold.seconds / usual.seconds,
                "statuses": f"{usual.result.status}, {tenfold.result.status}",
            }
        )
    return pd.DataFrame(rows)
