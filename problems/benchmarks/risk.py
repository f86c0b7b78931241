"""Risk minimisation, multi-task learning and LSIF, at their usual size and at ten times that."""

from functools import partial

import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

import convexadapt as ca
from problems.benchmarks.timing import timed
from problems.data import gaussian_shift
from problems.data.tasks import related_tasks


def risk(rows, classes=2, **options):
    X, noise = gaussian_shift(rows, 20)
    y = (X + noise)[:, :classes].argmax(axis=1)
    return partial(ca.WeightedRiskProgram, X, y, **options)


def multitask(rows, loss):
    X, y, task = related_tasks(rows // 50, 50)
    return partial(ca.MultiTaskProgram, X, y if loss == "squared" else y > 0, task, loss=loss)


# The usual number of rows, what makes the program, and scikit-learn's estimator of the same one.
PROGRAMS = {
    "logistic": (10_000, risk, LogisticRegression(solver="newton-cholesky", tol=1e-8)),
    "softmax, 5 classes": (5000, partial(risk, classes=5), LogisticRegression(tol=1e-8)),
    "hinge": (1000, partial(risk, loss="hinge"), SVC(kernel="linear")),
    "hinge, 5 classes": (2000, partial(risk, classes=5, loss="hinge"), None),
    "squared": (10_000, partial(risk, loss="squared"), None),
    "hinge, exact kernel": (200, partial(risk, loss="hinge", kernel="rbf"), None),
    "hinge, kernel of rank 200": (2000, partial(risk, loss="hinge", kernel="rbf", rank=200), None),
    "multi-task squared": (5000, partial(multitask, loss="squared"), None),
    "multi-task logistic": (5000, partial(multitask, loss="logistic"), None),
    "multi-task hinge": (5000, partial(multitask, loss="hinge"), None),
    "LSIF": (20_000, lambda rows: partial(ca.LSIFProgram, *gaussian_shift(rows)), None),
}


def row(name, rows, prepare, peer):
    build = prepare(rows)
    ours = timed(lambda: ca.solve(build()), 3, patience=2)
    facts = {"program": name, "rows": rows, "seconds": ours.seconds, "status": ours.result.status}
    if peer is not None:
        program = build()
        theirs = timed(lambda: peer.fit(program.X, program.y), 3, patience=2)
        reached = program.certify(coef=peer.coef_, intercept=peer.intercept_).objective
        facts["scikit-learn seconds"] = theirs.seconds
        facts["its objective, over ours"] = reached / ours.result.objective - 1
    return facts


def measure():
    table = pd.DataFrame(
        row(name, factor * rows, prepare, peer)
        for name, (rows, prepare, peer) in PROGRAMS.items()
        for factor in (1, 10)
    )
    table.insert(3, "growth", table["seconds"] / table.groupby("program")["seconds"].shift())
    return table
