"""The least-squares Stackelberg game beside one eigendecomposition, and on large sparse data."""

import pandas as pd
from scipy import linalg

import convexadapt as ca
from problems.benchmarks.timing import in_fresh_process, timed
from problems.data.providers import providers

GAMMAS = (0.1, 1000)


def solving(n, density, gamma):
    data, Program, solve = providers(n, n, density), ca.LeastSquaresStackelbergProgram, ca.solve
    return lambda: solve(Program(*data, gamma=gamma)).certificate


def row(instance, gamma, ours):
    return {
        "instance": instance,
        "gamma": gamma,
        "status": ours.result.status(),
        "gap": ours.result.relative_gap,
        "seconds": ours.seconds,
        "peak GB": ours.peak_gb,
    }


def measure():
    X = providers(1000, 1000)[0]
    gram = X.T @ X
    floor = timed(lambda: linalg.eigh(gram, driver="evd", check_finite=False)).seconds
    rows = []
    for gamma in GAMMAS:
        ours = timed(solving(1000, None, gamma))
        beside = {"eigh seconds": floor, "ratio": ours.seconds / floor, "target": "ratio <= 2"}
        rows.append(row("1,000 x 1,000", gamma, ours) | beside)
    for gamma in GAMMAS:
        ours = in_fresh_process(solving, 30_000, 0.001, gamma)
        rows.append(row("30,000 x 30,000, density 0.001", gamma, ours) | {"target": "<= 2 GB"})
    return pd.DataFrame(rows)
