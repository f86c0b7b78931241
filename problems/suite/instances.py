"""The suite's instances, by name."""

from collections.abc import Callable, Sequence
from fnmatch import fnmatch
from functools import partial

import convexadapt as ca
from problems.discovery import modules_with


def builders(
    sizes: Sequence[str], patterns: Sequence[str] = ("*",)
) -> dict[str, Callable[[], ca.Program]]:
    """A function for each ``"family/size"`` whose family matches one of the shell ``patterns``."""
    return {
        f"{family}/{size}": partial(build, size)
        for size in sizes
        for module in modules_with("problems.suite", "FAMILIES").values()
        for family, build in module.FAMILIES.items()
        if any(fnmatch(family, pattern) for pattern in patterns)
    }
