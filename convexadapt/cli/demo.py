"""``convexadapt demo``."""

from pathlib import Path

import click

import convexadapt
from convexadapt.cli.common import OUTPUT, check_outputs, echo_facts
from convexadapt.cli.weighters import METHODS, build_weighter, describe_fit


@click.command()
@click.option("--method", type=click.Choice(list(METHODS), case_sensitive=False), default="kmm")
@click.option("--seed", type=click.IntRange(0), default=0, help="Draw another biased sample.")
@click.option("--report", type=OUTPUT, help="Also write an HTML page of diagnostics.")
def demo(method: str, seed: int, report: Path | None) -> None:
    """Correct a biased sample of real data, offline."""
    import numpy as np
    from scipy.special import expit
    from scipy.stats import zscore
    from sklearn.datasets import load_diabetes

    check_outputs([], report)
    patients, progression = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    risk = zscore((zscore(patients[["bmi", "bp", "s5"]].to_numpy())).sum(axis=1))
    enrolled = np.random.default_rng(seed).random(len(risk)) < expit(1.5 * risk)
    sample, outcome = patients[enrolled], progression[enrolled]

    weighter = build_weighter(method, {}).fit(sample, X_target=patients)
    diagnostics = convexadapt.diagnose(sample, patients, weighter.weights_)
    click.echo(
        f"A study enrols {len(sample)} of {len(patients)} diabetes patients (Efron, Hastie, "
        "Johnstone and Tibshirani, 2004),\nfavouring those with a high BMI, blood pressure and "
        "triglycerides. We weigh them to resemble all\nthe patients, without looking at the "
        "outcome.\n"
    )
    echo_facts(describe_fit(weighter) | diagnostics._measures())
    click.echo("\nMean disease progression after a year:")
    estimates = {
        "  biased sample": outcome.mean(),
        "  reweighted": np.average(outcome, weights=weighter.weights_),
        "  true": progression.mean(),
    }
    echo_facts({name: f"{value:.1f}" for name, value in estimates.items()})
    if report is not None:
        diagnostics.to_html(report, sections={"Fit": describe_fit(weighter)})
