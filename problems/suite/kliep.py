"""KLIEP: exponential-cone programs."""

import convexadapt as ca
from problems.data import gaussian_shift, housing_shift

ROWS = {"small": 150, "medium": 1200, "large": 20_000}

FAMILIES = {
    "kliep-gaussian": lambda size: ca.KLIEPProgram(*gaussian_shift(ROWS[size]), gamma=0.16),
    "kliep-housing": lambda size: ca.KLIEPProgram(*housing_shift(ROWS[size])),
    # A hundred wide bumps on a line are all but linearly dependent.
    "kliep-degenerate": lambda size: ca.KLIEPProgram(*gaussian_shift(ROWS[size], 1), gamma=1.0),
}
