"""How far KMM's low-rank weights are from the exact kernel's, as the rank grows.

``distance`` is the norm of the difference over that of the exact weights less one. ``excess`` is
the exact program's objective at the low-rank weights less its optimum, as a share of its scale.
"""

import numpy as np
import pandas as pd

import convexadapt as ca
from problems.benchmarks.timing import timed
from problems.data import gaussian_shift, housing_shift

ROWS = 8000
RANKS = (30, 100, 300, 1000)
SAMPLES = {
    "Gaussian, d = 10": lambda: gaussian_shift(ROWS),
    "Gaussian, d = 40": lambda: gaussian_shift(ROWS, 40),
    "housing": lambda: housing_shift(ROWS),
}


def solved(source, target, rank):
    program = ca.KMMProgram(source, target, ridge=ca.KMM().ridge, eps=0, rank=rank)
    return program, ca.solve(program)


def measure():
    rows = []
    for name, draw in SAMPLES.items():
        samples = draw()
        exact, optimum = solved(*samples, None)
        correction = np.linalg.norm(optimum["weights"] - 1)
        for rank in (*RANKS, None):
            run = timed(lambda samples=samples, rank=rank: solved(*samples, rank)[1]["weights"], 3)
            certificate = exact.certify(weights=run.result)
            rows.append(
                {
                    "data": name,
                    "rank": rank or "exact",
                    "distance": np.linalg.norm(run.result - optimum["weights"]) / correction,
                    "excess": (certificate.objective - optimum.objective) / certificate.scale,
                    "seconds": run.seconds,
                }
            )
    return pd.DataFrame(rows)
