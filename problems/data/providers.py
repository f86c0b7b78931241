"""Regression data whose providers want other predictions."""

import numpy as np
from scipy import sparse
from sklearn.preprocessing import minmax_scale

from problems.data.files import read_table


def wine(colour="red"):
    """Wine quality (Cortez et al., 2009): features scaled to [0, 1], with a column of ones."""
    table = read_table(f"wine_quality_{colour}")
    X = minmax_scale(table.drop(columns="quality"))
    return np.column_stack([X, np.ones(len(X))]), table["quality"].to_numpy(float)


def providers(n, d, density=None, seed=0):
    """``X``, ``y`` and ``z``: a noisy linear model, whose lowest quarter wants better values."""
    rng = np.random.default_rng(seed)
    if density is None:
        X = rng.normal(size=(n, d))
    else:
        X = sparse.random_array(
            (n, d), density=density, format="csr", rng=rng, data_sampler=rng.standard_normal
        )
    y = X @ rng.normal(size=d)
    y = y / y.std() + 0.1 * rng.normal(size=n)
    return X, y, np.maximum(y, np.quantile(y, 0.25))
