"""KLIEP on the sinc toy (Sugiyama et al. 2008): the ratio, its bandwidth, and the fitted line."""

import warnings

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import convexadapt as ca
from problems.papers._sinc import TARGET, draw_source, fit_line, target_error, true_ratio
from problems.papers.reproduction import Reproduction

SOURCE_ROWS, TARGET_ROWS = 200, 1000


def trial(rng):
    X, y = draw_source(SOURCE_ROWS, rng)
    X_target = TARGET.rvs((TARGET_ROWS, 1), rng)
    with warnings.catch_warnings():  # the toy is an extrapolation, and some draws are told so
        warnings.simplefilter("ignore", ca.OverlapWarning)
        kliep, ulsif = (w.fit(X, X_target=X_target) for w in (ca.KLIEP(), ca.ULSIF()))
    ratio = true_ratio(X)
    weights = {
        "no weights": np.ones(len(X)),
        "true ratio": ratio / ratio.mean(),
        "KLIEP()": kliep.weights_,
        "ULSIF()": ulsif.weights_,
    }
    return X, y, kliep, weights


def scores(X, y, kliep, weights):
    truth = weights["true ratio"]
    return pd.DataFrame(
        {
            "target error": {n: target_error(fit_line(X, y, w)) for n, w in weights.items()},
            "ratio error": {n: np.mean((w - truth) ** 2) for n, w in weights.items()},
        }
    )


def plot(X, y, kliep, weights):
    figure = Figure(figsize=(9, 3), layout="constrained")
    ratios, bandwidths, fits = figure.subplots(1, 3)
    grid = np.linspace(-0.5, 3.2, 200)[:, None]
    ratios.plot(grid, true_ratio(grid) / true_ratio(X).mean(), "C1", label="true ratio")
    ratios.plot(grid, kliep.predict_weights(grid), "C2", label="KLIEP()")
    ratios.plot(X, weights["KLIEP()"], "o", color="C2", markersize=3, label="source rows")
    ratios.set(xlabel="x", title="Weight")
    ratios.legend(fontsize="small")

    tried = pd.DataFrame(kliep.cv_results_)
    bandwidths.semilogx(tried["gamma"], tried["score"], "o-", color="C2", markersize=3)
    bandwidths.axvline(kliep.gamma_, color="0.6", linestyle=":", label="chosen")
    bandwidths.set(xlabel="gamma", title="Held-out mean log weight")
    bandwidths.legend(fontsize="small")

    fits.axvspan(*TARGET.interval(0.95), color="0.92", label="95% of the target")
    fits.plot(X, y, "o", color="0.6", markersize=2)
    fits.plot(grid, np.sinc(grid), "k", linewidth=1)
    for name in ("no weights", "true ratio", "KLIEP()"):
        fits.plot(grid, np.polyval(fit_line(X, y, weights[name]), grid), label=name)
    fits.set(xlabel="x", ylim=(-1, 1.8), title="Fitted line")
    fits.legend(fontsize="small", loc="upper right")
    return figure


def run(quick=False):
    rng = np.random.default_rng(0)
    trials = [trial(rng) for _ in range(4 if quick else 100)]
    draws = pd.concat([scores(*drawn) for drawn in trials]).groupby(level=0, sort=False)
    table = pd.DataFrame(
        {
            "ours": draws["target error"].mean(),
            "standard error": draws["target error"].sem(),
            "median": draws["target error"].median(),
            "squared error of the weights": draws["ratio error"].mean(),
        }
    )
    title = f"Target mean squared error of a line, over {len(trials)} draws"
    return Reproduction(title, table, {"kliep_sinc": plot(*trials[0])})
