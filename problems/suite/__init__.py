"""Seeded, named instances for comparing solvers.

Each module has ``FAMILIES``: functions by name, which map a size in ``SIZES`` to a program.
"""

SIZES = ("small", "medium", "large")
