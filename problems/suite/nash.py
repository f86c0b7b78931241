"""The players' best responses at a Nash equilibrium: exponential-cone programs.

The equilibrium itself is no conic program, so there are no solvers to compare on it.
"""

import numpy as np

import convexadapt as ca
from problems.data.labelled import two_gaussians
from problems.data.mail import spambase

ROWS = {"small": 100, "medium": 1000, "large": 4600}


def at_equilibrium(respond, X, y):
    game = ca.NashProgram(X, y, rho_learner=0.01, rho_adversary=2, adversary_weight=y)
    return respond(game, ca.solve(game))


def learner(X, y):
    return at_equilibrium(ca.NashProgram.learner_response, X, y)


def ill_conditioned(size):
    """Features whose units span five powers of ten, each there twice."""
    X, y = two_gaussians(ROWS[size], 15)
    return learner(np.tile(X * np.logspace(-2, 3, 15), 2), y)


FAMILIES = {
    "nash-learner-spambase": lambda size: learner(*spambase(ROWS[size])),
    "nash-learner-ill-conditioned": ill_conditioned,
    "nash-adversary": lambda size: at_equilibrium(
        ca.NashProgram.adversary_response, *two_gaussians(ROWS[size], 30)
    ),
}
