"""The minimax probability machine as a second-order cone program."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, ClassVar

import cvxpy as cp
import numpy as np
import pandas as pd

from convexadapt.data.labels import as_labels
from convexadapt.data.validation import as_array, as_number, as_rows, as_weights
from convexadapt.errors import InputError
from convexadapt.kernels.features import Candidates, NystromFeatures, describe_features
from convexadapt.kernels.kernel import KernelLike, kernel_name, resolve_kernel
from convexadapt.methods.robust.mpm.certificate import MPMCertifier
from convexadapt.methods.robust.mpm.classes import Classes
from convexadapt.methods.robust.mpm.contrast import Contrast, Spread
from convexadapt.methods.robust.mpm.moments import Moments, as_pair
from convexadapt.methods.robust.mpm.pencil import Pencil
from convexadapt.methods.robust.mpm.worst_case import (
    Distribution,
    least_accuracy,
    worst_distribution,
)
from convexadapt.model.additions import Added
from convexadapt.model.draws import ProgramWithLandmarks
from convexadapt.model.paths import Candidate, Run, StructuredPath
from convexadapt.model.predictor import LinearPredictor
from convexadapt.types import Array, Duals, Point, Rows

MEANS_APART = "means one apart"


@dataclass(frozen=True, eq=False, repr=False)
class MPMProgram(ProgramWithLandmarks):
    """The minimax probability machine (Lanckriet, El Ghaoui, Bhattacharyya and Jordan, 2002).

    With the means ``mu`` and covariances ``S`` of two classes::

        1 / kappa = minimise    sqrt(a'(S+ + rho I)a) + sqrt(a'(S- + rho I)a)
                    subject to  a'(mu+ - mu-) = 1

    Under every distribution with those moments, the sign of ``coef . x + intercept`` is right on
    each class with probability at least ``alpha = k^2 / (1 + k^2)``, ``k = max(0, kappa - nu)``.

    Any ``u`` and ``v`` with ``(S+ + rho I)^(1/2) u + (S- + rho I)^(1/2) v = mu+ - mu-`` give the
    bound ``1 / max(|u|, |v|)``. The scale is the objective, or one if that is larger.

    Args:
        X: The rows: an array, a CSR matrix, or a memory-mapped or Dask array.
        y: Their labels, of two classes. The larger is the positive one.
        rho: How far each true covariance may be from its estimate, in the Frobenius norm.
        nu: How far each true mean may be from its estimate, in the true Mahalanobis norm.
        sample_weight: A weight for each row in the moments of its class.
        kernel: With any but ``"linear"``, ``coef`` acts on ``features``, and ``rho`` is needed.
        gamma: The kernel's gamma. By default, the median heuristic.
        rank: Approximate the kernel to this rank.
        moments: Those of the positive and of the negative class, in place of ``X`` and ``y``.
    """

    X: Rows = None
    y: Any = None
    _: KW_ONLY
    rho: float = 0.0
    nu: float = 0.0
    sample_weight: Array | None = None
    kernel: KernelLike = "linear"
    gamma: float | None = None
    rank: int | None = None
    moments: tuple[Moments, Moments] | None = None

    sense = "minimise"
    _draw_inputs = ("X", "sample_weight", "kernel", "rank")
    _cache_ignores: ClassVar[Mapping[str, frozenset[str]]] = {
        "_classes": frozenset({"rho", "nu"}),
        "_contrast": frozenset({"nu"}),
        "_pencil": frozenset({"nu"}),
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(
            rho=as_number(self.rho, "rho", at_least=0, at_most=1e200),
            nu=as_number(self.nu, "nu", at_least=0),
        )
        if self.moments is None:
            self._check_rows()
        else:
            self._check_moments()
        _ = self._contrast  # equal means are refused now, not in the middle of a solve

    @classmethod
    def from_moments(
        cls,
        mean_positive: Any,
        covariance_positive: Any,
        mean_negative: Any,
        covariance_negative: Any,
        *,
        rho: float = 0.0,
        nu: float = 0.0,
    ) -> "MPMProgram":
        """The program for classes that are known by their means and covariances alone."""
        moments = (
            Moments.from_covariance(mean_positive, covariance_positive, "covariance_positive"),
            Moments.from_covariance(mean_negative, covariance_negative, "covariance_negative"),
        )
        return cls(moments=moments, rho=rho, nu=nu)

    def formulate(self) -> cp.Problem:
        # Each covariance is R'R, and delta is the difference of the means.
        positive_root, negative_root, difference = self._contrast.conic_data
        R_pos = cp.Constant(positive_root, name="R_pos")
        R_neg = cp.Constant(negative_root, name="R_neg")
        delta = cp.Constant(difference, name="delta")
        a = cp.Variable(delta.size, name="coef")

        def deviation(R: cp.Constant) -> cp.Expression:
            return cp.norm(cp.hstack([R @ a, np.sqrt(self.rho) * a]) if self.rho else R @ a)

        return cp.Problem(
            cp.Minimize(deviation(R_pos) + deviation(R_neg)),
            [(delta @ a == 1).set_label(MEANS_APART)],
        )

    def certifier(self) -> MPMCertifier:
        scope = "every hyperplane, for these moments"
        if self.features is not None:
            scope += f", with {describe_features(self.features, self.rank)}"
        return MPMCertifier(self._contrast, lambda: self._pencil, self.nu, scope)

    def paths(self, added: Added) -> Sequence[StructuredPath]:
        return [] if added else [StructuredPath("simultaneous diagonalisation", self._solve)]

    @property
    def features(self) -> NystromFeatures | None:
        """The function that maps rows to what ``coef`` acts on; ``None`` for the linear kernel."""
        return self._classes.features if self.moments is None else None

    def predictor(self, solution: Mapping[str, Any]) -> LinearPredictor:
        """The function from new rows to their scores, which are positive for the larger label."""
        return LinearPredictor.of(solution, self.features)

    def worst_case_accuracy(self, answer: Mapping[str, Any]) -> float:
        """The ``alpha`` of any hyperplane, given by its ``coef`` and ``intercept``."""
        return min(
            least_accuracy(a @ spread.mean + b, spread(a), self.nu)
            for spread, a, b in (self._side(answer, positive) for positive in (True, False))
        )

    def worst_case_distribution(
        self, answer: Mapping[str, Any], *, positive: bool = True, slack: float = 1e-6
    ) -> Distribution:
        """A distribution of one class, on which a hyperplane is within ``slack`` of its worst.

        With ``a = coef``, its covariance is ``S + rho a a' / |a|^2``, and its mean is ``nu``
        deviations nearer to the boundary.
        """
        slack = as_number(slack, "slack", above=0, at_most=0.5)
        return worst_distribution(*self._side(answer, positive), self.nu, slack)

    @property
    def direct_size(self) -> float:
        return self._contrast.positive.root.size + self._contrast.negative.root.size

    def _solve(self, run: Run) -> Candidate:
        a = self._pencil.direction()
        # The optimum is proportional to the constraint's limit, which is one.
        sensitivity = np.asarray(self._contrast.objective(a))
        return Candidate({"coef": a}, sensitivities={MEANS_APART: sensitivity})

    def _dependent_entries(
        self, variables: Mapping[str, cp.Variable], point: Point, duals: Duals
    ) -> Point:
        entries = dict(super()._dependent_entries(variables, point, duals))
        if "intercept" in entries:
            # It is that of ``coef / (delta . coef)``. Beside a timestamp, an intercept is so large
            # that even the last digits of that factor move the boundary.
            entries["intercept"] = entries["intercept"] * (self._contrast.delta @ point["coef"])
        return entries

    def _check_rows(self) -> None:
        if self.X is None or self.y is None:
            raise InputError("MPMProgram needs X and y. Without rows, use from_moments.")
        X = as_rows(self.X, "X")
        self._derive(kernel=resolve_kernel(self.kernel, self.gamma, X, by_position=True))
        self._set(X=X, y=as_labels(self.y, "y", X.shape[0]))
        if self.sample_weight is not None:
            self._set(sample_weight=as_weights(self.sample_weight, "sample_weight", X.shape[0]))
        if (count := len(pd.unique(self.y))) > 2:
            raise InputError(
                f"y has {count:,} classes, and the program separates two. MPMClassifier takes more."
            )

    def _check_moments(self) -> None:
        given = (self.X, self.y, self.sample_weight, self.gamma, self.rank)
        if any(value is not None for value in given) or self.kernel != "linear":
            raise InputError("With moments, the only other arguments are rho and nu.")
        self._set(moments=as_pair(self.moments))

    def _side(self, answer: Mapping[str, Any], positive: bool) -> tuple[Spread, Array, float]:
        """One class, and the hyperplane with the sign that makes the class score high."""
        a = as_array(np.ravel(answer["coef"]), "coef", self._contrast.delta.shape)
        b = float(as_array(answer["intercept"], "intercept", ()))
        return (self._contrast.positive, a, b) if positive else (self._contrast.negative, -a, -b)

    @cached_property
    def _classes(self) -> Classes:
        kernel = resolve_kernel(self.kernel, None)
        features = self._saved_features()
        return Classes.of(self.X, self.y, self.sample_weight, kernel, self.rank, features)

    def _candidates(self) -> list[Candidates]:
        if self.moments is not None or kernel_name(self.kernel) == "linear":
            return []
        return [Candidates(self.X, as_weights(self.sample_weight, "sample_weight", len(self.y)))]

    @cached_property
    def _contrast(self) -> Contrast:
        return Contrast.of(*(self.moments or self._classes.against_rest(1)), self.rho)

    @cached_property
    def _pencil(self) -> Pencil:
        return Pencil.of(self._contrast)
