import numpy as np
import pytest

from problems.papers import kmm_toy


def test_the_best_line_for_the_target_has_the_known_error():
    assert kmm_toy.target_error(np.array([3 * 0.3**2 - 1, 0])) == pytest.approx(0.094, abs=5e-4)


def test_kmm_closes_most_of_the_way_to_the_target_labels():
    errors = kmm_toy.run(quick=True).table["ours"]
    assert errors["target labels"] < errors["KMM()"] < 0.5 * errors["no weights"]
