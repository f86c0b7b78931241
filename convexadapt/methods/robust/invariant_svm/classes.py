"""The constraints of the multi-class program: searched, listed, or in compact form."""

from functools import cached_property
from itertools import permutations

import numpy as np
from scipy import sparse

from convexadapt.data.sampling import pooled
from convexadapt.methods.robust.invariances import (
    FeatureDeletion,
    FeatureInsertion,
    Invariance,
    NormBall,
    checked_worst_case,
    least_margins,
)
from convexadapt.methods.robust.invariant_svm.compact import has_compact_form
from convexadapt.methods.robust.max_margin.margins import (
    InnerAttack,
    Margins,
    Search,
    centred_over_classes,
    largest_by_owner,
)
from convexadapt.methods.robust.max_margin.normals import Normals, class_codes
from convexadapt.runtime.memory import require_memory
from convexadapt.types import Array, Matrix, Point

BYTES_PER_CONSTRAINT = 150
BYTES_PER_TERM = 200


class ListedClasses(Search):
    """A constraint for each row of ``Z`` and each wrong class.

    ``Z`` holds the examples and any transformed copies; ``sources`` has the example of each row.
    The intercept is the weight of a last column of ones, which no transformation touches.
    """

    unit_losses = True

    def __init__(self, Z: Matrix, sources: Array, labels: Array, intercept: bool) -> None:
        self.sources, self.labels, self.intercept = sources, labels, intercept
        self.Z, self.features = self._extended(Z), Z.shape[1]
        self.examples, self.classes = len(labels), int(labels.max()) + 1
        require_memory(
            8 * self.classes * (self.classes + self.Z.shape[1]),
            f"A model of {self.classes:,} classes",
            "Merge rare classes.",
        )
        self.codes = class_codes(self.classes)
        self.size = self.codes.shape[1] * self.Z.shape[1]
        coef = {"coef": (self.classes, self.features)}
        self.shapes = {**coef, "intercept": (self.classes,)} if intercept else coef

    def centred(self, point: Point) -> Point:
        return {name: centred_over_classes(point[name]) for name in self.shapes}

    def vector(self, point: Point) -> Array:
        return (self.codes.T @ np.column_stack([point[name] for name in self.shapes])).ravel()

    def entries(self, w: Array) -> Point:
        W = self.codes @ w.reshape(-1, self.Z.shape[1])
        return {"coef": W[:, : self.features], "intercept": W[:, self.features :].sum(axis=1)}

    @property
    def direct_size(self) -> float:
        entries = self.Z.nnz if sparse.issparse(self.Z) else np.count_nonzero(self.Z)
        return 2.0 * entries * (self.classes - 1)

    @cached_property
    def listed(self) -> Margins:
        count = len(self.sources) * (self.classes - 1)
        require_memory(
            BYTES_PER_CONSTRAINT * count, f"Listing {count:,} margins", "Use fewer rows or classes."
        )
        true = self.labels[self.sources]
        row, rival = np.nonzero(true[:, None] != np.arange(self.classes))
        normals = Normals(self.Z, row, true[row], rival, self.codes)
        return Margins(normals, np.ones(count), self.sources[row], self._attack(normals))

    def worst_shortfalls(self, w: Array) -> Array:
        return largest_by_owner(self.shortfalls(w), self.listed.owners, self.examples)

    def most_violated(self, w: Array, examples: Array) -> Margins:
        owners = self.listed.owners
        order = np.lexsort((-self.shortfalls(w), owners))
        return self.listed.take(order[np.searchsorted(owners[order], examples)])

    def _attack(self, normals: Normals) -> InnerAttack | None:
        return None

    def _extended(self, Z: Matrix) -> Matrix:
        if not self.intercept:
            return Z
        parts = [Z, np.ones((Z.shape[0], 1))]
        return sparse.hstack(parts, format="csr") if sparse.issparse(Z) else np.hstack(parts)


