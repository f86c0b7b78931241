import numpy as np
from scipy import sparse

import convexadapt as ca
from tests.contract.awkward import pick
from tests.contract.cases.stackelberg import X, awkward_game, y

PLAY = {"coef": np.array([0.5, 1, -0.2]), "intercept": -1.0, "tau": -0.3 * y}


def game(X=X, **options):
    return ca.NashProgram(X, y, rho_learner=0.1, rho_adversary=2, **options)


CASES = {
    "logistic": lambda: game(sparse.csr_array(X), adversary_weight=y),
    "trigonometric": lambda: game(loss="trigonometric", smoothness=0.5),
    "the learner's response": lambda: game().learner_response(PLAY),
    "the adversary's response": lambda: game().adversary_response(PLAY),
}


def awkward_program(rng):
    return ca.NashProgram(**awkward_game(rng), loss=pick(rng, "logistic", "trigonometric"))
