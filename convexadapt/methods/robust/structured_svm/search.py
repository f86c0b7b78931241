"""The constraints of the structured program: searched, or listed."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from convexadapt.data.sampling import pooled
from convexadapt.data.validation import as_matrix
from convexadapt.errors import InputError, TooLargeError
from convexadapt.methods.robust.invariances import FiniteInvariance, Invariance
from convexadapt.methods.robust.max_margin.margins import Margins, Search, centred_over_classes
from convexadapt.methods.robust.max_margin.normals import Normals
from convexadapt.methods.robust.structured_svm.labelling import LinearChain, MultiClass
from convexadapt.methods.robust.structured_svm.structure import Structure, normal, varying_length
from convexadapt.runtime.memory import require_memory
from convexadapt.types import Array, Point

MAX_LISTED = 100_000

#: An example's number, a version of its input, and an output.
_Constraint = tuple[int, Any, Any]


class StructuredSearch(Search):
    """A ``Search`` through the methods of a ``Structure``."""

    unit_losses = False

    def __init__(
        self,
        X: Sequence[Any],
        y: Sequence[Any],
        structure: Structure,
        invariance: Invariance | None,
    ) -> None:
        self.X, self.y, self.examples = X, y, len(X)
        self.structure, self.invariance = structure, invariance
        self.size = normal(structure, X[0], y[0], y[0]).shape[1]
        self.shapes = {"coef": (self.size,)}
        # This also finds inputs of the wrong width, before any search.
        if self._margins((i, x, y[i]) for i, x in enumerate(X)).losses.any():
            raise InputError(f"{type(structure).__name__}.loss must be zero for the true output.")

    def most_violated(self, w: Array, examples: Array) -> Margins:
        return self._margins((i, *self._worst(w, self.X[i], self.y[i])) for i in examples)

    def centred(self, point: Point) -> Point:
        structure: Any = self.structure
        if type(structure) not in (MultiClass, LinearChain):  # a subclass may have other features
            return point
        W = structure.unpack(point["coef"])[0]
        return {"coef": np.append(centred_over_classes(W), point["coef"][W.size :])}

    @property
    def can_list(self) -> bool:
        finite = self.invariance is None or isinstance(self.invariance, FiniteInvariance)
        return finite and self.structure.outputs(self.X[0]) is not None

    @cached_property
    def count(self) -> int:
        """The length of ``listed``, counted no further than just past the limit."""
        if not self.can_list:
            return len(self.X)
        return sum(1 for _ in islice(self._every_constraint(), MAX_LISTED + 1))

    @cached_property
    def listed(self) -> Margins:
        """Every constraint; if they cannot be listed, the ones that the search finds at zero."""
        if not self.can_list:
            return self.most_violated(np.zeros(self.size), np.arange(len(self.X)))
        remedy = 'strategy="structured" searches them instead.'
        if self.count > MAX_LISTED:
            raise TooLargeError(f"The direct form has over {MAX_LISTED:,} constraints. {remedy}")
        require_memory(24 * self.count * self.size, f"Listing {self.count:,} margins", remedy)
        return self._margins(self._every_constraint())

    def _worst(self, w: Array, x: Any, truth: Any) -> tuple[Any, Any]:
        if self.invariance is None:
            return x, self.structure.argmax(w, x, truth)
        return self.structure.most_violated(w, x, truth, self.invariance)

    def _every_constraint(self) -> Iterator[_Constraint]:
        for i, (x, truth) in enumerate(zip(self.X, self.y, strict=True)):
            versions = [x]
            if isinstance(self.invariance, FiniteInvariance):
                versions = self.structure.versions(x, truth, self.invariance)
            for version in versions:
                outputs: Any = self.structure.outputs(version)
                yield from ((i, version, output) for output in outputs)

    def _margins(self, constraints: Iterable[_Constraint]) -> Margins:
        structure, rows, losses, owners = self.structure, [], [], []
        for i, x, output in constraints:
            rows.append(normal(structure, x, self.y[i], output))
            losses.append(float(structure.loss(self.y[i], output)))
            owners.append(i)
        name = type(structure).__name__
        if any(row.shape[1] != self.size for row in rows):
            raise varying_length(structure)
        if not all(0 <= loss < np.inf for loss in losses):
            raise InputError(f"{name}.loss must be finite and >= 0.")
        normals = as_matrix(pooled(*rows), f"The result of {name}.joint_features")
        return Margins(Normals.of(normals), np.array(losses), np.array(owners))
