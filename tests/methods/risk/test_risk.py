from functools import partial

import numpy as np
import pytest
from scipy import sparse
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import hinge_loss, log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC, LinearSVC

import convexadapt as ca

RNG = np.random.default_rng(0)
X, NEW, WEIGHTS = RNG.normal(size=(120, 4)), RNG.normal(size=(20, 4)), RNG.exponential(size=120)
NOISY = X + RNG.normal(size=X.shape)
NUMBERS, TWO, THREE = NOISY[:, 0] + 3, NOISY[:, 0] > 0.3, NOISY[:, :3].argmax(axis=1)
C = 0.5

LINEAR_PEERS = {
    "logistic": (TWO, {}, LogisticRegression(tol=1e-10, solver="newton-cholesky")),
    "softmax": (THREE, {}, LogisticRegression(tol=1e-10, solver="newton-cg")),
    "hinge": (TWO, {"loss": "hinge"}, SVC(kernel="linear", tol=1e-8)),
    "squared": (NUMBERS, {"loss": "squared"}, Ridge()),
}


def solve(rows, y, **options):
    program = ca.WeightedRiskProgram(rows, y, **{"C": C, "sample_weight": WEIGHTS} | options)
    solution = ca.solve(program, tol=1e-8)
    assert solution.status == "optimal"
    return program, solution


@pytest.mark.parametrize("name", LINEAR_PEERS)
def test_linear_models_are_scikit_learns(name):
    y, options, peer = LINEAR_PEERS[name]
    program, solution = solve(X, y, **options)
    peer.fit(X, y, sample_weight=C * WEIGHTS)
    coef, intercept = np.atleast_2d(peer.coef_), np.atleast_1d(peer.intercept_)
    np.testing.assert_allclose(solution["coef"], coef, atol=1e-3)
    theirs = program.certify(coef=coef, intercept=intercept, duals=solution.duals)
    assert theirs.status(1e-5) == "optimal"


def test_the_multi_class_hinge_is_liblinears():
    counts = np.arange(len(X)) % 3  # as repeated rows, since liblinear misreads weights here
    _, solution = solve(X, THREE, loss="hinge", fit_intercept=False, sample_weight=counts)
    peer = LinearSVC(multi_class="crammer_singer", C=C, fit_intercept=False, tol=1e-8)
    peer.fit(X.repeat(counts, axis=0), THREE.repeat(counts))
    np.testing.assert_allclose(solution["coef"], peer.coef_, atol=1e-3)


@pytest.mark.parametrize("y", [TWO, THREE], ids=["two", "three"])
def test_the_objective_is_the_penalty_plus_scikit_learns_metric(y):
    for loss in ("logistic", "hinge"):
        model = ca.WeightedRiskClassifier(loss=loss, C=C).fit(X, y, WEIGHTS)
        if loss == "hinge":
            mean = hinge_loss(y, model.decision_function(X), sample_weight=WEIGHTS)
        else:
            mean = log_loss(y, model.predict_proba(X), sample_weight=WEIGHTS)
        expected = np.sum(model.coef_**2) / 2 + C * WEIGHTS.sum() * mean
        assert model.solution_.objective == pytest.approx(expected)


def test_kernel_models_are_scikit_learns():
    program, solution = solve(X, TWO, loss="hinge", kernel="rbf", gamma=0.3)
    peer = SVC(C=C, gamma=0.3, tol=1e-8).fit(X, TWO, sample_weight=WEIGHTS)
    ours = program.predictor(solution)(NEW)[:, 0]
    np.testing.assert_allclose(ours, peer.decision_function(NEW), atol=1e-3)

    options = {"loss": "squared", "kernel": "rbf", "gamma": 0.3, "fit_intercept": False}
    program, solution = solve(X, NUMBERS, **options)
    peer = KernelRidge(1 / C, kernel="rbf", gamma=0.3).fit(X, NUMBERS, sample_weight=WEIGHTS)
    np.testing.assert_allclose(program.predictor(solution)(NEW)[:, 0], peer.predict(NEW), atol=1e-6)


def test_kernel_softmax_is_softmax_on_a_root_of_the_gram_matrix():
    values, vectors = np.linalg.eigh(rbf_kernel(X, gamma=0.3))
    root = vectors * np.sqrt(np.maximum(values, 0))
    peer = LogisticRegression(tol=1e-10, solver="newton-cg").fit(root, THREE, C * WEIGHTS)
    _, solution = solve(X, THREE, kernel="rbf", gamma=0.3)
    np.testing.assert_allclose(solution["scores"], peer.decision_function(root), atol=1e-3)


