"""Training on all of Enron against inserted words, beside training against deleted ones."""

import pandas as pd

import convexadapt as ca
from problems.benchmarks.timing import in_fresh_process
from problems.data.mail import enron

#: The number of words that the adversary changes, and ``C``.
SETTINGS = [(3, 0.1), (5, 0.1), (10, 0.1), (3, 1.0), (5, 1.0), (10, 1.0)]


def _prepare(invariance, C):
    X, y = enron()
    model = ca.InvariantSVC(invariance, C=C)
    return lambda: model.fit(X, y).solution_.status


def measure():
    enron()
    rows = []
    for words, C in SETTINGS:
        row = {"words": words, "C": C}
        for name, kind in {
            "deletion": ca.FeatureDeletion,
            "insertion": ca.FeatureInsertion,
        }.items():
            run = in_fresh_process(_prepare, kind(words), C, repeats=3)
            row |= {name: run.result, f"{name} seconds": run.seconds}
        rows.append(row | {"ratio": row["insertion seconds"] / row["deletion seconds"]})
    return pd.DataFrame(rows)
