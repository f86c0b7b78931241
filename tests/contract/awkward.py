"""Random data of the kinds that break solvers and bounds."""

import numpy as np


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def awkward_rows(rng, rows, columns):
    """Gaussian rows, spoilt in one or two ways."""
    X = rng.normal(size=(rows, columns))
    for _ in range(rng.integers(1, 3)):
        match rng.integers(9):
            case 0:
                X *= 10.0 ** rng.integers(-4, 5)
            case 1:
                X *= 10.0 ** rng.integers(-3, 4, columns)
            case 2:
                X = X[rng.integers(max(rows // 3, 1), size=rows)]
            case 3:
                X = np.round(X)
            case 4:
                X[:, -1] = 2 * X[:, 0]
            case 5:
                X[:, -1] = pick(rng, 0, 1)
            case 6:
                X[rng.integers(rows)] *= 100
            case 7:
                X += 100
    return X


def awkward_samples(rng, columns=None):
    """A tiny source and target: shifted, drawn alike, or the very same."""
    n, m = rng.integers(1, 25, 2)
    X = awkward_rows(rng, n + m, columns or rng.integers(1, 6))
    source, target = X[:n], X[n:]
    return source, pick(rng, target, target + X.std(axis=0), target + X.std(axis=0) / 3, source)


def awkward_labelled(rng, classes=2):
    """Tiny labelled rows with every class present, separable or not."""
    rows = rng.integers(classes, 25)
    X = awkward_rows(rng, rows, rng.integers(1, 6))
    y = rng.permutation(rows) % classes
    X[:, 0] += pick(rng, 0, 1, 5) * X[:, 0].std() * y
    return X, y
