"""The L2 discrepancy: against textbook CVXPY with SCS, and at scale."""

from functools import partial

import cvxpy as cp
import numpy as np
import pandas as pd

import convexadapt as ca
from problems.benchmarks.timing import in_fresh_process, timed
from problems.data import gaussian_shift, spam_shift


def textbook(source, target):
    """The paper's SDP, with SCS at CVXPY's default accuracy of 1e-4, which is looser than ours."""
    (n, d), moments = source.shape, target.T @ target / len(target)
    p, t = cp.Variable(n, nonneg=True), cp.Variable()
    outer_products = np.einsum("ij,ik->jki", source, source).reshape(d * d, n)
    M = moments - cp.reshape(outer_products @ p, (d, d), order="C")
    constraints = [t * np.eye(d) - M >> 0, t * np.eye(d) + M >> 0, cp.sum(p) == 1]
    cp.Problem(cp.Minimize(t), constraints).solve(cp.SCS, eps=1e-4)
    return n * p.value


def certified(source, target, **options):
    solution = ca.solve(ca.L2DiscrepancyProgram(source, target, **options))
    return {"objective": solution.objective, "status": solution.status}


def prepare(n, d, options):
    certified(*gaussian_shift(10, 2))  # the imports are not timed
    return partial(certified, *gaussian_shift(n, d), **options)


def measure():
    rows = []
    for name, draw in [("Gaussian", gaussian_shift), ("Spambase", spam_shift)]:
        samples, instance = draw(1000, 40), {"instance": f"{name}, 1,000 x 40"}
        ours = timed(partial(certified, *samples))
        rows.append({**instance, "method": "ours", "seconds": ours.seconds, **ours.result})
        if draw is gaussian_shift:
            peer = timed(partial(textbook, *samples), repeats=1)
            objective = ca.L2DiscrepancyProgram(*samples).certify(weights=peer.result).objective
            figures = {"seconds": peer.seconds, "times ours": peer.seconds / ours.seconds}
            rows.append({**instance, "method": "CVXPY and SCS", "objective": objective, **figures})
    for n, d, options in [
        (10_000, 40, {}),
        (10_000, 20, {}),
        (100_000, 20, {}),
        (100, 5, {"kernel": "rbf"}),
        (1000, 5, {"kernel": "rbf", "rank": 100}),
    ]:
        ours = in_fresh_process(prepare, n, d, options)
        name = ", ".join([f"Gaussian, {n:,} x {d}", *(f"{k} {v}" for k, v in options.items())])
        figures = {"seconds": ours.seconds, "peak GB": ours.peak_gb}
        rows.append({"instance": name, "method": "ours", **figures, **ours.result})
    return pd.DataFrame(rows)
