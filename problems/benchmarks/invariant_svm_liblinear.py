"""All 7,291 USPS digits with nine shifts, beside liblinear on the nine-fold augmented set.

The two solve different programs, since liblinear gives each copy a slack of its own. It stops,
uncertified, at a loose tolerance of 0.1. At scikit-learn's default of 1e-4 it takes far longer.
"""

import warnings

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

import convexadapt as ca
from problems.benchmarks.timing import in_fresh_process
from problems.data.labelled import USPS_SHIFTS, usps


def _ours():
    (X, y), test = usps(), usps("test")
    model = ca.InvariantSVC(USPS_SHIFTS, fit_intercept=False, tol=1e-4)
    return lambda: (model.fit(X, y).solution_.status, 1 - model.score(*test))


def _liblinear():
    (X, y), test = usps(), usps("test")
    augmented = np.vstack([X, *USPS_SHIFTS.copies(X)]), np.tile(y, 9)
    # scikit-learn warns past max_iter, which this solver ignores.
    warnings.simplefilter("ignore", ConvergenceWarning)
    model = LinearSVC(multi_class="crammer_singer", fit_intercept=False, tol=0.1, random_state=0)
    return lambda: ("unchecked", 1 - model.fit(*augmented).score(*test))


def measure():
    usps()
    runs = {
        "InvariantSVC": in_fresh_process(_ours),
        "liblinear, tol 0.1": in_fresh_process(_liblinear),
    }
    rows = [(name, *run.result, run.seconds, run.peak_gb) for name, run in runs.items()]
    return pd.DataFrame(rows, columns=["method", "status", "test error", "seconds", "peak GB"])
