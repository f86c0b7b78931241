"""The SVM with invariances at a gap of 1e-4: beside Clarabel, and at ten times the size."""

from functools import partial

import pandas as pd

import convexadapt as ca
from problems.benchmarks.timing import in_fresh_process
from problems.data.labelled import USPS_SHIFTS, markov_sequences, usps_sample
from problems.data.mail import enron

TOL = 1e-4


def digits(count):
    return ca.InvariantSVMProgram(*usps_sample(count // 10), invariance=USPS_SHIFTS)


def mails(count):
    X, y = enron()
    step = len(y) // count
    return ca.InvariantSVMProgram(X[::step], y[::step], invariance=ca.FeatureDeletion(5), C=0.1)


def sequences(count):
    X, y = markov_sequences(count, 10)
    return ca.StructuredSVMProgram(X, y, structure=ca.LinearChain(range(4)), C=0.1)


def _prepare(build, count, *route):
    build(count)  # reads the data, and imports the package
    return partial(_solve, build, count, route)


def _solve(build, count, route):
    solution = ca.solve(program := build(count), *route, tol=TOL)
    return len(program.y), solution.solver, solution.status, solution.objective


def _row(name, build, count, *route):
    measured = in_fresh_process(_prepare, build, count, *route, repeats=3)
    return name, *measured.result, measured.seconds, measured.peak_gb


def measure():
    rows = [
        _row("USPS, nine shifts", digits, 100, "CLARABEL", "direct"),
        *(_row("USPS, nine shifts", digits, count) for count in (100, 1000)),
        *(_row("Enron, 5 deletions", mails, count) for count in (517, 5172)),
        *(_row("chains of 10", sequences, count) for count in (200, 2000)),
    ]
    columns = ["instance", "examples", "solver", "status", "objective", "seconds", "peak GB"]
    return pd.DataFrame(rows, columns=columns)
