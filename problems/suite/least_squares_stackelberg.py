"""The least-squares Stackelberg game: one problem as an SDP and as an SOCP."""

import numpy as np

import convexadapt as ca
from problems.data.providers import providers, wine

FEATURES = {"small": 20, "medium": 500, "large": 2000}
SDP_FEATURES = {"small": 10, "medium": 35, "large": 150}
WINES = {"small": ("red", 100), "medium": ("red", None), "large": ("white", None)}


def synthetic(d, form):
    return ca.LeastSquaresStackelbergProgram(*providers(2 * d, d), gamma=0.1, form=form)


def rated_wine(size):
    colour, rows = WINES[size]
    X, y = (part[:rows] for part in wine(colour))
    return ca.LeastSquaresStackelbergProgram(X, y, np.maximum(y, 6), gamma=0.1, form="sdp")


def hard_case(size):
    """With ``z = 2 y`` nothing pulls on the sphere, and the answer is a lowest eigenvector."""
    X, y, _ = providers(2 * FEATURES[size], FEATURES[size])
    return ca.LeastSquaresStackelbergProgram(X, y, 2 * y, gamma=10)


FAMILIES = {
    "ls-stackelberg-socp": lambda size: synthetic(FEATURES[size], "socp"),
    "ls-stackelberg-sdp": lambda size: synthetic(SDP_FEATURES[size], "sdp"),
    "ls-stackelberg-wine": rated_wine,
    "ls-stackelberg-hard-case": hard_case,
}
