"""The hierarchical model: sparse programs whose blocks meet in the shared parameters."""

import numpy as np

import convexadapt as ca
from problems.data.tasks import landmine, related_tasks, school

TASKS = {"small": 3, "medium": 25, "large": 139}


def first_tasks(data, count, **options):
    kept = np.isin(data[2], np.unique(data[2])[:count])
    return ca.MultiTaskProgram(*(values[kept] for values in data), **options)


def degenerate(size):
    """Fewer rows a task than features, and hardly any penalty on a task's own part."""
    X, y, task = related_tasks(4 * TASKS[size], 5)
    return ca.MultiTaskProgram(X, y > 0, task, loss="hinge", task_penalty=1e-3)


FAMILIES = {
    "multitask-gaussian": lambda size: ca.MultiTaskProgram(
        *related_tasks(TASKS[size], 40), loss="squared"
    ),
    "multitask-school": lambda size: first_tasks(
        school(), TASKS[size], loss="squared", task_penalty=100
    ),
    "multitask-landmine": lambda size: first_tasks(landmine(), TASKS[size] // 5 + 1),
    "multitask-degenerate": degenerate,
}
