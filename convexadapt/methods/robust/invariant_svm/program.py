"""The multi-class support vector machine with invariances."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, ClassVar

import cvxpy as cp
import numpy as np

from convexadapt.data.labels import as_labels, number_classes
from convexadapt.data.validation import as_count, as_matrix, as_number, as_weights
from convexadapt.kernels.features import Candidates, NystromFeatures
from convexadapt.kernels.kernel import KernelLike, resolve_kernel
from convexadapt.methods.robust.invariances import Invariance, as_invariance
from convexadapt.methods.robust.invariant_svm.classes import ListedClasses
from convexadapt.methods.robust.invariant_svm.compact import lost_margins
from convexadapt.methods.robust.invariant_svm.insertion import InsertedClasses, InsertionPool
from convexadapt.methods.robust.invariant_svm.levels import first_guess
from convexadapt.methods.robust.invariant_svm.rows import TrainingRows
from convexadapt.methods.robust.max_margin.certificate import MARGINS, NON_NEGATIVE, MarginCertifier
from convexadapt.methods.robust.max_margin.paths import margin_paths
from convexadapt.methods.robust.max_margin.pools import ListedPool
from convexadapt.model.additions import Added
from convexadapt.model.draws import ProgramWithLandmarks
from convexadapt.model.formulation import Relaxation
from convexadapt.model.paths import StructuredPath
from convexadapt.model.predictor import LinearPredictor
from convexadapt.types import Array, Matrix, Point


@dataclass(frozen=True, eq=False, repr=False)
class InvariantSVMProgram(ProgramWithLandmarks):
    """The SVM with invariances (Teo, Globerson, Roweis and Smola, 2007).

    With a weight vector for each class, and one slack for all the transformations of an example::

        minimise    ||W||^2 / 2 + C sum_i xi_i
        subject to  (W[y_i] - W[y]) . T(x_i) >= 1 - xi_i   for every T and y != y_i,   xi >= 0

    Multipliers ``a >= 0`` that sum to at most ``C`` for each example give the bound
    ``sum(a) - ||sum a psi||^2 / 2``, where ``psi`` are the constraints' normal vectors. The scale
    is the objective. The entries are ``coef``, a row for each of ``classes``, and ``intercept``.

    Args:
        X: The rows: an array or a CSR matrix.
        y: Their labels.
        invariance: The transformations. With none, this is the SVM of Crammer and Singer.
        C: The cost of a unit of slack.
        fit_intercept: Give each class an intercept, penalised like a weight as in ``LinearSVC``.
        sample_weight: A factor on ``C`` for each row.
        kernel: Any but ``"linear"`` needs a finite invariance; ``coef`` then acts on ``features``.
        gamma: The kernel's gamma. By default, the median heuristic.
        rank: Approximate the kernel to this rank.
    """

    X: Matrix
    y: Array
    _: KW_ONLY
    invariance: Invariance | None = None
    C: float = 1.0
    fit_intercept: bool = False
    sample_weight: Array | None = None
    kernel: KernelLike = "linear"
    gamma: float | None = None
    rank: int | None = None

    sense = "minimise"
    _draw_inputs = ("X", "y", "invariance", "sample_weight", "kernel", "rank")
    _cache_ignores: ClassVar[Mapping[str, frozenset[str]]] = {
        "_rows": frozenset({"C", "fit_intercept"}),
        "_search": frozenset({"C"}),
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        X = as_matrix(self.X, "X")
        self._derive(kernel=resolve_kernel(self.kernel, self.gamma, X, by_position=True))
        self._set(
            X=X,
            y=as_labels(self.y, "y", X.shape[0]),
            C=as_number(self.C, "C", above=0),
            fit_intercept=bool(self.fit_intercept),
            rank=None if self.rank is None else as_count(self.rank, "rank"),
        )
        if self.sample_weight is not None:
            self._set(sample_weight=as_weights(self.sample_weight, "sample_weight", X.shape[0]))
        self._rows.check()

    def formulate(self) -> cp.Problem | Relaxation:
        """A ``Relaxation`` for a user's own search, of which it lists only the identity."""
        rows, sources = self._rows.listed()
        labels, count = number_classes(self.y)[1][sources], len(self.classes)
        # One margin for each row and each class other than its own.
        row, rival = np.nonzero(labels[:, None] != np.arange(count))
        true = labels[row]

        X, C = cp.Constant(rows, name="X"), cp.Constant(self._costs, name="C")
        W = cp.Variable((count, X.shape[1]), name="coef")
        slack = cp.Variable(len(self.y), name="slack")
        scores, squared_norm = X @ W.T, cp.sum_squares(W)
        margins = scores[row, true] - scores[row, rival]
        if self.fit_intercept:
            b = cp.Variable(count, name="intercept")
            margins, squared_norm = margins + b[true] - b[rival], squared_norm + cp.sum_squares(b)
        pairs = row, true, rival
        lost, definitions = lost_margins(self._rows.invariance, W, rows, pairs, self.classes)
        return (cp.Problem if self.formulation_is_exact else Relaxation)(
            cp.Minimize(squared_norm / 2 + C @ slack),
            [
                (margins - lost >= 1 - slack[sources[row]]).set_label(MARGINS),
                (slack >= 0).set_label(NON_NEGATIVE),
                *definitions,
            ],
        )

    def certifier(self) -> MarginCertifier:
        fixed = {} if self.fit_intercept else {"intercept": np.zeros(len(self.classes))}
        return MarginCertifier(self._search, self._costs, self._rows.scope, fixed)

    def paths(self, added: Added) -> Sequence[StructuredPath]:
        if added:
            return []
        if isinstance(self._search, InsertedClasses):
            return margin_paths(self._search, self._costs, InsertionPool, first_guess)
        if self.formulation_is_exact:
            return margin_paths(self._search, self._costs, ListedPool)
        return margin_paths(self._search, self._costs)

    @cached_property
    def classes(self) -> Array:
        """The labels, in the order of the rows of ``coef``."""
        return number_classes(self.y)[0]

    @property
    def features(self) -> NystromFeatures | None:
        """The function that maps rows to what ``coef`` acts on; ``None`` for the linear kernel."""
        return self._rows.features

    def predictor(self, solution: Mapping[str, Any]) -> LinearPredictor:
        """The function from new rows to their scores, a column for each of ``classes``."""
        return LinearPredictor.of(solution, self.features)

    def margins(self, answer: Point) -> Array:
        """Each example's least margin, over the wrong classes and the transformations."""
        return 1 - self._search.shortfalls_at(answer)

    @property
    def formulation_is_exact(self) -> bool:
        return self._rows.can_formulate

    @property
    def direct_size(self) -> float:
        return self._search.direct_size

    @property
    def solver_scaling(self) -> float:
        return 1 / min(self._costs.max(), 1.0)

    @cached_property
    def _costs(self) -> Array:
        return self.C * as_weights(self.sample_weight, "sample_weight", len(self.y))

    @cached_property
    def _rows(self) -> TrainingRows:
        invariance, kernel = as_invariance(self.invariance), resolve_kernel(self.kernel, None)
        saved = self._saved_features()
        return TrainingRows(
            self.X, self.y, invariance, kernel, self.rank, self.sample_weight, saved
        )

    def _candidates(self) -> list[Candidates]:
        return self._rows.candidates()

    @cached_property
    def _search(self) -> ListedClasses:
        return self._rows.search(self.fit_intercept)