class SearchedClasses(ListedClasses):
    """One row for each example, which ``invariance`` may transform if its class ``moves``."""

    def __init__(
        self,
        X: Matrix,
        labels: Array,
        intercept: bool,
        invariance: Invariance,
        moves: Array,
    ) -> None:
        super().__init__(X, np.arange(len(labels)), labels, intercept)
        self.X, self.invariance, self.moves = X, invariance, moves

    @property
    def direct_size(self) -> float:
        return super().direct_size * (3 if isinstance(self.invariance, FeatureDeletion) else 1)

    def shortfalls(self, w: Array) -> Array:
        margins = self._margins(w)
        return 1 - margins[self.listed.normals.row, self.listed.normals.rival]

    def most_violated(self, w: Array, examples: Array) -> Margins:
        rivals, W = self._margins(w).argmin(axis=1), self.entries(w)["coef"]
        parts, owners = [], []
        for true, rival in permutations(range(self.classes), 2):
            if len(members := np.flatnonzero((self.labels == true) & (rivals == rival))):
                rows, direction = self.X[members], W[true] - W[rival]
                if self.moves[true]:
                    moved = checked_worst_case(self.invariance, rows, direction)
                    better = moved @ direction < rows @ direction
                    rows = pooled(rows, moved)[np.arange(len(members)) + better * len(members)]
                parts.append(rows)
                owners.append(members)
        Z = self._extended(pooled(*parts)[np.argsort(np.concatenate(owners))[examples]])
        row = np.arange(len(examples))
        normals = Normals(Z, row, self.labels[examples], rivals[examples], self.codes)
        return Margins(normals, np.ones(len(examples)), examples)

    def _margins(self, w: Array) -> Array:
        """Each example's least margin over each class; infinite over its own."""
        coef, intercept = self.entries(w).values()
        return least_margins(self.X, self.labels, coef, intercept, self.invariance, self.moves)

    def _attack(self, normals: Normals) -> InnerAttack | None:
        if not has_compact_form(self.invariance):
            return None
        moving = self.moves[normals.true]
        if (
            isinstance(self.invariance, FeatureDeletion | FeatureInsertion)
            and not self.invariance.k
        ):
            return None
        if isinstance(self.invariance, FeatureDeletion):
            # A group for each constraint, whose terms are those of its margin.
            X = sparse.csr_array(self.X)
            self._require_terms(np.diff(X.indptr)[normals.row] @ moving)
            entries = X[normals.row[moving]].tocoo()
            groups, count = np.flatnonzero(moving)[entries.row], len(moving)
            terms = self.terms(
                entries.data, entries.col, normals.true[groups], normals.rival[groups]
            )
            return InnerAttack(
                "deletion", terms, groups, np.arange(count), count, self.invariance.k
            )
        assert isinstance(self.invariance, NormBall)
        # A group for each pair of classes, whose terms are the radius times their difference.
        pairs, group_of = np.unique(
            normals.true * self.classes + normals.rival, return_inverse=True
        )
        true, rival = np.divmod(pairs, self.classes)
        self._require_terms(self.moves[true].sum() * self.features)
        groups, columns = np.nonzero(np.outer(self.moves[true], np.ones(self.features)))
        radii = np.full(len(groups), self.invariance.radius)
        terms = self.terms(radii, columns, true[groups], rival[groups])
        p = self.invariance.p
        return InnerAttack(
            "l1" if p == 1 else "l2" if p == 2 else "linf", terms, groups, group_of, len(pairs)
        )

    def terms(self, values: Array, columns: Array, true: Array, rival: Array) -> Matrix:
        """The map from ``w`` to ``values * (W[true, columns] - W[rival, columns])``."""
        row, shape = np.arange(len(values)), (len(values), self.Z.shape[1])
        entries = sparse.csr_array((values, (row, columns)), shape=shape)
        return Normals(entries, row, true, rival, self.codes).tocsr()

    @staticmethod
    def _require_terms(count: int) -> None:
        what = f"An invariance with {count:,} terms"
        require_memory(BYTES_PER_TERM * count, what, "Limit it to some classes, or use fewer rows.")
