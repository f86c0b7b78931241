"""Weighted risk minimisation: QPs for the hinge loss, exponential cones for the logistic one."""

import numpy as np
from sklearn.datasets import load_digits

import convexadapt as ca
from problems.data import gaussian_shift, gaussian_shift_ratio, read_table

ROWS = {"small": 100, "medium": 1000, "large": 4000}


def weighted_gaussian(size, loss):
    X, noise = gaussian_shift(ROWS[size])
    y = X[:, 0] + X[:, 1] ** 2 + noise[:, 0] > 1
    return ca.WeightedRiskProgram(X, y, loss=loss, sample_weight=gaussian_shift_ratio(X))


def digits(size, loss):
    X, y = load_digits(n_class=4 if size != "large" else 10, return_X_y=True)
    rows = ROWS[size] // 3
    return ca.WeightedRiskProgram(X[:rows] / 16, y[:rows], loss=loss)


def unscaled_spambase(size):
    """Raw columns, whose spreads differ by a factor of 10,000."""
    table = read_table("spambase").sample(ROWS[size], random_state=0)
    return ca.WeightedRiskProgram(table.drop(columns="spam"), table["spam"], loss="hinge")


def kernel_ridge(size):
    X, noise = gaussian_shift(ROWS[size] // 3, 3)
    y, weights = np.sinc(X[:, 0]) + noise[:, 0] / 10, gaussian_shift_ratio(X)
    return ca.WeightedRiskProgram(X, y, loss="squared", kernel="rbf", C=10, sample_weight=weights)


FAMILIES = {
    "risk-logistic": lambda size: weighted_gaussian(size, "logistic"),
    "risk-hinge": lambda size: weighted_gaussian(size, "hinge"),
    "risk-softmax-digits": lambda size: digits(size, "logistic"),
    "risk-multiclass-hinge-digits": lambda size: digits(size, "hinge"),
    "risk-kernel-ridge": kernel_ridge,
    "risk-ill-conditioned": unscaled_spambase,
}
