"""Each bound against the truth, on populations that are known. Each must also say something."""

from itertools import product

import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel

import convexadapt as ca

# Two populations on a grid, so that every true quantity is a finite sum.
GRID = np.linspace(-1, 1, 41)[:, None]
Q, P = (np.exp(-((GRID[:, 0] - mean) ** 2)) for mean in (-0.15, 0.15))
Q, P = Q / Q.sum(), P / P.sum()
THRESHOLDS = np.vstack([GRID.T < GRID, GRID.T >= GRID])


def draw(rng, n, m=None):
    return GRID[rng.choice(41, n, p=Q)], GRID[rng.choice(41, m or n, p=P)]


def test_the_l1_bound_holds_for_any_bounded_loss_and_is_within_a_factor_of_two():
    rng = np.random.default_rng(0)
    bound = ca.l1_bound(GRID, GRID, Q, target_weight=P, max_loss=3).value
    losses = np.vstack([3 * rng.random((200, 41)), 3 * (Q > P)])
    assert np.abs(losses @ (Q - P)).max() == pytest.approx(bound / 2)


@pytest.mark.parametrize(
    ("distance", "bound", "options"),
    [
        (ca.zero_one_discrepancy, ca.zero_one_discrepancy_bound, {}),
        (ca.l2_discrepancy, ca.l2_discrepancy_bound, {"kernel": "rbf", "gamma": 1, "max_norm": 5}),
    ],
)
def test_the_discrepancy_bound_covers_the_populations(distance, bound, options):
    rng, truth = np.random.default_rng(0), distance(GRID, GRID, Q, target_weight=P, **options)
    bounds = [bound(*draw(rng, 1000), **options) for _ in range(25)]
    assert min(b.value for b in bounds) >= truth
    # The samples alone would often understate it, so the other terms are needed.
    assert sum(b.terms["discrepancy of the samples"] < truth for b in bounds) >= 3


def test_the_sampling_terms_fall_with_the_root_of_the_rows():
    rng = np.random.default_rng(0)
    few, many = (ca.zero_one_discrepancy_bound(*draw(rng, n)) for n in (400, 40_000))
    for name in list(few.terms)[1:]:
        assert few.terms[name] / many.terms[name] == pytest.approx(10, rel=0.15)
    assert many.value < 0.4
    assert f"{many.value:.4g}" in repr(many)


def test_with_fitted_weights_the_bound_covers_the_target_population():
    rng = np.random.default_rng(0)
    for _ in range(10):
        source, target = draw(rng, 300, 10_000)
        weights = ca.solve(ca.ZeroOneDiscrepancyProgram(source, target))["weights"]
        truth = ca.zero_one_discrepancy(source, GRID, weights, target_weight=P)
        bound = ca.zero_one_discrepancy_bound(source, target, weights)
        assert truth <= bound.value < 0.3
        assert not any("source" in name for name in bound.terms)


def test_the_rademacher_term_is_just_above_the_mean_over_all_signs():
    X = np.random.default_rng(0).normal(size=(10, 2))
    labels = np.array([side * x < side * cut for x in X.T for cut in [*x, 9] for side in (1, -1)])
    exact = (
        2 * np.abs(np.array(list(product([-1, 1], repeat=10))) @ labels.T).max(axis=1).mean() / 10
    )
    terms = ca.zero_one_discrepancy_bound(X, X + 0.1).terms
    assert exact <= terms["Rademacher term of the source"] / 4 <= exact + 0.25
    expected = 3 * np.sqrt(np.log(4 / 0.05) / 20)
    assert terms["confidence term of the source"] == pytest.approx(expected, rel=0.01)


def test_the_l2_bound_is_the_theorems_for_a_loss_of_at_most_one_and_scales_as_the_loss():
    source, target = draw(np.random.default_rng(0), 100)
    unit = ca.l2_discrepancy_bound(source, target, kappa=1, max_norm=0.5)
    complexity = 2 * 0.5 * np.linalg.norm(source) / 100
    assert unit.terms["Rademacher term of the source"] == pytest.approx(4 * 2 * complexity)
    larger = ca.l2_discrepancy_bound(10 * source, 10 * target, kappa=10, max_norm=0.5)
    assert larger.value == pytest.approx(100 * unit.value)


