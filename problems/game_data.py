"""Data for the prediction games: mail, wine, and synthetic stand-ins for both."""

import numpy as np
from scipy import sparse
from sklearn.datasets import load_svmlight_file
from sklearn.preprocessing import minmax_scale, scale

from problems.data import data_path, read_table


def spambase(rows=None):
    """Spambase (Hopkins, Reeber, Forman and Suermondt) as standardised log(1 + x), shuffled."""
    X, y = spambase_logs()
    return scale(X[:rows]), y[:rows]


def spambase_logs():
    """log(1 + x), and 1 for spam. The file has no dates, so its rows are shuffled."""
    table = read_table("spambase").sample(frac=1, random_state=0)
    return np.log1p(table.drop(columns="spam").to_numpy()), table["spam"].to_numpy()


def enron(rows=None):
    """Binary tokens of Enron 1 (Metsis, Androutsopoulos and Paliouras, 2006), and 1 for spam.

    Each class is in time order.
    """
    X, y = load_svmlight_file(str(data_path("enron1_tokens")))
    return sparse.csr_array(X)[:rows], (y[:rows] > 0).astype(int)


def wine(colour="red"):
    """Wine quality (Cortez et al., 2009): features scaled to [0, 1], with a column of ones."""
    table = read_table(f"wine_quality_{colour}")
    X = minmax_scale(table.drop(columns="quality"))
    return np.column_stack([X, np.ones(len(X))]), table["quality"].to_numpy(float)


def two_gaussians(n, d, seed=0):
    """Two classes whose means are two standard deviations apart."""
    y = np.arange(n) % 2
    return np.random.default_rng(seed).normal(size=(n, d)) + (2 * y[:, None] - 1) / np.sqrt(d), y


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
