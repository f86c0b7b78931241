"""What a saved program of version 1 means. Nothing here may follow a later change of the package.

Version 1 holds no draws, and two releases wrote it. The first, 343f63f, wrote every field, and drew
the candidates for landmarks by their positions. The second, 76580b7, left out each field that had
its default, and drew by the rows' values. The fixtures in tests/released hold both to their optima:
whoever changes how a program draws must first copy the present way into this file.
"""

import dataclasses
from collections.abc import Iterator, Mapping
from enum import Enum
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from convexadapt.data.blocks import row_slices
from convexadapt.data.sampling import sample_indices
from convexadapt.kernels.features import Candidates
from convexadapt.kernels.kernel import Kernel
from convexadapt.model.draws import Draw, ProgramWithDraw, ProgramWithLandmarks
from convexadapt.types import Array, Matrix, Rows


class Release(Enum):
    FIRST = "343f63f"
    SECOND = "76580b7"


_KERNEL = {"kernel": "linear", "gamma": None, "rank": None}
_GAME = _KERNEL | {"adversary_weight": None, "sample_weight": None}
_RATIO = {"gamma": None, "centers": 100, "target_weight": None}
_DISCREPANCY = {"ridge": 0.0, "floor": 0.0, "target_weight": None}
_IMAGES = {"classes": None, "background": 0.0}
_MODEL = {"loss": "logistic", "sample_weight": None, "fit_intercept": True}

#: Every class that the first release could save, with the defaults that it had then.
FIRST_DEFAULTS: Mapping[str, Mapping[str, Any]] = {
    "AdversaryResponseProgram": {},
    "ClassifierPool": {},
    "CommitmentProgram": {},
    "ConstrainedProgram": {},
    "Convex": {},
    "FeatureDeletion": {"classes": None},
    "FiniteTransforms": {"classes": None},
    "HalfPlanes": {},
    "ImageRotations": _IMAGES | {"degrees": 10.0, "steps": 1},
    "ImageScalings": _IMAGES | {"factor": 1.1, "steps": 1},
    "ImageShifts": _IMAGES | {"radius": 1},
    "Invariance": {"classes": None},
    "InvariantSVMProgram": _KERNEL
    | {"invariance": None, "C": 1.0, "fit_intercept": False, "sample_weight": None},
    "KLIEPProgram": _RATIO,
    "KMMProgram": _KERNEL
    | {"kernel": "rbf", "max_weight": 1000.0, "eps": None, "ridge": 0.0, "target_weight": None},
    "Kernel": {"form": "rbf", "gamma": None, "degree": 3, "coef0": 1.0},
    "L2DiscrepancyProgram": _KERNEL | _DISCREPANCY | {"fit_intercept": False},
    "LSIFProgram": _RATIO | {"penalty": 0.0, "ridge": 0.0, "nonnegative": True, "relative": 0.0},
    "LearnerResponseProgram": {},
    "LeastSquaresStackelbergProgram": {"form": "socp", "fit_intercept": False},
    "Linear": {"lower": None, "upper": None},
    "LinearChain": {"costs": None},
    "MPMProgram": _KERNEL
    | {"X": None, "y": None, "rho": 0.0, "nu": 0.0, "sample_weight": None, "moments": None},
    "MatrixGameProgram": {},
    "Moments": {},
    "MultiClass": {"costs": None},
    "MultiTaskProgram": _MODEL | {"shared_penalty": 1.0, "task_penalty": 1.0},
    "NashProgram": _GAME | {"loss": "logistic", "smoothness": None},
    "NormBall": {"classes": None, "p": 2},
    "PredictionPool": {},
    "RandomHalfSpaces": {"count": 500, "seed": 0},
    "StackelbergProgram": _GAME | {"loss": "hinge", "adversary_loss": "linear", "starts": 5},
    "StructuredSVMProgram": {"invariance": None, "C": 1.0, "sample_weight": None},
    "Stumps": {"max_thresholds": None},
    "Thresholds": {},
    "WeightedRiskProgram": _KERNEL | _MODEL | {"C": 1.0},
    "ZeroOneDiscrepancyProgram": _DISCREPANCY | {"hypotheses": "stumps"},
}
#: The classes and the fields that the second release added.
SECOND_DEFAULTS: Mapping[str, Mapping[str, Any]] = {
    "CVaR": {},
    "CalibrationProgram": {"distance": "entropy", "source_weight": None}
    | {"bounds": None, "tolerance": 0.0},
    "ChiSquare": {},
    "ConfusionMatrixProgram": {},
    "ConicProgram": {"maximise": False},
    "ConstrainedProgram": {"penalties": ()},
    "Convex": {"name": None},
    "DROProgram": _MODEL | {"ridge": 0.0, "delta": None, "quantile": None},
    "GeneralizedDiscrepancyProgram": {"target_weight": None},
    "Groups": {},
    "KLBall": {},
    "KLIEPProgram": {"source_weight": None},
    "KMMProgram": {"source_weight": None},
    "L2DiscrepancyProgram": {"source_weight": None},
    "LSIFProgram": {"source_weight": None},
    "LabelShiftProgram": {"target_weight": None},
    "Linear": {"name": None},
    "Penalty": {"center": None},
    "QuadraticProgram": {"maximise": False},
    "SumProgram": {},
    "Wasserstein": {"flip_cost": np.inf, "p": 2},
    "ZeroOneDiscrepancyProgram": {"source_weight": None},
}
#: The fields that those classes have gained since, each with the value that leaves them as before.
LATER_DEFAULTS: Mapping[str, Mapping[str, Any]] = {
    "KMMProgram": {"mean_penalty": None},
    "Moments": {"remainder": None},
    "Penalty": {"name": None},
    "MultiTaskProgram": {"shared_covariance": None, "task_covariance": None},
    "QuadraticProgram": {"row_names": None, "column_names": None},
}
EVERY_DEFAULT = (FIRST_DEFAULTS, SECOND_DEFAULTS, LATER_DEFAULTS)