@pytest.mark.parametrize("seed", range(6))
def test_the_target_loss_bound_holds_for_every_hypothesis(seed):
    rng = np.random.default_rng(seed)
    source, target = draw(rng, 200, 10_000)
    p = np.bincount(np.searchsorted(GRID[:, 0], source[:, 0]), minlength=41) / 200
    f_source, f_target = (
        THRESHOLDS[rng.integers(15, 25)] ^ (rng.random(41) < 0.05 * (seed % 2)) for _ in range(2)
    )
    errors = (f_target != THRESHOLDS) @ P
    best_source = THRESHOLDS[np.argmin((f_source != THRESHOLDS) @ p)]
    bound = ca.target_loss_bound(
        source,
        target,
        source_loss=0.125,
        best_target_loss=errors.min(),
        best_disagreement=(best_source != THRESHOLDS[errors.argmin()]) @ p,
    )
    bounds = bound.value - 0.125 + (best_source != THRESHOLDS) @ p
    assert (errors <= bounds).all()
    assert bounds.min() < 0.8


@pytest.mark.parametrize(("noise", "regularization"), list(product([0, 0.1], [0.01, 1])))
def test_the_pointwise_bounds_hold_for_kernel_ridge_regression(noise, regularization):
    rng, tightness = np.random.default_rng(0), []
    for trial in range(20):
        source, target = rng.normal(size=(30, 2)), rng.normal(0.5, size=(30, 2))
        weights = rng.random(30)
        target_weight = rng.random(30)
        if noise and trial % 2:  # no discrepancy, so that the label shift must account for it all
            target, target_weight = source, weights
        centre, points = rng.normal(size=(1, 2)), rng.normal(size=(200, 2))
        labels = [rbf_kernel(X, centre, gamma=0.2)[:, 0] / 2 for X in (source, target)]
        labels[0] += noise
        h, h_target = (
            KernelRidge(alpha=regularization, kernel="rbf", gamma=0.2)
            .fit(X, y, w / w.sum())
            .predict(points)
            for X, y, w in zip((source, target), labels, (weights, target_weight), strict=True)
        )
        samples, y = (source, target, weights), rng.uniform(-1, 1, 200)
        options = {"kernel": "rbf", "gamma": 0.2, "label_shift": noise}
        options |= {"regularization": regularization, "target_weight": target_weight}
        squared = ca.pointwise_loss_bound(*samples, **options).value
        absolute = ca.pointwise_loss_bound(*samples, **options, lipschitz=1).value
        assert np.abs((h - y) ** 2 - (h_target - y) ** 2).max() <= squared
        tightness.append(np.abs(h - h_target).max() / absolute)
    assert 0.005 < max(tightness) <= 1


def test_the_pointwise_bounds_are_the_two_theorems():
    samples, kappa, M, lam, shift = draw(np.random.default_rng(0), 50), 2, 3 * 2, 0.5, 0.1
    disc, options = ca.l2_discrepancy(*samples, max_norm=3), {"max_norm": 3, "kappa": kappa}
    first = ca.pointwise_loss_bound(*samples, regularization=lam, lipschitz=7, **options)
    assert first.value == pytest.approx(kappa * 7 * np.sqrt(disc / lam))
    second = ca.pointwise_loss_bound(*samples, regularization=lam, label_shift=shift, **options)
    root = np.sqrt(kappa**2 * shift**2 + 4 * lam * disc)
    assert second.value == pytest.approx(2 * kappa * M / lam * (kappa * shift + root))


THREE_CLASSES = ca.PredictionPool(*np.arange(164).reshape(2, 41, 2) % 3)
LOSSES = {"source_loss": 2, "best_target_loss": 0, "best_disagreement": 0}


@pytest.mark.parametrize(
    ("bound", "options", "message"),
    [
        (ca.zero_one_discrepancy_bound, {"hypotheses": ca.Stumps(3)}, "fixed beforehand"),
        (ca.zero_one_discrepancy_bound, {"hypotheses": ca.RandomHalfSpaces()}, "fixed beforehand"),
        (ca.zero_one_discrepancy_bound, {"hypotheses": THREE_CLASSES}, "two classes"),
        (ca.zero_one_discrepancy_bound, {"delta": 0}, "delta"),
        (ca.l2_discrepancy_bound, {}, "needs kappa"),
        (ca.l2_discrepancy_bound, {"kappa": 0.5}, "Raise it"),
        (ca.l2_discrepancy_bound, {"kernel": "rbf"}, "Give a gamma"),
        (ca.target_loss_bound, LOSSES, "source_loss"),
        (ca.pointwise_loss_bound, {"regularization": 0}, "regularization"),
    ],
)
def test_a_bound_whose_assumptions_fail_is_refused(bound, options, message):
    with pytest.raises(ca.InputError, match=message):
        bound(GRID, GRID, **options)
