"""Data of many related tasks: standardised features, labels, and the task of each row."""

import numpy as np
from sklearn.preprocessing import scale

from problems.data.files import read_table


def school() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Exam scores of 15,362 pupils in 139 schools (Inner London Education Authority)."""
    table = read_table("school").drop(columns="x28")  # a constant
    y, task = table.pop("score").to_numpy(float), table.pop("school").to_numpy()
    return scale(table.to_numpy(float)), y, task


def landmine() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Radar features of 14,820 places in 29 fields, and which hold a mine (Carin's group, Duke)."""
    table = read_table("landmine")
    y, task = table.pop("label").to_numpy() > 0, table.pop("task").to_numpy()
    return scale(table.to_numpy(float)), y, task


def related_tasks(
    tasks: int, rows: int, d: int = 10, seed: int = 0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """``rows`` noisy rows for each of ``tasks`` linear functions, scattered around a shared one."""
    rng = np.random.default_rng(seed)
    coefs = rng.normal(size=d) + 0.5 * rng.normal(size=(tasks, d))
    X, task = rng.normal(size=(tasks * rows, d)), np.tile(np.arange(tasks), rows)
    return X, np.einsum("ij,ij->i", X, coefs[task]) + rng.normal(size=len(X)), task
