"""Discrepancy minimisation: LPs with far more constraints than variables, and dense SDPs."""

import numpy as np

import convexadapt as ca
from problems.data import gaussian_shift, housing_shift

# The direct 0/1 form lists every region, so it grows with the square of the hypotheses.
STUMP_ROWS = {"small": 12, "medium": 24, "large": 50}
POOLS = {"small": (50, 15), "medium": (150, 40), "large": (600, 100)}
MOMENTS = {"small": (50, 8), "medium": (250, 16), "large": (1000, 40)}
KERNEL_ROWS = {"small": 8, "medium": 15, "large": 40}


def housing_pool(size):
    rows, count = POOLS[size]
    return ca.ZeroOneDiscrepancyProgram(*housing_shift(rows), hypotheses=ca.RandomHalfSpaces(count))


def tied_thresholds(size):
    """Rounding makes many rows equal, and the optimum is a face of high dimension."""
    source, target = (np.round(4 * X) for X in gaussian_shift(8 * STUMP_ROWS[size], 1))
    return ca.ZeroOneDiscrepancyProgram(source, target, hypotheses="thresholds")


def zero_optimum(size):
    """With many rows for each moment, the moments can be matched exactly."""
    rows, features = MOMENTS[size]
    return ca.L2DiscrepancyProgram(*gaussian_shift(4 * rows, features // 4))


FAMILIES = {
    "discrepancy-01-stumps": lambda size: ca.ZeroOneDiscrepancyProgram(
        *gaussian_shift(STUMP_ROWS[size], 3)
    ),
    "discrepancy-01-housing": housing_pool,
    "discrepancy-01-ties": tied_thresholds,
    "discrepancy-l2-gaussian": lambda size: ca.L2DiscrepancyProgram(
        *gaussian_shift(*MOMENTS[size])
    ),
    "discrepancy-l2-housing": lambda size: ca.L2DiscrepancyProgram(
        *housing_shift(KERNEL_ROWS[size]), kernel="rbf"
    ),
    "discrepancy-l2-zero-optimum": zero_optimum,
}
