"""Look for the face of a semidefinite cone to which a problem confines its multipliers."""

from dataclasses import replace
from fractions import Fraction
from itertools import islice
from math import lcm

import numpy as np
from scipy import linalg, sparse

from convexadapt.certify.faces import on_faces
from convexadapt.conic.form import ConicForm, as_csr, as_matrices
from convexadapt.conic.witnesses import best_multipliers
from convexadapt.solving.request import Request
from convexadapt.solving.schedule import Schedule
from convexadapt.types import Array

#: An eigenvalue of the direction's matrix counts as zero below this share of the largest.
RANK_GAP = 1e-3
#: A basis is rounded to fractions with at most this denominator, if they are this near.
MAX_DENOMINATOR, MAX_DISTANCE = 24, 5e-4
MAX_RUNS = 6


def bound_on_faces(form: ConicForm, request: Request, goal: float, allowance: float) -> float:
    """A checked bound from the relaxation of ``certify.faces``, or minus infinity."""
    bases = face_bases(form, request)
    relaxed = on_faces(form, bases) if bases else None
    if relaxed is None:
        return -np.inf
    best = -np.inf
    for run in islice(Schedule(relaxed, request).runs(), MAX_RUNS):
        if run.answer.has_point:
            x, y = run.answer.x, run.answer.y
            best = max(best, best_multipliers(relaxed, x, y, goal, allowance, request.deadline)[0])
        if best >= goal - 5 * allowance:
            break
    return best


def face_bases(form: ConicForm, request: Request) -> dict[int, Array]:
    """If a direction ``d`` costs nothing and has ``S = -Ad`` in the cones, then ``S Y = 0``."""
    cones = form.cones
    starts = cones.linear + sum(cones.soc) + np.cumsum([0, *(n * (n + 1) // 2 for n in cones.psd)])
    trace = cones.identity
    equations = sparse.vstack(
        [as_csr(np.array([-trace @ form.A, form.q])), form.P[form.P.diagonal() != 0]]
    )
    A = as_csr(sparse.vstack([equations, form.A]))
    search = replace(
        form.without_objective(),
        A=A,
        b=np.eye(1, A.shape[0]).ravel(),
        cones=replace(cones, zero=equations.shape[0] + cones.zero),
        b_terms=0.0,
    )
    answer = next(Schedule(search, request).runs()).answer
    if not answer.has_point:
        return {}

    slack = -form.A @ answer.x
    spectra = [np.linalg.eigh(as_matrices(block)) for block in np.split(slack, starts)[1:-1]]
    least = RANK_GAP * max(values[-1] for values, _ in spectra)
    bases = {}
    for k, (values, vectors) in enumerate(spectra):
        if values[0] < least < values[-1]:
            basis = _integer_complement(vectors[:, values > least])
            if basis is None:
                return {}
            bases[k] = basis
    return bases


def _integer_complement(N: Array) -> Array | None:
    """Columns of integers that span the complement of ``N``'s, if its echelon form is simple."""
    order, rank = N.shape
    columns = linalg.qr(N.T, mode="r", pivoting=True)[1]
    pivots, free = columns[:rank], np.sort(columns[rank:])
    echelon = np.linalg.solve(N[pivots].T, N[free].T)
    V = np.zeros((order, len(free)))
    for k, column in enumerate(echelon.T):
        fractions = [Fraction(value).limit_denominator(MAX_DENOMINATOR) for value in column]
        if np.abs(np.array(fractions, dtype=float) - column).max() > MAX_DISTANCE:
            return None
        common = lcm(*(fraction.denominator for fraction in fractions))
        V[free[k], k] = common
        V[pivots, k] = [-common * fraction for fraction in fractions]
    return V
