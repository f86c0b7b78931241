"""The least 0/1 discrepancy on a line, in closed form."""

import numpy as np

from convexadapt.core.types import Array


def match_on_line(levels: Array, target_shares: Array) -> tuple[Array, Array, float]:
    """Optimal masses, and the region and multiplier that show them to be so.

    ``levels`` ranks the source rows and then the target's. Each source value takes the target mass
    from itself up to the next one, and the last also takes what lies before the first: the line is
    a circle, since an interval is as bad as its complement. The running difference then never
    leaves the range of one gap between source values, and no weights can put mass in a gap.
    """
    n, size = len(levels) - len(target_shares), int(levels.max()) + 1
    counts = np.bincount(levels[:n], minlength=size)
    target = np.bincount(levels[n:], target_shares, size)
    values = np.flatnonzero(counts)
    taken = np.add.reduceat(target, values)
    taken[-1] += target[: values[0]].sum()
    widest = int(np.argmax(taken - target[values]))
    if widest < len(values) - 1:
        pair, multiplier = [values[widest] + 1, values[widest + 1]], -1.0
    elif values[-1] < size - 1:
        pair, multiplier = [values[0], values[-1] + 1], 1.0
    else:
        pair, multiplier = [0, values[0]], -1.0
    target[values] = taken / counts[values]
    return target[levels[:n]], np.array(pair), multiplier
