"""Pairs of a source and a target sample."""

import numpy as np
import pandas as pd

from problems.data.files import read_table


def lalonde() -> tuple[pd.DataFrame, pd.DataFrame]:
    """The 15,992 CPS controls and the 185 treated (LaLonde 1986; Dehejia and Wahba 1999)."""
    from causaldata import cps_mixtape, nsw_mixtape

    controls, experiment = cps_mixtape.load_pandas().data, nsw_mixtape.load_pandas().data
    treated = experiment[experiment["treat"] == 1]
    return tuple(table.drop(columns=["data_id", "treat"]) for table in (controls, treated))


def gaussian_shift(n: int, d: int = 10, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """``n`` rows of N(0, I), and ``n`` of N(1/sqrt(d), 0.64 I)."""
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, d)), 1 / np.sqrt(d) + 0.8 * rng.normal(size=(n, d))


def gaussian_shift_ratio(X: np.ndarray) -> np.ndarray:
    """The true density ratio of ``gaussian_shift`` at these rows."""
    d = X.shape[1]
    exponent = (X**2 - (X - 1 / np.sqrt(d)) ** 2 / 0.64).sum(axis=1) / 2
    return np.exp(exponent) / 0.8**d


def housing_shift(n: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Standardised California housing: ``n`` districts drawn evenly, and ``n`` that lean rich."""
    table = read_table("california_housing").select_dtypes("number").dropna()
    X = table.drop(columns="median_house_value").to_numpy()
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    rng = np.random.default_rng(seed)
    odds = table["median_house_value"].rank().to_numpy() ** 2
    return X[rng.choice(len(X), n, replace=n > len(X))], X[
        rng.choice(len(X), n, p=odds / odds.sum())
    ]


def spam_shift(n, d):
    """Standardised log word frequencies: ``n`` mails drawn evenly, and ``n`` of mostly spam."""
    table = read_table("spambase")
    X = np.log1p(table.iloc[:, :d].to_numpy())
    X, rng = (X - X.mean(axis=0)) / X.std(axis=0), np.random.default_rng(0)
    odds = 1 + 4 * table["spam"].to_numpy()
    return X[rng.choice(len(X), n, False)], X[rng.choice(len(X), n, False, odds / odds.sum())]
