"""The mean and covariance of each class, from one pass over blocks of rows.

Nearly collinear features take a second pass, by QR factorisation, which squares nothing.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy.linalg import lapack

from convexadapt.data.blocks import fold_blocks
from convexadapt.data.validation import as_array
from convexadapt.errors import InputError, TooLargeError
from convexadapt.runtime.memory import require_memory
from convexadapt.types import Array, Matrix, Rows

LARGEST_ORDER = 10_000
#: Below this relative variance, a covariance matrix has lost half its digits.
SAFE_TO_SQUARE = 1e-8
_SMALLEST_PIVOT = 1e-14
_FLOAT32_NOISE = 1e-5
# Wider blocks would have too few rows to pay for merging their covariances.
_WIDEST_BLOCK = 64


@dataclass(frozen=True, eq=False)
class Moments:
    """A mean, and a covariance as ``root.T @ root``, which stays small if its rank is low.

    Attributes:
        remainder: The true mean less ``mean``, if that is known. Beside the offset of a timestamp,
            one number has too few digits left for the difference of two means.
    """

    mean: Array
    root: Array
    remainder: Array | None = None

    def __post_init__(self) -> None:
        mean, root = as_array(self.mean, "mean"), as_array(self.root, "root")
        if not (mean.ndim == 1 and root.shape[1:] == mean.shape and root.size):
            raise InputError(
                f"mean has shape {mean.shape} and root {root.shape}. They must be (d,) and (k, d)."
            )
        self.__dict__.update(mean=mean, root=root)
        if self.remainder is not None:
            remainder = as_array(self.remainder, "remainder", mean.shape)
            if (np.abs(remainder) > np.spacing(np.abs(mean))).any():
                raise InputError("remainder is larger than the rounding of mean. Add it to mean.")
            self.__dict__.update(remainder=remainder)

    @classmethod
    def from_covariance(cls, mean: Any, covariance: Any, name: str = "covariance") -> "Moments":
        if not (mean := as_array(mean, "mean").ravel()).size:
            raise InputError("mean is empty. Give one value a feature.")
        covariance = as_array(covariance, name, (len(mean), len(mean)))
        root, sizes = _root(covariance), np.sqrt(np.abs(covariance.diagonal()))
        if (np.abs(root.T @ root - covariance) > _FLOAT32_NOISE * np.outer(sizes, sizes)).any():
            raise InputError(f"{name} must be symmetric and positive semidefinite, and it is not.")
        return cls(mean, root)

    @property
    def covariance(self) -> Array:
        return self.root.T @ self.root

    def __repr__(self) -> str:
        return f"Moments(<{len(self.mean)} features>)"


def mean_difference(first: Moments, second: Moments) -> Array:
    """``(mean_1 - mean_2) + (remainder_1 - remainder_2)``, in which a common offset cancels."""
    remainders = [0.0 if part.remainder is None else part.remainder for part in (first, second)]
    return (first.mean - second.mean) + (remainders[0] - remainders[1])


def as_pair(moments: Any) -> tuple[Moments, ...]:
    parts = tuple(moments) if isinstance(moments, Sequence) else ()
    if not (len(parts) == 2 and all(isinstance(part, Moments) for part in parts)):
        raise InputError("moments must be two Moments: the positive class's, then the other's.")
    if len(parts[0].mean) != len(parts[1].mean):
        raise InputError(
            f"The classes have {len(parts[0].mean)} and {len(parts[1].mean)} features. Give "
            "both the same."
        )
    return parts


def class_moments(
    X: Rows, labels: Array, weights: Array, transform: Callable[[Matrix], Array], origin: Array
) -> list[Moments]:
    """Of ``transform(X) - origin`` for the labels 0, 1, ..., over each class's total weight."""
    rows, width, classes = X.shape[0], len(origin), int(labels.max()) + 1
    what, order = f"The MPM on {rows:,} rows of {width:,} features", min(rows, width)
    remedy = "Select fewer features, or give a kernel and a rank."
    if order > LARGEST_ORDER:
        raise TooLargeError(f"{what} is past the limit of {LARGEST_ORDER:,} for both. {remedy}")
    require_memory(8 * (16 + 3 * classes * (rows > 2 * width)) * order * width, what, remedy)
    if rows <= 2 * width:
        Z = transform(X[:])
        parts = (_centred(Z[labels == c], weights[labels == c], origin) for c in range(classes))
        return [Moments(mean, root) for mean, root in parts]

    def summaries(kind: type[Summary]) -> list[Summary]:
        on_block = partial(_summarise, kind, transform, origin)
        across = min(max(width, X.shape[1]), _WIDEST_BLOCK)
        found = fold_blocks(on_block, _merge, X, labels, weights, width=across)
        return [found[label] for label in range(classes)]

    quick = summaries(_Squared)
    if all(_is_safe(part.covariance) for part in quick):
        return [Moments(part.mean, _root(part.covariance)) for part in quick]
    return [Moments(part.mean, part.root) for part in summaries(_Factored)]


