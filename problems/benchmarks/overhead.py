"""Small programs, paths of them, and starting up."""

import subprocess
import sys

import numpy as np
import pandas as pd

import convexadapt as ca
from problems.benchmarks.timing import timed
from problems.data import gaussian_shift

RIDGES = np.geomspace(10, 1e-3, 13)


def ridge_path(source, target, reuse):
    first, solution = ca.KMMProgram(source, target, eps=0), None
    for ridge in RIDGES:
        if reuse:
            solution = ca.solve(first.with_ridge(ridge), start=solution)
        else:
            ca.solve(ca.KMMProgram(source, target, gamma=first.gamma, eps=0, ridge=ridge))


def python(*arguments):
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def measure():
    (S, T), larger = gaussian_shift(100), gaussian_shift(1000)
    calls = {
        "KMM program, 100 rows": lambda: ca.solve(ca.KMMProgram(S, T, ridge=0.1, eps=0)),
        "the same through Clarabel": lambda: ca.solve(
            ca.KMMProgram(S, T, ridge=0.1, eps=0), "CLARABEL"
        ),
        "KLIEP program, 100 rows": lambda: ca.solve(ca.KLIEPProgram(S, T)),
        "KMM().fit, 100 rows": lambda: ca.KMM().fit(S, X_target=T),
        "KLIEP().fit with its search, 100 rows": lambda: ca.KLIEP().fit(S, X_target=T),
        "13 ridges on 1,000 rows, afresh": lambda: ridge_path(*larger, False),
        "13 ridges, with_ridge and start": lambda: ridge_path(*larger, True),
        "convexadapt --help": lambda: python("-m", "convexadapt", "--help"),
        "python -c pass": lambda: python("-c", "pass"),
    }
    milliseconds = [1000 * timed(call, 31, 2).seconds for call in calls.values()]
    return pd.DataFrame({"call": list(calls), "milliseconds": milliseconds})
