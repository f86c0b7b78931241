"""Stackelberg classification where it is convex: QPs, and cone programs with one quadratic row."""

import numpy as np

import convexadapt as ca
from problems.data.labelled import two_gaussians
from problems.data.mail import enron, spambase

ROWS = {"small": 100, "medium": 1000, "large": 4600}


def spam_moves(X, y, **options):
    options = {"rho_learner": 0.01, "rho_adversary": 2} | options
    return ca.StackelbergProgram(X, y, adversary_weight=y, **options)


def ill_conditioned(size):
    """Features whose units span five powers of ten, each there twice."""
    X, y = two_gaussians(ROWS[size], 15)
    return spam_moves(np.tile(X * np.logspace(-2, 3, 15), 2), y)


FAMILIES = {
    "stackelberg-qp": lambda size: ca.StackelbergProgram(
        *two_gaussians(ROWS[size], 30), rho_learner=0.01, rho_adversary=2
    ),
    "stackelberg-spambase": lambda size: spam_moves(*spambase(ROWS[size])),
    "stackelberg-enron-logistic": lambda size: spam_moves(*enron(ROWS[size] // 2), loss="logistic"),
    "stackelberg-ill-conditioned": ill_conditioned,
}
