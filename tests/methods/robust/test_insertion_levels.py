import numpy as np
import pytest
from scipy import sparse

import convexadapt as ca
from convexadapt.methods.robust.invariant_svm import levels

ROWS, WORDS = 60, 120
VALUES = np.linspace(-1, 3, WORDS) * (np.arange(WORDS) % 7 > 0)


@pytest.fixture(autouse=True)
def on_small_data_too(monkeypatch):
    monkeypatch.setattr(levels, "MIN_TERMS", 0)


def mails(classes=2):
    """Rare words that lean to one class, and a first word that nearly every mail has."""
    rng = np.random.default_rng(0)
    y = np.arange(ROWS) % classes
    chances = np.where(np.arange(WORDS) % classes == y[:, None], 0.12, 0.02)
    chances[:, 0] = 0.97
    return sparse.csr_array(rng.random((ROWS, WORDS)) < chances, dtype=float), y


@pytest.mark.parametrize(
    ("classes", "invariance", "options"),
    [
        (2, ca.FeatureInsertion(1), {}),
        (2, ca.FeatureInsertion(3), {"fit_intercept": False}),
        (2, ca.FeatureInsertion(4, classes=[1]), {"C": 0.1}),
        (2, ca.FeatureInsertion(2, value=VALUES), {"sample_weight": np.arange(ROWS) % 5}),
        (3, ca.FeatureInsertion(2), {}),
        (3, ca.FeatureInsertion(2, classes=[2]), {}),
    ],
)
def test_the_first_guess_is_the_optimum_of_the_direct_form(classes, invariance, options):
    program = ca.InvariantSVMProgram(*mails(classes), invariance=invariance, **options)
    solution = ca.solve(program, tol=1e-4)
    assert (solution.status, len(solution.history)) == ("optimal", 1)
    optimum = program.formulate().solve("CLARABEL")
    assert solution.objective == pytest.approx(optimum, rel=1e-4)
    assert solution.certificate.bound <= optimum * (1 + 1e-7)


def test_a_guess_that_wrongly_caps_every_word_is_mended(monkeypatch):
    program = ca.InvariantSVMProgram(*mails(), invariance=ca.FeatureInsertion(3), C=10)
    expected = ca.solve(program)
    monkeypatch.setattr(levels, "EXEMPT_SHARE", 1e300)
    monkeypatch.setattr(levels, "SCALINGS", 0)
    solution = ca.solve(program)
    assert solution.status == "optimal" and len(solution.history) > 1
    assert solution.objective == pytest.approx(expected.objective, rel=2e-6)
    assert max(each.bound for each in solution.history) <= expected.objective


def test_a_start_from_another_cost_reaches_the_same_optimum():
    program = ca.InvariantSVMProgram(*mails(), invariance=ca.FeatureInsertion(2))
    start = ca.solve(ca.InvariantSVMProgram(*mails(), invariance=ca.FeatureInsertion(2), C=3))
    solution = ca.solve(program, start=start)
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(ca.solve(program).objective, rel=2e-6)


def test_rows_with_no_words_need_no_guess():
    rows, y = mails()
    insertion = ca.FeatureInsertion(2)
    program = ca.InvariantSVMProgram(0 * rows, y, invariance=insertion, fit_intercept=False)
    solution = ca.solve(program)
    assert (solution.status, solution.objective) == ("optimal", pytest.approx(ROWS))


def test_transport_meets_both_sums_within_the_limits():
    rows, columns = np.nonzero([[1, 1, 1], [1, 1, 0], [1, 1, 1]])
    supplies, demands, limits = np.array([2, 1, 1.0]), np.array([2.2, 1, 0.8]), np.ones(3)
    amounts = levels.transport(rows, columns, supplies, demands, limits)
    assert np.bincount(rows, amounts) == pytest.approx(supplies)
    assert np.bincount(columns, amounts) == pytest.approx(demands)
    assert amounts.max() <= 1
