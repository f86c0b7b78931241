import tracemalloc
import warnings

import cvxpy as cp
import numpy as np
import pytest
from scipy import optimize, sparse
from sklearn.metrics.pairwise import rbf_kernel

import convexadapt as ca
from convexadapt.methods.robust.mpm.certificate import gauge
from problems.data.labelled import gaussian_classes
from tests.methods.robust.sensitivities import assert_sensitivities_match_clarabel

X, y = gaussian_classes(200, 4)


def solved(X=X, y=y, **options):
    solution = ca.solve(ca.MPMProgram(X, y, **options))
    assert (solution.status, solution.strategy) == ("optimal", "structured")
    return solution


def moments(rows, weights=None):
    return np.average(rows, 0, weights), np.cov(rows.T, aweights=weights, bias=True)


def assert_same(first, second):
    for name in first:
        np.testing.assert_allclose(first[name], second[name], rtol=1e-7, atol=1e-9)


def test_one_dimension_has_a_closed_form():
    solution = ca.solve(ca.MPMProgram.from_moments([5], [[1]], [-1], [[4]]))
    assert dict(solution) == pytest.approx({"coef": 1 / 6, "intercept": -0.5, "alpha": 0.8})


@pytest.mark.parametrize(("rho", "nu"), [(0, 0), (0.7, 0), (0.7, 0.2), (0, 50)])
def test_equal_covariances_give_fishers_direction(rho, nu):
    mean, S = np.array([1, -2, 0.5, 3]), moments(X)[1]
    fisher = np.linalg.solve(S + rho * np.eye(4), mean)
    k = max(np.sqrt(mean @ fisher) / 2 - nu, 0)
    solution = ca.solve(ca.MPMProgram.from_moments(mean, S, 0 * mean, S, rho=rho, nu=nu))
    expected = {"coef": fisher / (mean @ fisher), "intercept": -0.5, "alpha": k**2 / (1 + k**2)}
    assert_same(expected, solution)


def test_a_general_minimiser_finds_the_same_optimum():
    (m1, S1), (m0, S0) = moments(X[y == 1]), moments(X[y == 0])
    found = optimize.minimize(
        lambda a: (np.sqrt(a @ S1 @ a) + np.sqrt(a @ S0 @ a)) / abs(a @ (m1 - m0)), m1 - m0
    )
    assert solved().objective == pytest.approx(found.fun, rel=1e-8)


@pytest.mark.parametrize("collinear", [False, True])
def test_many_weighted_blocks_give_numpys_moments(collinear):
    X, y = gaussian_classes(9000, 40)
    X, y = X[np.argsort(y)] + 1e4, np.sort(y)
    if collinear:
        X[:, 0] = X[:, 1] - X[:, 2]
    w = np.random.default_rng(0).exponential(size=9000) * (np.arange(9000) % 7 > 0)
    both = (*moments(X[y == 1], w[y == 1]), *moments(X[y == 0], w[y == 0]))
    expected = ca.solve(ca.MPMProgram.from_moments(*both, rho=0.01))
    assert_same(expected, solved(X, y, sample_weight=w, rho=0.01))


@pytest.mark.parametrize("positive", [True, False])
@pytest.mark.parametrize(("rho", "nu"), [(0, 0), (0.5, 0.1), (0, 9)])
def test_a_distribution_with_the_moments_attains_alpha(positive, rho, nu):
    program = ca.MPMProgram(X, y, rho=rho, nu=nu)
    solution = ca.solve(program)
    points, chances = program.worst_case_distribution(solution, positive=positive, slack=1e-7)
    assert chances.min() > 0 and chances.sum() == pytest.approx(1)
    (mean, S), (own_mean, own_S) = moments(points, chances), moments(X[y == positive])
    a = solution["coef"]
    assert np.linalg.norm(S - own_S, "fro") == pytest.approx(rho, abs=1e-9)
    np.testing.assert_allclose(S, own_S + rho * np.outer(a, a) / (a @ a), atol=1e-9)
    assert (mean - own_mean) @ np.linalg.solve(S, mean - own_mean) == pytest.approx(nu**2)
    accuracy = chances @ ((points @ solution["coef"] + solution["intercept"] > 0) == positive)
    assert solution["alpha"] <= accuracy <= solution["alpha"] + 2e-7


def test_no_other_hyperplane_has_a_better_worst_case():
    program, solution, rng = ca.MPMProgram(X, y), solved(), np.random.default_rng(0)
    assert program.worst_case_accuracy(solution) == pytest.approx(solution["alpha"])
    for noise in 0.01 * rng.normal(size=(50, 5)):
        other = {
            "coef": solution["coef"] + noise[1:],
            "intercept": solution["intercept"] + noise[0],
        }
        assert program.worst_case_accuracy(other) < solution["alpha"]


