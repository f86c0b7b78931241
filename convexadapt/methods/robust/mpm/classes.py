"""Labelled rows, reduced to the moments of each class."""

from dataclasses import dataclass

import numpy as np

from convexadapt.certify.accurate import two_sum
from convexadapt.data.labels import number_classes
from convexadapt.data.validation import as_count, as_weights, dense
from convexadapt.errors import InputError
from convexadapt.kernels.features import Candidates, NystromFeatures, kernel_features
from convexadapt.kernels.kernel import Kernel
from convexadapt.methods.robust.mpm.moments import Moments, class_moments, mixture
from convexadapt.types import Array, Rows


@dataclass(frozen=True, eq=False)
class Classes:
    """Each class's label, total weight and moments. With a kernel, those are of ``features``.

    The means are measured from ``origin``. For the linear kernel that is one of the rows, since the
    means of a timestamp would otherwise have few digits left for their difference.
    """

    labels: Array
    weights: Array
    moments: list[Moments]
    origin: Array
    features: NystromFeatures | None

    @classmethod
    def of(
        cls,
        X: Rows,
        y: Array,
        sample_weight: Array | None,
        kernel: Kernel,
        rank: int | None,
        features: NystromFeatures | None = None,
    ) -> "Classes":
        """``features`` are built here, unless they are given."""
        labels, numbers = number_classes(y)
        weights = as_weights(sample_weight, "sample_weight", len(y))
        if not (totals := np.bincount(numbers, weights)).all():
            raise InputError(
                f"sample_weight is zero on all of class {labels.tolist()[totals.argmin()]!r}, so "
                "it has no moments. Drop that class, or give it weight."
            )
        if kernel.form == "linear":
            if rank is not None:
                raise InputError("The linear kernel has no rank. Leave rank out.")
            heaviest = int(weights.argmax())
            features, origin = None, np.array(dense(X[heaviest : heaviest + 1])[0], dtype=float)
        else:
            rank = None if rank is None else as_count(rank, "rank")
            features = features or kernel_features(kernel, rank, Candidates(X, weights))
            origin = np.zeros(features.rank)
        moments = class_moments(X, numbers, weights, features or dense, origin)
        return cls(labels, totals, moments, origin, features)

    def against_rest(self, number: int) -> tuple[Moments, Moments]:
        """The moments of one class, and of all the others together, measured from zero."""
        others = [part for other, part in enumerate(self.moments) if other != number]
        rest = others[0] if len(others) == 1 else mixture(others, np.delete(self.weights, number))
        return self._from_zero(self.moments[number]), self._from_zero(rest)

    def _from_zero(self, part: Moments) -> Moments:
        mean, remainder = two_sum(self.origin, part.mean)
        return Moments(mean, part.root, remainder)

    @property
    def total_variance(self) -> float:
        """The trace of the covariance of all the rows."""
        shares, means = self.weights / self.weights.sum(), np.array([m.mean for m in self.moments])
        between = np.sum((means - shares @ means) ** 2, axis=1)
        return float(shares @ (between + [np.sum(m.root**2) for m in self.moments]))
