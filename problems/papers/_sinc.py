"""The extrapolation toy of Sugiyama and colleagues: a line fitted to the sinc function."""

import numpy as np
from scipy.stats import norm

SOURCE, TARGET, NOISE = norm(1, 0.5), norm(2, 0.25), 0.25
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(20)
_TARGET_NODES = TARGET.mean() + TARGET.std() * _NODES


def draw_source(rows, rng):
    x = SOURCE.rvs(rows, rng)
    return x[:, None], np.sinc(x) + NOISE * rng.normal(size=rows)


def true_ratio(X):
    return TARGET.pdf(X[:, 0]) / SOURCE.pdf(X[:, 0])


def fit_line(X, y, weights):
    return np.polyfit(X[:, 0], y, 1, w=np.sqrt(weights))


def target_error(line):
    """The exact mean squared error on the target, noise included."""
    residuals = np.polyval(line, _TARGET_NODES) - np.sinc(_TARGET_NODES)
    return np.average(residuals**2, weights=_NODE_WEIGHTS) + NOISE**2