def test_a_low_rank_is_in_the_scope_and_nears_the_exact_kernel():
    low, high, exact = (solve(X, TWO, kernel="rbf", rank=rank)[1] for rank in (5, 80, None))
    assert "rank-5" in low.certificate.scope and "exact" in exact.certificate.scope
    assert exact.objective <= high.objective < 1.001 * exact.objective < low.objective


@pytest.mark.parametrize("loss", ["logistic", "hinge", "squared"])
def test_sparse_rows_with_many_columns_have_the_optimum_of_their_span(loss):
    wide = sparse.random_array((len(X), 20_000), density=0.002, rng=0, format="csr")
    narrow = np.linalg.cholesky((wide @ wide.T).toarray())
    ours, expected = (
        ca.solve(ca.WeightedRiskProgram(rows, TWO, loss=loss)) for rows in (wide, narrow)
    )
    assert (ours.status, ours.strategy) == ("optimal", "structured")
    assert ours.objective == pytest.approx(expected.objective, rel=2e-6)


def test_a_float32_gram_matrix_works_and_an_indefinite_one_is_refused():
    rounded = solve(X, TWO, kernel=lambda A, B: (A @ B.T).astype(np.float32))[1]
    assert rounded.objective == pytest.approx(solve(X, TWO)[1].objective, rel=1e-4)
    with pytest.raises(ca.InputError, match="indefinite"):
        solve(X, TWO, kernel=lambda A, B: -rbf_kernel(A, B))


def test_an_exact_kernel_that_cannot_fit_is_refused_with_the_option_that_scales():
    rows = np.arange(400_000.0)[:, None]
    with pytest.raises(ca.TooLargeError, match=r"GB.*rank"):
        ca.solve(ca.WeightedRiskProgram(rows, rows[:, 0], loss="squared", kernel="rbf"))


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (np.ones(len(X)), {}, "one class"),
        (NUMBERS, {}, "continuous"),
        (TWO[:-1], {}, "one label a row"),
        (np.where(TWO, np.nan, 1), {"loss": "squared"}, "NaN at row"),
        (THREE, {"sample_weight": THREE != 2}, "class 2 has weight zero"),
        (TWO, {"sample_weight": -WEIGHTS}, "negative"),
        (TWO, {"loss": "huber"}, "loss must be"),
        (TWO, {"C": 0}, "C must be"),
        (TWO, {"gamma": 1}, "no gamma"),
        (TWO, {"rank": 3}, "rank"),
    ],
)
def test_bad_input_names_its_cause(y, options, message):
    with pytest.raises(ca.InputError, match=message):
        ca.WeightedRiskProgram(X, y, **options)


@pytest.mark.parametrize(
    "build", [ca.WeightedRiskProgram, partial(ca.MultiTaskProgram, task=np.arange(120) % 2)]
)
def test_the_scope_says_when_the_intercepts_are_tied(build):
    tied = ca.solve(build(X, THREE).subject_to(ca.Linear("intercept", [1, 0, 0], lower=2)))
    assert tied["intercept"][0] == pytest.approx(2, abs=1e-4)
    assert tied["intercept"].sum() == pytest.approx(0, abs=1e-9)
    assert "intercept summing to zero" in tied.certificate.scope
    for free in (build(X, TWO), build(X, THREE, fit_intercept=False)):
        assert "intercept" not in free.certifier().scope


@pytest.mark.parametrize(
    ("loss", "classes"), [("squared", 3), ("logistic", 2), ("logistic", 3), ("hinge", 3)]
)
def test_the_rounding_of_a_heavy_example_does_not_lift_the_bound_at_a_far_point(loss, classes):
    rng = np.random.default_rng(0)
    rows, labels = 3 + rng.normal(size=(9, 2)), np.arange(9) % classes
    program = ca.WeightedRiskProgram(rows, labels, loss=loss, sample_weight=[1e12] + [1] * 8)
    solution = ca.solve(program)
    for _ in range(20):
        intercept = solution["intercept"] + 30 * rng.normal(size=np.shape(solution["intercept"]))
        far = program.certify(coef=solution["coef"], intercept=intercept)
        assert far.bound <= (1 + 1e-9) * solution.objective