def implied_fields(kind: type, *tables: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """What these tables give for the fields of ``kind``, which may be a user's subclass."""
    implied: dict[str, Any] = {}
    for base in reversed(kind.__mro__):
        if base.__module__.startswith("convexadapt."):
            for table in tables:
                implied |= table.get(base.__name__, {})
    arguments = {field.name for field in dataclasses.fields(kind) if field.init}
    return {name: value for name, value in implied.items() if name in arguments}


def is_implied(name: str, value: Any, implied: Mapping[str, Any]) -> bool:
    """Whether the field has the very value that its absence stands for."""
    return name in implied and type(value) is type(implied[name]) and value == implied[name]


def writer_of(program: Any) -> Release | None:
    """The release that wrote this description, or ``None`` if both would have written it so.

    One release wrote the whole file, so any object in it may tell. The test for the second is
    proof. The test for the first comes after it, and is proof that the second left nothing out.
    """
    objects = list(_objects(program))
    if any(map(_needs_second_release, objects)):
        return Release.SECOND
    for each in objects:
        defaults = FIRST_DEFAULTS[each["class"]]
        if any(is_implied(name, value, defaults) for name, value in each["fields"].items()):
            return Release.FIRST
    return None


def draw_of(program: ProgramWithDraw, release: Release) -> Draw:
    """What that release drew for a program with these fields."""
    if release is Release.SECOND or not isinstance(program, ProgramWithLandmarks):
        return program._new_draw()
    draw = program._new_draw(_rows_by_position)
    if draw and program.rank is None:
        return {"landmarks": _unscaled_pivots(program.kernel, *program._candidates())}
    return draw


def _unscaled_pivots(kernel: Kernel, sample: Candidates) -> Matrix:
    """The first release pivoted on the kernel's values, and not on their correlations."""
    rows = _rows_by_position(sample.rows, sample.eligible, sample.weights)
    gram = _first_lower_gram(kernel, rows)
    _, pivots, rank, _ = lapack.dpstrf(gram.T, tol=1e-11 * gram.diagonal().max(), overwrite_a=1)
    return rows[pivots[: max(rank, 1)] - 1]


def _first_lower_gram(kernel: Kernel, X: Matrix) -> Array:
    """With the first release's rounding, which breaks the tie on an RBF kernel's diagonal."""
    if kernel.form != "rbf" or kernel.gamma is None or sparse.issparse(X):
        return kernel.lower_gram(X)
    centred = X - X.mean(axis=0)
    norms = np.einsum("ij,ij->i", centred, centred)
    if kernel.gamma * norms.max() > 1e4:
        return kernel.lower_gram(X)
    left = np.column_stack([centred, norms, np.ones(len(X))])
    right = np.column_stack(
        [2 * kernel.gamma * centred, np.full(len(X), -kernel.gamma), -kernel.gamma * norms]
    )
    gram = np.zeros((len(X), len(X)))
    for rows in row_slices(len(X), len(X)):
        gram[rows, : rows.stop] = np.exp(left[rows] @ right[: rows.stop].T)
    return gram


def _rows_by_position(X: Rows, count: int, weights: Array | None) -> Matrix:
    return X[sample_indices(X.shape[0], count, weights)]


def _needs_second_release(encoded: Mapping[str, Any]) -> bool:
    name = encoded.get("class", "")  # a class of the user's has another key
    if name not in FIRST_DEFAULTS or "derived" in encoded:
        return True
    written = encoded["fields"].keys()
    lacks_a_field = not written >= FIRST_DEFAULTS[name].keys()
    has_a_new_field = not written.isdisjoint(SECOND_DEFAULTS.get(name, ()))
    return lacks_a_field or has_a_new_field


def _objects(encoded: Any) -> Iterator[Mapping[str, Any]]:
    """The programs, kernels, constraints and the like in a description, at any depth."""
    if isinstance(encoded, list):
        for item in encoded:
            yield from _objects(item)
    elif isinstance(encoded, dict) and "fields" in encoded:
        yield encoded
        yield from _objects(list(encoded["fields"].values()))
