"""The SVM with invariances: QPs with many idle rows, and cones for the l2 ball."""

import numpy as np

import convexadapt as ca
from problems.data.labelled import USPS_SHIFTS, gaussian_classes, markov_sequences, usps_sample
from problems.data.mail import enron

GROWTH = {"small": 1, "medium": 4, "large": 20}


def usps_shifts(size):
    """Threes, fives and eights."""
    X, y = usps_sample(2 * GROWTH[size])
    kept = np.isin(y, [3, 5, 8])
    return ca.InvariantSVMProgram(X[kept], y[kept], invariance=USPS_SHIFTS)


def enron_deletion(size):
    X, y = enron()
    rows = np.concatenate([np.flatnonzero(y == label)[: 4 * GROWTH[size]] for label in (0, 1)])
    mails = X[rows]
    deletion = ca.FeatureDeletion(5, classes=[1])
    return ca.InvariantSVMProgram(mails[:, np.unique(mails.indices)], y[rows], invariance=deletion)


def l2_ball(size):
    X, y = gaussian_classes(100 * GROWTH[size], 20, classes=3)
    return ca.InvariantSVMProgram(X, y, invariance=ca.NormBall(0.3))


def degenerate(size):
    """Rounded rows, so that many margins tie and many rows repeat, with a large C."""
    X, y = gaussian_classes(200 * GROWTH[size], 4)
    return ca.InvariantSVMProgram(np.round(X), y, invariance=ca.NormBall(0.1, np.inf), C=100)


def chain(size):
    X, y = markov_sequences(10 * GROWTH[size], 4, labels=3)
    return ca.StructuredSVMProgram(X, y, structure=ca.LinearChain(range(3)))


FAMILIES = {
    "svm-usps-shifts": usps_shifts,
    "svm-enron-deletion": enron_deletion,
    "svm-l2-ball": l2_ball,
    "svm-degenerate": degenerate,
    "svm-chain": chain,
}
