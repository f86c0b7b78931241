"""Time one library on one instance. It may run in ADAPT's environment, so it stands alone.

Given a folder, it reads ``task.json`` and ``data.npz`` there, and writes ``answer.npz``.
Each function imports its library and returns the call to time, which goes from arrays to an answer.
"""

import json
import resource
import statistics
import sys
import warnings
from pathlib import Path
from time import perf_counter

import numpy as np

REPEATS, PATIENCE = 31, 4.0


def ours(source, target, program, tol, **options):
    import convexadapt as ca

    build, solve = getattr(ca, program), ca.solve

    def call():
        built = build(source, target, **options)
        solution = solve(built, tol=tol)
        assert solution.status == "optimal"
        return {name: solution[name] for name in built.shapes}

    return call


def adapt_kmm(source, target, **options):
    from adapt.instance_based import KMM

    return lambda: {
        "weights": KMM(verbose=0, random_state=0, **options).fit_weights(source, target)
    }


def adapt_kliep(source, target, centers, **options):
    from adapt.instance_based import KLIEP

    def call():
        model = KLIEP(verbose=0, random_state=0, max_centers=len(centers), **options)
        model.fit_weights(source, target)
        return {"alpha": model.alphas_.ravel(), "centers": model.centers_}

    return call


def adapt_l2(source, target):
    from adapt.instance_based import LDM
    from cvxopt import solvers

    solvers.options["show_progress"] = False
    return lambda: {"weights": len(source) * LDM(verbose=0).fit_weights(source, target)}


def _skada_fit(adapter, source, target):
    domains = np.repeat([1, -2], [len(source), len(target)])
    return adapter.fit_transform(np.vstack([source, target]), sample_domain=domains)[1]


def skada_kmm(source, target, **options):
    from skada import KMMReweightAdapter

    def call():
        fitted = _skada_fit(KMMReweightAdapter(**options), source, target)
        return {"weights": fitted["sample_weight"][: len(source)]}

    return call


def skada_kliep(source, target, centers, **options):
    from skada import KLIEPReweightAdapter

    def call():
        model = KLIEPReweightAdapter(n_centers=len(centers), random_state=0, **options)
        _skada_fit(model, source, target)
        return {"alpha": model.alpha_, "centers": model.centers_}

    return call


def densratio_kliep(source, target, centers, gamma):
    from densratio import densratio

    def call():
        np.random.seed(0)  # noqa: NPY002  (it draws its centres from the global state)
        sigma = [(2 * gamma) ** -0.5]
        fit = densratio(target, source, "KLIEP", sigma, kernel_num=len(centers), verbose=False)
        fit.compute_density_ratio(source)
        return {"alpha": np.ravel(fit.theta), "centers": np.asarray(fit.kernel_info.centers)}

    return call


def textbook_kmm(source, target, gamma, ridge=0.0, eps=None, **settings):
    import cvxpy as cp
    from sklearn.metrics.pairwise import rbf_kernel

    n = len(source)
    eps = 1 - n**-0.5 if eps is None else eps

    def call():
        K = rbf_kernel(source, gamma=gamma) + ridge * np.eye(n)
        kappa = n * rbf_kernel(source, target, gamma=gamma).mean(axis=1) + ridge
        w = cp.Variable(n)
        total = cp.abs(cp.sum(w) - n) <= n * eps if eps else cp.sum(w) == n
        objective = cp.quad_form(w, cp.psd_wrap(K)) / 2 - kappa @ w
        cp.Problem(cp.Minimize(objective), [w >= 0, w <= 1000, total]).solve(**settings)
        return {"weights": w.value}

    return call


def textbook_kliep(source, target, gamma, centers, **settings):
    import cvxpy as cp
    from sklearn.metrics.pairwise import rbf_kernel

    def call():
        A, b = rbf_kernel(target, centers, gamma), rbf_kernel(source, centers, gamma).mean(axis=0)
        alpha = cp.Variable(len(centers), nonneg=True)
        cp.Problem(cp.Maximize(cp.sum(cp.log(A @ alpha))), [b @ alpha == 1]).solve(**settings)
        return {"alpha": alpha.value}

    return call


def textbook_l2(source, target, **settings):
    import cvxpy as cp

    n, d = source.shape

    def call():
        p, t = cp.Variable(n, nonneg=True), cp.Variable()
        outer = np.einsum("ij,ik->jki", source, source).reshape(d * d, n)
        M = target.T @ target / len(target) - cp.reshape(outer @ p, (d, d), order="C")
        constraints = [M << t * np.eye(d), -M << t * np.eye(d), cp.sum(p) == 1]
        cp.Problem(cp.Minimize(t), constraints).solve(**settings)
        return {"weights": n * p.value}

    return call


def main(folder):
    warnings.simplefilter("ignore")
    name, options = json.loads((folder / "task.json").read_text())
    call, times = globals()[name](**np.load(folder / "data.npz"), **options), []
    while len(times) < REPEATS and sum(times) < PATIENCE:
        began = perf_counter()
        answer = call()
        times.append(perf_counter() - began)
    status = Path("/proc/self/status")  # on Linux, getrusage would count the parent's peak too
    if status.exists():
        peak = 1024 * int(status.read_text().split("VmHWM:")[1].split()[0])
    else:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    np.savez(folder / "answer.npz", seconds=statistics.median(times), peak_gb=peak / 1e9, **answer)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
