"""Least-squares importance fitting: small dense QPs."""

import convexadapt as ca
from problems.data import gaussian_shift, housing_shift

ROWS = {"small": 200, "medium": 2000, "large": 20_000}
CENTERS = {"small": 30, "medium": 200, "large": 1000}


def ill_conditioned(size):
    """Wide bumps in two dimensions, with no regulariser: H is singular to machine precision."""
    return ca.LSIFProgram(*gaussian_shift(ROWS[size], 2), centers=CENTERS[size])


FAMILIES = {
    "lsif-gaussian": lambda size: ca.LSIFProgram(
        *gaussian_shift(ROWS[size]), gamma=0.15, centers=CENTERS[size], penalty=0.01
    ),
    "lsif-housing": lambda size: ca.LSIFProgram(
        *housing_shift(ROWS[size]), centers=CENTERS[size], ridge=1e-3, relative=0.1
    ),
    "lsif-ill-conditioned": ill_conditioned,
}
