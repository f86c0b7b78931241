"""The public data sets in the folder that CONVEXADAPT_DATA names."""

import os
from pathlib import Path

import pandas as pd


class DataMissingError(Exception):
    """A public data set is not at hand. Tests skip on it, and scripts say so and go on."""


def data_path(name: str) -> Path:
    """The file of the data set ``name``, whatever its suffixes."""
    folder = os.environ.get("CONVEXADAPT_DATA")
    found = sorted(Path(folder).glob(f"{name}.*")) if folder else []
    if not found:
        raise DataMissingError(f"needs {name} in the folder that CONVEXADAPT_DATA names")
    return found[0]


def read_table(name: str) -> pd.DataFrame:
    return pd.read_csv(data_path(name))
