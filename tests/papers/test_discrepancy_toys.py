import numpy as np
import pytest

from problems.papers import discrepancy_01_toy, discrepancy_l2_toy


@pytest.mark.parametrize("cut", [-2, 0.3, 1, 4])
def test_the_exact_accuracy_is_that_of_a_large_sample(cut):
    x = discrepancy_01_toy.TARGET.rvs(200_000, np.random.default_rng(0))
    sampled = np.mean((x < cut) == (np.abs(x) <= 1))
    assert discrepancy_01_toy.target_accuracy(cut, True) == pytest.approx(sampled, abs=0.005)


def test_weights_move_the_threshold_to_the_targets_end_of_the_interval():
    accuracy = discrepancy_01_toy.run(quick=True).table["ours"][100]
    assert accuracy["no weights"] == pytest.approx(0.5, abs=0.02)
    assert accuracy["least discrepancy"] == pytest.approx(accuracy["target labels"], abs=0.02)


def test_weights_help_the_plane_in_two_dimensions_given_a_constant_feature():
    error = discrepancy_l2_toy.run(quick=True).table["ours"][2, 300]
    assert error["target labels"] < error["least discrepancy"] < 0.5 * error["no weights"]
    assert error["no constant feature"] > 0.8 * error["no weights"]