def test_wrong_multipliers_or_a_wrong_basis_only_loosen_the_bound():
    program, optimum, rng = ca.MPMProgram(X, y), solved().objective, np.random.default_rng(0)
    contrast, basis = program._contrast, program._pencil.basis
    for u, v in rng.normal(size=(20, 2, 4)) * np.logspace(-3, 1, 20)[:, None, None]:
        assert 0 < 1 / gauge(contrast, basis, contrast.delta, u, v) <= optimum
    assert gauge(contrast, basis[:, 1:], contrast.delta, np.zeros(4), np.zeros(4)) == np.inf


@pytest.mark.parametrize(
    "changed",
    [
        X * [1e5, 1e-5, 1, 1e40],
        X + 1e6,
        np.column_stack([X, X[:, 0], X[:, 1] - 3 * X[:, 2], np.full(200, 0.1), np.zeros(200)]),
        np.column_stack([X[:, :3], X[:, 0] + 1e-6 * X[:, 3]]),
        np.column_stack([X, np.where(y, 0.1 + 0.2, 0.3)]),
        np.tile(X, 110),
        sparse.csr_array(X),
    ],
    ids=["units", "offset", "collinear", "nearly collinear", "last digit", "wide", "sparse"],
)
def test_the_same_information_gives_the_same_scores(changed):
    plain, solution = solved(), solved(changed)
    np.testing.assert_allclose(
        changed @ solution["coef"] + solution["intercept"],
        X @ plain["coef"] + plain["intercept"],
        atol=1e-6,
    )


@pytest.mark.parametrize("dtype", [np.int8, bool, np.float32])
def test_narrow_types_give_the_float64_answer(dtype):
    narrow = np.round(X * 30 if dtype is np.int8 else X).clip(-127, 127).astype(dtype)
    assert_same(solved(narrow.astype(float)), solved(narrow))


def test_more_features_than_rows_separate_perfectly_without_rho():
    X, y = gaussian_classes(10, 3000)
    solution = solved(X, y)
    assert solution["alpha"] == pytest.approx(1)
    np.testing.assert_allclose(X @ solution["coef"] + solution["intercept"], y - 0.5, atol=1e-6)
    narrow = X @ np.linalg.qr(X.T)[0]
    assert solved(X, y, rho=50).objective == pytest.approx(solved(narrow, y, rho=50).objective)


def test_a_class_with_no_spread_stays_off_the_boundary():
    solution = solved([[1.0], [1.0], [-2.0], [0.0]], [1, 1, 0, 0])
    assert solution["alpha"] == pytest.approx(0.8)
    assert 0 < solution["coef"][0] + solution["intercept"] < 1e-6


def test_the_kernel_form_is_the_program_on_a_root_of_the_gram_matrix():
    values, vectors = np.linalg.eigh(rbf_kernel(X, gamma=0.3))
    expected = solved(vectors * np.sqrt(values.clip(0)), rho=0.01)
    assert solved(kernel="rbf", gamma=0.3, rho=0.01).objective == pytest.approx(expected.objective)
    assert "rank-20" in solved(kernel="rbf", rho=0.01, rank=20).certificate.scope


def test_added_constraints_keep_a_tight_bound_with_more_features_than_rows():
    program = ca.MPMProgram(*gaussian_classes(8, 30), rho=0.5)
    solution = ca.solve(program.subject_to(ca.Linear("coef", np.eye(30), lower=0)))
    assert solution.status == "optimal"
    assert solution.objective > 1.1 * ca.solve(program).objective


