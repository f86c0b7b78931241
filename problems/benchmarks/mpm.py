"""The minimax probability machine, certified, beside numpy.cov's one pass over the same rows."""

import numpy as np
import pandas as pd

import convexadapt as ca
from problems.benchmarks.timing import timed
from problems.data.labelled import gaussian_classes

KERNEL = {"kernel": "rbf", "rank": 200, "rho": 1e-3}
INSTANCES = [
    (100_000, 50, {}),
    (1_000_000, 50, {}),
    (10_000, 50, {}),
    (10_000, 500, {}),
    (10_000, 50, KERNEL),
    (100_000, 50, KERNEL),
]


def _row(rows, features, options):
    X, y = gaussian_classes(rows, features)
    ours = timed(lambda: ca.solve(ca.MPMProgram(X, y, **options)), repeats=3)
    one_pass = timed(lambda: np.cov(X, rowvar=False), repeats=3).seconds
    return {
        "rows": rows,
        "features": features,
        "kernel": "rbf, rank 200" if options else "linear",
        "seconds": ours.seconds,
        "numpy.cov": one_pass,
        "ratio": ours.seconds / one_pass,
        "status": ours.result.status,
    }


def measure():
    return pd.DataFrame([_row(*instance) for instance in INSTANCES])
