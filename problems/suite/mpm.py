"""The minimax probability machine: two dense second-order cones."""

import numpy as np

import convexadapt as ca
from problems.data.labelled import gaussian_classes, uci

FEATURES = {"small": 20, "medium": 200, "large": 1000}


def gaussian(size):
    return ca.MPMProgram(*gaussian_classes(10 * FEATURES[size], FEATURES[size]))


def ill_conditioned(size):
    """Mixed features whose deviations span four orders of magnitude, and one repeated."""
    d = FEATURES[size]
    X, y = gaussian_classes(10 * d, d)
    X = (X * np.logspace(-2, 2, d)) @ np.linalg.qr(np.random.default_rng(1).normal(size=(d, d)))[0]
    return ca.MPMProgram(np.column_stack([X, X[:, 0]]), y)


def pima_kernel(size):
    X, y = uci("pima")
    return ca.MPMProgram(X / X.std(axis=0), y, kernel="rbf", rho=1e-3, rank=FEATURES[size])


FAMILIES = {
    "mpm-gaussian": gaussian,
    "mpm-ill-conditioned": ill_conditioned,
    "mpm-pima-kernel": pima_kernel,
}
