"""The minimax probability machine as a classifier."""

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np

from convexadapt.data.validation import as_number
from convexadapt.errors import InputError, warn
from convexadapt.estimators.linear_classifier import LinearClassifier
from convexadapt.estimators.parameters import declares_parameters
from convexadapt.estimators.solving import SolverSettings, solve_as_set
from convexadapt.estimators.supervised import weighted_gamma
from convexadapt.kernels.kernel import KernelLike, resolve_kernel
from convexadapt.methods.robust.mpm.classes import Classes
from convexadapt.methods.robust.mpm.program import MPMProgram
from convexadapt.model.solution import Solution
from convexadapt.runtime.progress import showing_progress

KERNEL_RHO = 1e-3
_SUSPECT_OBJECTIVE = 1e-5


@declares_parameters
class MPMClassifier(LinearClassifier, SolverSettings):
    """The hyperplane with the best worst-case accuracy for the class moments. See ``MPMProgram``.

    With more than two classes, each is set against the rest, from the same pass over the rows.

    Args:
        rho: How far each true covariance may be from its estimate. By default, zero for the linear
            kernel, and for any other a thousandth of the total variance in feature space. The
            linear kernel gets that too if the sample's covariances would promise no error at all.
        nu: How far each true mean may be from its estimate, in standard deviations.
        kernel: A name, a ``Kernel`` or a function.
        gamma: The kernel's gamma. By default, the median heuristic.
        rank: Approximate the kernel to this rank.

    Attributes:
        alpha_: The worst-case accuracy on either class, if the moments are the true ones. With
            more classes, an array: each is for a class against the rest, not for ``predict``.
        rho_: The ``rho`` that was used.
        program_: The program, which holds the moments and no rows; with more classes, a tuple.
        solution_: Its solution; with more classes, a tuple.
        coef_: For the linear kernel, a row for each class, or a single row for two.
        intercept_: Likewise.
    """

    _: KW_ONLY
    rho: float | None = None
    nu: float = 0.0
    kernel: KernelLike = "linear"
    gamma: float | None = None
    rank: int | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        rho = None if self.rho is None else as_number(self.rho, "rho", at_least=0, at_most=1e200)
        nu = as_number(self.nu, "nu", at_least=0)
        with showing_progress(bool(self.verbose)):
            rows, labels = self._training_data(X, y, sample_weight)
            kernel = resolve_kernel(self.kernel, weighted_gamma(self, rows, sample_weight), rows)
            classes = Classes.of(rows, labels, sample_weight, kernel, self.rank)
        if rho is None:
            rho = 0.0 if classes.features is None else KERNEL_RHO * classes.total_variance

        binary = len(self.classes_) == 2
        numbers = [1] if binary else range(len(self.classes_))

        def solved(rho: float) -> tuple[tuple[MPMProgram, ...], tuple[Solution, ...]]:
            programs = tuple(_against_rest(classes, number, rho, nu) for number in numbers)
            return programs, tuple(solve_as_set(self, program) for program in programs)

        programs, solutions = solved(rho)
        if not rho and min(solution.objective for solution in solutions) < _SUSPECT_OBJECTIVE:
            if self.rho is None and classes.total_variance > 0:
                rho = KERNEL_RHO * classes.total_variance
                programs, solutions = solved(rho)
            else:
                warn(
                    "Along some direction the means differ and no row varies, so alpha is 1. With "
                    "few rows for the features that says nothing about new data: set rho above "
                    "zero."
                )
        alphas = np.array([solution["alpha"] for solution in solutions])
        self.rho_, self.alpha_ = rho, alphas.item() if binary else alphas
        self.program_: Any = programs[0] if binary else programs
        self.solution_: Any = solutions[0] if binary else solutions
        # In units of their standard deviations, the one-against-rest scores are comparable.
        units = np.array([1 if binary else max(s.objective, _SUSPECT_OBJECTIVE) for s in solutions])
        self.intercept_ = np.array([solution["intercept"] for solution in solutions]) / units
        self._features = classes.features
        self._weights = np.array([solution["coef"] for solution in solutions]) / units[:, None]
        return self


def _against_rest(classes: Classes, number: int, rho: float, nu: float) -> MPMProgram:
    try:
        return MPMProgram(moments=classes.against_rest(number), rho=rho, nu=nu)
    except InputError as error:
        label = classes.labels.tolist()[number]
        raise InputError(f"Class {label!r} against the rest: {error}") from error
