"""Kernel mean matching: dense QPs."""

import numpy as np

import convexadapt as ca
from problems.data import gaussian_shift, housing_shift

ROWS = {"small": 100, "medium": 700, "large": 3000}


def ill_conditioned(size):
    """In two dimensions the Gram matrix is singular to machine precision."""
    return ca.KMMProgram(*gaussian_shift(ROWS[size], 2))


def with_group_caps(size):
    source, target = gaussian_shift(ROWS[size])
    groups = np.arange(5)[:, None] == np.digitize(source[:, 0], [-1, -0.3, 0.3, 1])
    caps = ca.Linear("weights", groups / len(source), upper=0.23)
    return ca.KMMProgram(source, target, ridge=0.01, eps=0).subject_to(caps)


FAMILIES = {
    "kmm-gaussian": lambda size: ca.KMMProgram(*gaussian_shift(ROWS[size])),
    "kmm-housing": lambda size: ca.KMMProgram(*housing_shift(ROWS[size]), ridge=0.1, eps=0),
    "kmm-ill-conditioned": ill_conditioned,
    "kmm-group-caps": with_group_caps,
}