def mixture(parts: Sequence[Moments], weights: Array) -> Moments:
    """The moments of several classes taken as one."""
    mean, between = _centred(np.array([part.mean for part in parts]), weights)
    shares = weights / weights.sum()
    root = np.vstack([between, *(np.sqrt(s) * p.root for s, p in zip(shares, parts, strict=True))])
    return Moments(mean, _shortened(root))


class _Squared(NamedTuple):
    weight: float
    mean: Array
    covariance: Array

    @classmethod
    def of(cls, weight: float, mean: Array, root: Array) -> "_Squared":
        return cls(weight, mean, root.T @ root)

    def merged(self, other: "_Squared") -> "_Squared":
        """Pairwise updating, which never subtracts two large second moments."""
        total, step = self.weight + other.weight, other.mean - self.mean
        p, q = self.weight / total, other.weight / total
        covariance = p * self.covariance + q * other.covariance + np.outer(p * q * step, step)
        return _Squared(total, self.mean + q * step, covariance)


class _Factored(NamedTuple):
    weight: float
    mean: Array
    root: Array

    @classmethod
    def of(cls, weight: float, mean: Array, root: Array) -> "_Factored":
        return cls(weight, mean, _shortened(root))

    def merged(self, other: "_Factored") -> "_Factored":
        total, step = self.weight + other.weight, other.mean - self.mean
        p, q = np.sqrt(self.weight / total), np.sqrt(other.weight / total)
        root = np.vstack([p * self.root, q * other.root, p * q * step])
        return self.of(total, self.mean + q**2 * step, root)


Summary = TypeVar("Summary", _Squared, _Factored)


def _summarise(
    kind: type[Summary],
    transform: Callable[[Matrix], Array],
    origin: Array,
    block: Matrix,
    labels: Array,
    weights: Array,
) -> dict[int, Summary]:
    Z, counted, summaries = transform(block), weights > 0, {}
    for label in np.flatnonzero(np.bincount(labels, weights)):
        members = np.flatnonzero((labels == label) & counted)
        mean, root = _centred(Z.take(members, axis=0), weights[members], origin)
        summaries[int(label)] = kind.of(weights[members].sum(), mean, root)
    return summaries


def _merge(parts: Iterator[dict[int, Summary]]) -> dict[int, Summary]:
    return reduce(lambda a, b: a | b | {c: a[c].merged(b[c]) for c in a.keys() & b}, parts)


def _centred(rows: Array, weights: Array, origin: Array | float = 0.0) -> tuple[Array, Array]:
    """The mean less ``origin``, and a root of the covariance, which overwrites ``rows``."""
    shares = weights / weights.sum()
    # Measuring from a row leaves a constant column exactly zero.
    heaviest = rows[shares.argmax()].copy()
    rows -= heaviest
    offset = shares @ rows
    rows -= offset
    rows *= np.sqrt(shares)[:, None]
    return heaviest - origin + offset, rows


def _shortened(root: Array) -> Array:
    return np.asarray(np.linalg.qr(root, mode="r")) if len(root) > root.shape[1] else root


def _is_safe(covariance: Array) -> bool:
    return len(_root(covariance, SAFE_TO_SQUARE)) >= int(np.count_nonzero(covariance.diagonal()))


def _root(covariance: Array, smallest_pivot: float = _SMALLEST_PIVOT) -> Array:
    """Pivoted Cholesky factorisation of the correlations, so that units don't decide the rank."""
    sizes = np.sqrt(np.abs(covariance.diagonal()))
    units = np.where(sizes > 0, sizes, 1)
    factor, pivots, rank, _ = lapack.dpstrf(covariance / units / units[:, None], smallest_pivot)
    if not rank:
        return np.zeros((1, len(sizes)))
    return np.triu(factor[:rank])[:, np.argsort(pivots)] * sizes
