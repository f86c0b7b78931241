"""Labelled data for the robust classifiers."""

from functools import cache

import numpy as np
from sklearn.datasets import load_svmlight_file

import convexadapt as ca
from problems.data import data_path, read_table

USPS_SHIFTS = ca.ImageShifts((16, 16))


@cache
def usps(split="train"):
    """Digits of 16 x 16 pixels (Le Cun et al. 1990), rescaled so that the background is zero."""
    table = read_table("usps").query("split == @split")
    return (table.drop(columns=["digit", "split"]).to_numpy() + 1) / 2, table["digit"].to_numpy()


def usps_sample(per_class, seed=0):
    X, y = usps()
    rng = np.random.default_rng(seed)
    rows = np.concatenate([rng.permutation(np.flatnonzero(y == c))[:per_class] for c in range(10)])
    return X[rows], y[rows]


@cache
def enron():
    """Sparse tokens of mail (Metsis et al. 2006), in time order within a class. Spam is 1."""
    X, y = load_svmlight_file(data_path("enron1_tokens"))
    return X, y.astype(int)


def uci(name):
    """The complete rows of a two-class set."""
    table = read_table(name).drop(columns="id", errors="ignore").dropna()
    return table.drop(columns="class").to_numpy(float), table["class"].to_numpy()


def gaussian_classes(n, d, classes=2, seed=0):
    """Classes whose means are about two deviations apart, and whose variances differ."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % classes
    means, deviations = rng.normal(size=(classes, d)), rng.uniform(0.5, 1.5, (classes, d))
    X = rng.normal(size=(n, d))
    for label in range(classes):
        X[label::classes] *= deviations[label]
        X[label::classes] += np.sqrt(2 / d) * means[label]
    return X, y


def markov_sequences(n, length, labels=4, d=10, seed=0):
    """Labels that mostly count upwards, each seen through Gaussian noise."""
    rng = np.random.default_rng(seed)
    steps = np.where(rng.random((n, length)) < 0.85, 1, rng.integers(labels, size=(n, length)))
    y = (rng.integers(labels, size=(n, 1)) + steps.cumsum(axis=1)) % labels
    return list(1.5 * np.eye(labels, d)[y] + rng.normal(size=(n, length, d))), list(y)
