import numpy as np
import pytest
from scipy import sparse
from scipy.stats import ks_2samp

import convexadapt as ca
from problems.data import gaussian_shift

DISTANCES = [ca.zero_one_discrepancy, ca.a_distance, ca.l2_discrepancy, ca.l1_distance]


def test_thresholds_give_the_statistics_of_kolmogorov_and_kuiper():
    source, target = gaussian_shift(200, 1)
    target -= 1
    above, below = (ks_2samp(source[:, 0], target[:, 0], side)[0] for side in ("greater", "less"))
    assert min(above, below) > 0.02
    assert ca.a_distance(source, target) == pytest.approx(max(above, below))
    assert ca.zero_one_discrepancy(source, target) == pytest.approx(above + below)


def test_any_sets_can_be_given_by_their_indicators():
    source, target = gaussian_shift(50, 3)
    sets = ca.PredictionPool(np.abs(source) < 1, np.abs(target) < 1)
    expected = np.abs((np.abs(source) < 1).mean(axis=0) - (np.abs(target) < 1).mean(axis=0)).max()
    assert ca.a_distance(source, target, hypotheses=sets) == pytest.approx(expected)


def test_the_l2_discrepancy_is_the_worst_over_pairs_of_regressors():
    source, target = gaussian_shift(50, 2)
    angles = np.linspace(0, np.pi, 5000)
    differences = 2 * 3 * np.array([np.cos(angles), np.sin(angles)])  # of w and -w, with norm 3
    losses = [np.mean((X @ differences) ** 2, axis=0) for X in (source, target)]
    expected = np.abs(losses[0] - losses[1]).max()
    assert ca.l2_discrepancy(source, target, max_norm=3) == pytest.approx(expected, rel=1e-5)


def test_the_l1_distance_matches_rows():
    source, target = [[0, 1], [0, 1], [2, 2], [3, 0]], [[-0.0, 1], [2, 2]]
    assert ca.l1_distance(source, target) == pytest.approx(0.5)
    assert ca.l1_distance(source, target, [1, 1, 2, 0]) == pytest.approx(0)
    assert ca.l1_distance(*gaussian_shift(10, 2)) == pytest.approx(2)


@pytest.mark.parametrize("distance", DISTANCES)
def test_each_is_a_pseudometric_in_which_weights_count_as_repeats(distance):
    rng = np.random.default_rng(0)
    A, B, C = (np.round(rng.normal(shift, size=(30, 2))) for shift in (0, 0.5, 1))
    assert distance(A, A[::-1]) == pytest.approx(0, abs=1e-12)
    assert 0 < distance(A, C) <= distance(A, B) + distance(B, C) + 1e-12
    assert distance(sparse.csr_array(A), B) == pytest.approx(distance(B, A))
    u, v = rng.integers(3, size=(2, 30))
    repeated = distance(np.repeat(A, u, axis=0), np.repeat(B, v, axis=0))
    assert distance(A, B, u, target_weight=v) == pytest.approx(repeated)


@pytest.mark.parametrize("distance", DISTANCES)
def test_bad_input_is_named(distance):
    source, target = gaussian_shift(5, 2)
    with pytest.raises(ca.InputError, match="weights is negative"):
        distance(source, target, -np.ones(5))
    with pytest.raises(ca.InputError, match="X_target contains NaN"):
        distance(source, target * np.nan)
