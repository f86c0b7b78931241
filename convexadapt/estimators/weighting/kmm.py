"""Kernel mean matching as an estimator."""

from dataclasses import KW_ONLY, replace
from functools import partial
from typing import Any

import numpy as np

from convexadapt.data.design_weights import with_shares_as_counts
from convexadapt.data.matched import means_of
from convexadapt.data.validation import Samples, as_choice, as_number, dense
from convexadapt.diagnostics.mean_gaps import MeanGaps
from convexadapt.diagnostics.weights import effective_sample_size
from convexadapt.errors import InfeasibleError, InputError
from convexadapt.estimators.parameters import declares_parameters
from convexadapt.estimators.solving import solve_as_set
from convexadapt.estimators.weighting.closing_means import close_means
from convexadapt.estimators.weighting.weighter import Weighter, WeighterSettings
from convexadapt.kernels.kernel import kernel_name
from convexadapt.methods.weighting.base import weighted_kernel
from convexadapt.methods.weighting.calibration.conflict import unmet_margins
from convexadapt.methods.weighting.calibration.distances import QuadraticDistance
from convexadapt.methods.weighting.calibration.dual import CalibrationDual
from convexadapt.methods.weighting.calibration.newton import best_multipliers
from convexadapt.methods.weighting.kmm.embedding import default_rank
from convexadapt.methods.weighting.kmm.program import KMMProgram
from convexadapt.model.constraints import Linear
from convexadapt.model.paths import Run
from convexadapt.model.solution import Solution
from convexadapt.runtime.memory import require_memory
from convexadapt.types import Array

MAX_RIDGES = 60
SIZE_SLACK = 1.01