@pytest.mark.parametrize("options", [{}, {"kernel": "rbf", "rank": 10, "rho": 0.01}])
def test_a_memory_map_is_never_loaded_whole(tmp_path, options):
    X, y = gaussian_classes(60_000, 100)
    np.save(tmp_path / "X.npy", X)
    expected = solved(X, y, **options)
    tracemalloc.start()
    solution = solved(np.load(tmp_path / "X.npy", mmap_mode="r"), y, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
    assert_same(expected, solution)


@pytest.mark.parametrize("options", [{}, {"kernel": "rbf", "rank": 10, "rho": 0.01}])
def test_a_dask_array_gives_the_same_answer(options):
    chunked = pytest.importorskip("dask.array").from_array(X, chunks=(37, 3))
    assert_same(solved(**options), solved(chunked, **options))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": [[0.1], [0.5], [0.2], [0.4]], "y": [0, 0, 1, 1]}, "equal means"),
        ({"X": np.where(X[3, 2] == X, np.nan, X)}, "NaN at row 3, column 2"),
        ({"X": X[:0], "y": y[:0]}, "no rows"),
        ({"y": y[1:]}, "one label a row"),
        ({"y": 0 * y}, "only one class"),
        ({"y": np.arange(200) % 3}, "MPMClassifier"),
        ({"y": None}, "needs X and y"),
        ({"sample_weight": y}, "zero on all of class 0"),
        ({"rho": -1}, "rho"),
        ({"nu": np.nan}, "nu"),
        ({"rank": 3}, "no rank"),
        ({"gamma": 1.0}, "no gamma"),
        ({"kernel": lambda A, B: -A @ B.T}, "indefinite"),
        ({"moments": ()}, "only other arguments"),
        ({"X": sparse.eye_array(20_000), "y": np.arange(20_000) % 2}, "past the limit"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ca.InputError, match=message):
        ca.MPMProgram(**{"X": X, "y": y} | arguments)


@pytest.mark.parametrize("S", [[[1, 2], [2, 1]], [[1, 0], [0.5, 1]], -np.eye(2), np.eye(3)])
def test_a_matrix_that_is_no_covariance_is_refused(S):
    with pytest.raises(ca.InputError, match="covariance_negative"):
        ca.MPMProgram.from_moments([1, 0], np.eye(2), [0, 0], S)


def test_a_linear_term_along_a_direction_of_no_variance_gives_no_bound():
    # The objective is constant along (1, 0, 0, 0, -1), so a term that falls along it is unbounded.
    program = ca.MPMProgram(np.column_stack([X, X[:, 0]]), y)
    certifier, solution = program.certifier(), ca.solve(program)
    assert certifier.lagrangian_bound(solution, {}, {"coef": 0.01 * np.eye(5)[4]}) is None
    term = 0.01 * np.array([1, 0, 0, 0, 1])
    problem = program.formulate()
    objective = cp.Minimize(problem.objective.expr + term @ problem.variables()[0])
    optimum = cp.Problem(objective, problem.constraints).solve("CLARABEL")
    assert certifier.lagrangian_bound(solution, {}, {"coef": term}) == pytest.approx(optimum)


def test_the_sensitivity_is_the_solvers_multiplier():
    assert_sensitivities_match_clarabel(ca.MPMProgram(X, y, rho=0.1))


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("unit", "offset", "options"),
    [
        (1e9, 0, {}),
        (1e-9, 0, {}),
        (1, 1.7e9, {}),
        (1, 20240315, {"kernel": "rbf", "gamma": 0.05, "rho": 0.1}),
        (1, 1.7e9, {"kernel": "rbf", "rho": 0.1, "rank": 30}),
    ],
)
def test_a_columns_units_and_offset_change_nothing(form, unit, offset, options):
    rows = np.column_stack([np.round(3 * X[:, 0]), X[:, 1:]])
    changed = form(rows * [unit, 1, 1, 1] + [offset, 0, 0, 0])
    expected = solved(rows, **options).objective
    assert solved(changed, **options).objective == pytest.approx(expected, rel=1e-6)


def test_one_long_row_does_not_lower_a_kernels_rank():
    rows = np.vstack([X, [1e4, 0, 0, 0]])
    kernel = ca.Kernel("polynomial", gamma=1, degree=2)
    features = ca.MPMProgram(rows, np.append(y, 0), kernel=kernel, rho=0.1).features(X)
    np.testing.assert_allclose(features @ features.T, (X @ X.T + 1) ** 2, atol=1e-6)


@pytest.mark.parametrize("seed", range(6, 12))
@pytest.mark.parametrize("kind", ["copy", "total", "one-hot"])
def test_a_changed_program_is_certified_with_a_dependent_feature(kind, seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(3000 if seed % 2 else 200, 8))
    labels = rows[:, 0] + rows[:, 1] + rng.normal(size=len(rows)) > 0
    dummies = np.eye(4)[rng.integers(4, size=len(rows))]
    added = {"copy": rows[:, 2], "total": rows[:, 2:5].sum(axis=1), "one-hot": dummies}[kind]
    features = np.column_stack([rows, added])
    limit = ca.Convex(lambda v: [v["coef"][0] <= v["coef"][1] / 2])

    solution = ca.solve(ca.MPMProgram(features, labels).subject_to(limit))
    without = ca.solve(ca.MPMProgram(features[:, :-1], labels).subject_to(limit))
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(without.objective, rel=1e-6)


def test_a_feature_that_is_only_nearly_dependent_keeps_its_own_part():
    nearly = np.column_stack([X[:, :3], X[:, 0] + 1e-8 * X[:, 3]])
    solution = ca.solve(ca.MPMProgram(nearly, y).formulate())
    assert solution.objective == pytest.approx(solved().objective, rel=1e-6)
    assert solution.objective < 0.99 * solved(X[:, :3]).objective


