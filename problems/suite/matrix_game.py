"""Matrix games: dense LPs."""

from itertools import combinations_with_replacement

import numpy as np

import convexadapt as ca
from problems.data.mail import spambase

ACTIONS = {"small": 20, "medium": 250, "large": 1000}
LEADER_ACTIONS = {"small": 8, "medium": 35, "large": 80}
SOLDIERS = {"small": 5, "medium": 20, "large": 45}


def gaussian(*shape):
    return np.random.default_rng(0).normal(size=shape)


def blotto(size):
    """Colonel Blotto on three fields. It has many equilibria, so its LP is degenerate."""
    soldiers = SOLDIERS[size]
    cuts = np.array(list(combinations_with_replacement(range(soldiers + 1), 2)))
    plans = np.diff(cuts, prepend=0, append=soldiers)
    return ca.MatrixGameProgram(np.sign(plans[None] - plans[:, None]).sum(axis=2))


def boosting(size):
    """One player picks a mail and the other a threshold rule. No vote gets every mail right."""
    X, y = spambase(2 * ACTIONS[size])
    votes = np.where(np.median(X, axis=0) < X, 1, -1) * (2 * y[:, None] - 1)
    return ca.MatrixGameProgram(np.hstack([votes, -votes]))


FAMILIES = {
    "matrix-gaussian": lambda size: ca.MatrixGameProgram(gaussian(ACTIONS[size], ACTIONS[size])),
    "matrix-blotto": blotto,
    "matrix-spambase": boosting,
    "matrix-commitment": lambda size: ca.CommitmentProgram(
        *gaussian(2, LEADER_ACTIONS[size], LEADER_ACTIONS[size])
    ),
}
