"""Run the published experiments: python -m problems.papers [NAME]... [--quick]"""

from pathlib import Path

import click

from problems.data import DataMissingError
from problems.discovery import modules_with

EXPERIMENTS = modules_with("problems.papers", "run")


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(EXPERIMENTS)))
@click.option("--quick", is_flag=True, help="Fewer repeats and rows.")
@click.option("--plots", type=click.Path(path_type=Path), default="results", show_default=True)
def main(names: tuple[str, ...], quick: bool, plots: Path) -> None:
    """Print each experiment's figures, and save its plots."""
    for name in names or EXPERIMENTS:
        try:
            result = EXPERIMENTS[name].run(quick=quick)
        except DataMissingError as missing:
            click.echo(f"\n{name}: skipped, {missing}")
            continue
        table = result.table.to_string(float_format=lambda x: f"{x:.5g}", na_rep="-")
        click.echo(f"\n{name}: {result.title}\n{table}")
        for stem, figure in result.plots.items():
            plots.mkdir(parents=True, exist_ok=True)
            figure.savefig(plots / f"{stem}.png", dpi=110)
            click.echo(f"Plot: {plots / stem}.png")


if __name__ == "__main__":
    main()