@declares_parameters
class KMM(Weighter, WeighterSettings):
    """Weights that match the kernel means of source and target. See ``KMMProgram``.

    Args:
        kernel: A ``Kernel``, or its form: a name such as ``"rbf"``, or a function.
        gamma: The kernel's gamma. By default, one over the median distance in the source.
        ridge: The penalty on distance from uniform weights. With none, the weights are very uneven.
        min_effective_size: Raise the ridge until the effective sample size is this many rows.
        max_weight: The largest weight, or the largest ratio to a row's ``source_weight``.
        eps: How far the mean weight may be from one.
        rank: The rank of the kernel, ``None`` for the exact one, or ``"auto"``: exact up to 4,000
            distinct source rows and 10,000 target rows, and of rank 300 above.
        close_means: Add a penalty that brings each column's weighted mean close to the target's,
            where weights can. An estimate needs that, but training a model does better without.
            An array is the penalty itself, such as an earlier fit's ``mean_penalty_``.
        exact_means: Make each column's weighted mean equal the target's as well. ``clip`` is then
            a limit in the program, and ``power`` must be 1.

    Attributes:
        solution_: The program's solution. Its certificate's ``scope`` says which kernel was used.
        gamma_: The gamma used, on the standardised features.
        ridge_: The ridge used.
        rank_: The rank used, or ``None``.
        mean_penalty_: The program's ``mean_penalty`` on the standardised features, or ``None``.
    """

    _: KW_ONLY
    kernel: Any = "rbf"
    gamma: float | None = None
    ridge: float = 1.0
    min_effective_size: float | None = None
    max_weight: float = 1000.0
    eps: float | None = 0.0
    rank: int | str | None = "auto"
    close_means: bool | Array = True
    exact_means: bool = False

    def _weigh(self, samples: Samples) -> Array:
        wanted = self._wanted_size(samples.source_weight, samples.source.shape[0])
        rank = self.rank
        if isinstance(rank, str):
            as_choice(rank, "rank, if not a number or None,", ["auto"])
            rank = default_rank(self.kernel, samples.source, samples.target)
        program = KMMProgram._on(
            samples,
            kernel=self.kernel,
            gamma=weighted_kernel(self.kernel, self.gamma, samples).gamma,
            max_weight=self._limit(),
            eps=self.eps,
            ridge=self.ridge,
            rank=rank,
        )
        solve = partial(solve_as_set, self)
        if self.exact_means:
            means = self._equal_means(samples, wanted)
            program = program.subject_to(means)  # type: ignore[assignment]
        if np.ndim(self.close_means):
            program = program.with_mean_penalty(self.close_means)
            solution = solve(program)
        elif self.close_means and not self.exact_means:
            gaps = MeanGaps.of(with_shares_as_counts(samples))
            program, solution = close_means(program, gaps, solve)
        else:
            solution = solve(program)
        self.ridge_, self.solution_ = self._raise_ridge(program, solution, wanted)
        self.gamma_, self.rank_ = program.gamma, program.rank
        self.mean_penalty_ = program.mean_penalty
        return self.solution_["weights"] / samples.design_weights

    def _depends_on_origin(self) -> bool:
        is_linear = kernel_name(self.kernel) == "linear"
        return super()._depends_on_origin() or (is_linear and self.eps != 0)

    def _limit(self) -> float:
        """Clipping after the solve would undo exact means, so the program then takes the clip."""
        limit = as_number(self.max_weight, "max_weight", above=0, infinite=True)
        return min(limit, self.clip) if self.exact_means and self.clip is not None else limit

    def _equal_means(self, samples: Samples, wanted_size: float) -> Linear:
        """Calibration tells far sooner than a conic solver whether, and why, that is infeasible."""
        if self.power != 1:
            raise InputError(
                "Flattening the weights would undo exact_means. Leave power at 1, and raise ridge "
                "for more even weights."
            )
        (n, width), encoder = samples.source.shape, self.encoder_
        require_memory(48 * n * width, "exact_means", "Use Calibration, which streams the rows.")
        X, means = dense(samples.source[:]), means_of(samples.target, samples.target_weight)
        G = QuadraticDistance(0, self._limit() if self.eps == 0 else np.inf)
        dual = CalibrationDual(X, means, 0 * means, samples.design_weights, G)
        # Only in the user's units do a column's last digits show what is rounding.
        given_X, given_means = (each * encoder.scale + encoder.offset for each in (X, means))
        as_given = replace(dual, X=given_X, means=given_means).with_slack()
        slack = as_given.slack / encoder.scale
        dual = replace(dual, slack=slack)
        try:
            y, _ = best_multipliers(dual.merged(), Run(1e-6))
        except InfeasibleError:
            raise unmet_margins(as_given, encoder.feature_names, max_weight_only=True) from None
        # These are the weights that a growing ridge tends to.
        most = effective_sample_size(samples.design_weights * G.ratio(dual.scores(y)))
        if wanted_size >= most:
            raise InputError(
                f"min_effective_size={wanted_size:g} must be below the {most:,.1f} rows that "
                "exact_means leaves. Lower it, or let the means differ."
            )
        return Linear("weights", (X - means).T / n, lower=-slack, upper=slack, name="means")

    def _wanted_size(self, source_weight: Array | None, rows: int) -> float:
        if self.min_effective_size is None:
            return 0.0
        wanted = as_number(self.min_effective_size, "min_effective_size", at_least=1)
        if wanted >= rows:
            raise InputError(
                f"min_effective_size={wanted:g} must be below the {rows:,} rows of the source."
            )
        if source_weight is not None and wanted >= (most := effective_sample_size(source_weight)):
            raise InputError(
                f"min_effective_size={wanted:g} must be below the {most:,.1f} of source_weight."
            )
        return wanted

    def _raise_ridge(
        self, program: KMMProgram, solution: Solution, wanted: float
    ) -> tuple[float, Solution]:
        """The first ridge from the program's up that keeps ``wanted`` rows, to within 1%."""
        ridge = program.ridge
        if effective_sample_size(solution["weights"]) >= wanted:
            return ridge, solution
        low, high, enough = max(ridge, 1e-6), np.inf, None
        for _ in range(MAX_RIDGES):
            ridge = 10 * low if enough is None else float(np.sqrt(low * high))
            solution = solve_as_set(self, program.with_ridge(ridge), start=solution)
            size = effective_sample_size(solution["weights"])
            if size < wanted:
                low = ridge
            else:
                high, enough = ridge, solution
            if wanted <= size <= SIZE_SLACK * wanted or high <= 1.001 * low:
                break
        if enough is None:
            raise InputError(f"No ridge keeps min_effective_size={wanted:g} rows. Lower it.")
        return high, enough


def learners_weighter() -> KMM:
    """The default for training or scoring a model, which gains less from equal means than it loses
    with the effective rows that they cost.
    """
    return KMM(close_means=False)
