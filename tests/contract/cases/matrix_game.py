import numpy as np

import convexadapt as ca
from tests.contract.awkward import awkward_rows, pick

A, B = np.random.default_rng(0).normal(size=(2, 6, 5))

CASES = {
    "zero-sum": lambda: ca.MatrixGameProgram(A),
    "commitment": lambda: ca.CommitmentProgram(A, B - A),
}


def awkward_program(rng):
    shape = rng.integers(1, 9, 2)
    A, B = awkward_rows(rng, *shape), awkward_rows(rng, *shape)
    return pick(rng, ca.MatrixGameProgram(A), ca.CommitmentProgram(A, pick(rng, B, B, -A, A)))
