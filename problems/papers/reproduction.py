"""What an experiment returns."""

from dataclasses import dataclass, field

import pandas as pd
from matplotlib.figure import Figure


@dataclass(frozen=True)
class Reproduction:
    """Our figures, beside the published ones where there are any.

    ``table`` has a column ``ours`` and a column ``published`` if the source gives figures.
    ``plots`` go by file name, without the suffix.
    """

    title: str
    table: pd.DataFrame
    plots: dict[str, Figure] = field(default_factory=dict)
