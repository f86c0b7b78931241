"""Certificates on awkward random programs. A long run: python -m tests.contract.attack 10000"""

import warnings
from collections import Counter
from functools import partial

import click
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from tqdm import tqdm

import convexadapt as ca
from problems.discovery import modules_with
from tests.contract.changed_programs import changed_instance
from tests.contract.homogeneous import homogeneous_instance
from tests.contract.own_programs import path_instance, sum_instance
from tests.contract.probes import probing_certificates, worse_by
from tests.contract.proved import judged_by_proof
from tests.contract.random_problems import random_instance
from tests.contract.referee import TOL, WORSE, plain_clarabel_finds, refereed
from tests.contract.wide_ranges import gram_instance, wide_instance

METHODS = modules_with("tests.contract.cases", "awkward_program")
ROUNDING = 0.1 * TOL  # as a share of the scale
FAULTS = ("false optimal", "false bound", "false infeasible", "false unbounded")
#: Instances that an independent referee judges, and their shares of a long run.
REFEREED = {
    "random problems": (random_instance, 0.38),
    "changed programs": (changed_instance, 0.18),
    "wide ranges": (wide_instance, 0.16),
    "Gram matrices": (gram_instance, 0.04),
    "homogeneous": (homogeneous_instance, 0.04),
    "sums": (sum_instance, 0.04),
    "paths": (path_instance, 0.04),
}
TARGETS = [*METHODS, *REFEREED]


def attack(method, seed, solver="auto"):
    """The status of one random program's answer, or the fault that it shows."""
    rng = np.random.default_rng(seed)
    if method in REFEREED:
        return refereed(REFEREED[method][0](rng), solver)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ca.ConvexAdaptWarning)
        try:
            program = METHODS[method].awkward_program(rng)
            solution = ca.solve(program, solver, tol=TOL, time_limit=2)
        except (ca.InputError, ca.InfeasibleError):
            return "refused"
        except ca.SolverFailedError:
            return "failed"
        answers = [solution, *rival(program)]
        certificates = [answer.certificate for answer in answers]
        for answer in answers:
            certificates += probing_certificates(program, answer, rng, sizes=(1e-7, 1e-3, 1))

    # Every objective is that of a repaired point. Where that may be infeasible, it proves nothing,
    # and the answers stand in, with what their violations are worth.
    objectives = [c.objective for c in certificates if np.isfinite(c.objective)]
    if not getattr(METHODS[method], "REPAIR_IS_FEASIBLE", True):
        objectives = [each.objective + each.certificate.violation_cost for each in answers]
    best = min(objectives, key=lambda value: worse_by(program, value, 0))
    scale = solution.certificate.scale
    for answer in answers:
        beaten_by = worse_by(program, answer.objective, best)
        if answer.status == "optimal" and beaten_by > TOL * answer.certificate.scale:
            return "false optimal"
    for c in certificates:
        if c.bound is not None and worse_by(program, c.bound, best) > ROUNDING * scale:
            return "false bound"
    if solution.status == "inaccurate" and _is_clarabel_better(program, solution):
        return WORSE
    return solution.status


def _is_clarabel_better(program, solution):
    """With no referee, Clarabel counts as right if its value is ours."""
    with warnings.catch_warnings(action="ignore"):
        truth = solution.objective, TOL * solution.certificate.scale
        return program.formulation_is_exact and plain_clarabel_finds(program, truth)


def attack_by_proof(method, seed):
    """The same program as in ``attack``, with an exact proof as the referee of its certificates."""
    rng = np.random.default_rng(seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            if method in REFEREED:
                program = REFEREED[method][0](rng).program
            else:
                program = METHODS[method].awkward_program(rng)
        except (ca.InputError, ca.InfeasibleError):
            return "refused"

        def other_certificates(solution):
            found = [answer.certificate for answer in rival(program)]
            if method in METHODS:
                found += probing_certificates(program, solution, rng, sizes=(1e-7, 1e-3, 1))
            return found

        return judged_by_proof(program, other_certificates)


def rival(program):
    """A second opinion, from a conic solver at a finer tolerance."""
    try:
        return [ca.solve(program, "CLARABEL", "direct", TOL / 100, time_limit=1)]
    except ca.ConvexAdaptError:
        return []


@click.command()
@click.argument("instances", type=int)
@click.argument("methods", nargs=-1, type=click.Choice(TARGETS))
@click.option("--jobs", default=1, show_default=True)
@click.option("--first-seed", default=0, show_default=True)
@click.option("--prove", is_flag=True, help="Judge each bound by an exact proof of the other side.")
@click.option("--solver", default="auto", show_default=True, help="Send every program to this one.")
def main(instances, methods, jobs, first_seed, prove, solver):
    judge = attack_by_proof if prove else partial(attack, solver=solver)
    shares = dict.fromkeys(
        METHODS, (1 - sum(share for _, share in REFEREED.values())) / len(METHODS)
    )
    shares |= {name: share for name, (_, share) in REFEREED.items()}
    methods = methods or TARGETS
    each = instances / sum(shares[method] for method in methods)
    runs = [(m, first_seed + i) for m in methods for i in range(round(each * shares[m] + 0.499))]
    outcomes = Parallel(jobs, return_as="generator")(delayed(judge)(*run) for run in runs)
    counts = {method: Counter(dict.fromkeys(FAULTS, 0)) for method in methods}
    for (method, seed), outcome in zip(
        runs, tqdm(outcomes, total=len(runs), disable=None), strict=True
    ):
        counts[method][outcome] += 1
        if outcome not in ("optimal", "upheld", "local", "refused", "infeasible", "unbounded"):
            tqdm.write(f"{method}, seed {seed}: {outcome}")
    table = pd.DataFrame(counts).T.fillna(0).astype(int)
    table.loc["all"] = table.sum()
    click.echo(table.to_string())
    if table.loc["all", list(FAULTS)].any():
        raise SystemExit(1)


if __name__ == "__main__":
    main()