def with_times(seed, window):
    """Two features, and then a start, a duration and an end, which is their sum."""
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(200, 2))
    labels = rows.sum(axis=1) + rng.normal(size=200) > 0
    start, duration = 1.7e9 + np.round(window * rng.random(200)), window / 2 * rng.random(200)
    return np.column_stack([rows, start, duration, start + duration]), labels


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("window", [60, 86400])
@pytest.mark.parametrize("is_changed", [False, True])
def test_the_rounding_of_timestamps_does_not_separate_the_classes(is_changed, window, seed):
    rows, labels = with_times(seed, window)
    added = [ca.Convex(lambda v: [v["coef"][0] <= v["coef"][1] / 2])] if is_changed else []
    program = ca.MPMProgram(rows, labels)
    solution = ca.solve(program.subject_to(*added))
    plain = ca.solve(ca.MPMProgram(rows[:, :4] - [0, 0, 1.7e9, 0], labels).subject_to(*added))
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(plain.objective, rel=2e-6)
    assert program.worst_case_accuracy(solution) == pytest.approx(plain["alpha"], abs=1e-5)


@pytest.mark.parametrize("rows", [8, 200])
@pytest.mark.parametrize("offset", [1e9, 1.7e12, 1e13])
def test_an_offset_takes_no_digits_from_the_difference_of_the_means(offset, rows):
    whole, labels = gaussian_classes(rows, 4)
    whole = np.round(3 * whole)
    plain = solved(whole, labels, rho=0.1)
    shifted = solved(whole + offset, labels, rho=0.1)
    assert shifted.objective == pytest.approx(plain.objective, rel=1e-10)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_classifier_and_its_saved_program_keep_those_digits(classes, tmp_path):
    labels = np.arange(len(X)) % classes
    whole = np.round(3 * X) + 4 * labels[:, None] ** 2
    plain = ca.MPMClassifier().fit(whole, labels)
    shifted = ca.MPMClassifier().fit(whole + 1.7e12, labels)
    assert shifted.alpha_ == pytest.approx(plain.alpha_, rel=1e-10)
    program = shifted.program_ if classes == 2 else shifted.program_[0]
    program.save(tmp_path / "mpm.npz")
    alpha = ca.solve(ca.load(tmp_path / "mpm.npz"))["alpha"]
    assert alpha == pytest.approx(np.ravel(plain.alpha_)[0], rel=1e-10)


def test_a_remainder_that_is_more_than_rounding_is_refused():
    with pytest.raises(ca.InputError, match="Add it to mean"):
        ca.Moments([1.0, 2.0], np.eye(2), remainder=[1e-3, 0])


@pytest.mark.parametrize("lag", [3e-6, 1e-5, 3e-5, 1e-4])
def test_a_lag_near_the_rounding_of_timestamps_is_kept_by_both_routes_or_by_neither(lag):
    rows, labels = with_times(0, 60)
    rows[:, 4] += lag * (labels + np.random.default_rng(1).normal(size=200))
    program = ca.MPMProgram(rows, labels)
    with warnings.catch_warnings(action="ignore", category=ca.AccuracyWarning):
        changed = ca.solve(program.subject_to(ca.Convex(lambda v: [v["coef"][0] <= 100])))
        assert changed.certificate.bound <= (1 + 1e-6) * ca.solve(program).objective


def with_a_small_fee(size):
    """Only the fee tells the classes apart, and the last two columns differ by it."""
    rng = np.random.default_rng(0)
    z, fee = rng.normal(size=200), rng.integers(0, 4, 200)
    labels = fee + 0.3 * z + 0.5 * rng.normal(size=200) > 1.5
    amount = np.round(size * rng.random(200))
    return ca.MPMProgram(np.column_stack([z, amount, fee, amount + fee]), labels)


def test_a_subclass_that_sets_the_means_further_apart_keeps_the_boundary():
    class TwoApart(ca.MPMProgram):
        def formulate(self):
            problem = super().formulate()
            return cp.Problem(problem.objective, [problem.constraints[0].args[0] == 2])

    doubled, usual = ca.solve(TwoApart(X + 5, y)), ca.solve(ca.MPMProgram(X + 5, y))
    assert doubled["intercept"] == pytest.approx(2 * usual["intercept"], rel=1e-3)


@pytest.mark.filterwarnings("ignore::convexadapt.AccuracyWarning")
@pytest.mark.parametrize("size", [2.5e10, 1e11])
def test_a_small_part_of_a_total_is_not_lost(size):
    program = with_a_small_fee(size)
    solution = ca.solve(program.subject_to(ca.Convex(lambda v: [v["coef"][2] == 0])))
    assert solution.objective == pytest.approx(ca.solve(program).objective, rel=1e-4)
    assert solution["alpha"] == pytest.approx(program.worst_case_accuracy(solution), abs=1e-4)
