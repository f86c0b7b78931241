import numpy as np
import pandas as pd

import convexadapt as ca
from problems.benchmarks import usefulness
from problems.benchmarks._biased_samples import amazon_pairs, biased_sample
from problems.papers import importance_weighted_cv, kliep_sinc, multitask


def test_the_importance_weighted_cv_table_is_within_a_tenth_of_the_published_one():
    table = importance_weighted_cv.run(quick=True).table
    np.testing.assert_allclose(table["ours"], table["published"], rtol=0.1)


def test_kliep_mends_the_line_on_the_sinc_toy():
    result = kliep_sinc.run(quick=True)
    errors = result.table["ours"]
    assert errors["KLIEP()"] < errors["no weights"] / 2
    assert errors["KLIEP()"] < 1.5 * errors["true ratio"]
    assert len(result.plots["kliep_sinc"].axes) == 3


def test_the_hierarchical_model_beats_both_extremes_on_the_schools():
    results = multitask.trial(multitask.school(), 0.25, np.random.default_rng(0))
    assert results["hierarchical"] > max(results["pooled"], results["separate"]) + 0.01


def test_the_hierarchical_model_beats_the_pooled_one_on_the_minefields():
    results = multitask.trial(multitask.landmine(), 0.25, np.random.default_rng(0))
    assert results["hierarchical"] > results["pooled"] + 0.01


def test_the_default_weighter_removes_most_of_a_real_bias():
    runs = pd.concat(
        usefulness.relative_outcomes(biased_sample(name, 10), {"default": ca.KMM}).assign(
            data=name, seed=10
        )
        for name in usefulness.TABLES
    )
    overall = (
        usefulness.summarise(runs).set_index(["data", "weighter"]).loc["all tables", "default"]
    )
    assert overall["bias / noise"] > 5
    assert overall["bias left"] < 0.2
    assert overall["linear"] < 1  # the trees' errors are too noisy to judge from one seed


def test_the_review_domains_make_twelve_pairs():
    shifts = list(amazon_pairs(0))
    assert len({shift.name for shift in shifts}) == 12
    assert all(0.4 < shift.y.mean() < 0.6 for shift in shifts)
