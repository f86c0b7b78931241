"""The weighters with default settings on up to a million rows a side, and the exact kernel."""

import io
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import pandas as pd

import convexadapt as ca
from convexadapt.cli.main import cli
from problems.benchmarks.timing import in_fresh_process
from problems.data import gaussian_shift

WEIGHTERS = ("KMM", "KLIEP", "ULSIF", "LogisticRatio")
SIZES = (100_000, 1_000_000)


def fitting(name, rows, options):
    source, target = gaussian_shift(rows)
    weighter = getattr(ca, name)(**options)
    return lambda: weighter.fit(source, X_target=target).solution_.status


def reweighting(folder):
    ca.KMM, ca.diagnose  # noqa: B018  (imports are not part of the growth)
    files = [str(Path(folder, f"{name}.parquet")) for name in ("source", "target", "weights")]

    def call():
        with redirect_stdout(io.StringIO()) as summary:
            cli(["reweight", *files[:2], "-o", files[2]], standalone_mode=False)
        return summary.getvalue().split("(structured): ")[1].split()[0]

    return call


def from_parquet(rows):
    with tempfile.TemporaryDirectory() as folder:
        for name, X in zip(("source", "target"), gaussian_shift(rows), strict=True):
            pd.DataFrame(X).add_prefix("x").to_parquet(Path(folder, f"{name}.parquet"))
        return in_fresh_process(reweighting, folder)


def measure():
    runs = {
        (f"{name}()", rows): in_fresh_process(fitting, name, rows, {}, repeats=3)
        for name in WEIGHTERS
        for rows in SIZES
    }
    runs |= {("reweight, from Parquet", rows): from_parquet(rows) for rows in SIZES}
    for rows in (2000, 20_000):
        runs["KMM(rank=None)", rows] = in_fresh_process(
            fitting, "KMM", rows, {"rank": None}, repeats=3
        )
    table = pd.DataFrame(
        [(*key, *run) for key, run in runs.items()],
        columns=["call", "rows", "status", "seconds", "peak_gb"],
    )
    return table.assign(growth=table["seconds"] / table.groupby("call")["seconds"].shift())
