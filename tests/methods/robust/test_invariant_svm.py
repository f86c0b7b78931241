import tracemalloc
import weakref
from functools import partial
from itertools import product

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import LinearSVC

import convexadapt as ca
from convexadapt.methods.robust.max_margin import proximal
from convexadapt.model.formulation import Relaxation
from problems.data.labelled import gaussian_classes
from tests.methods.robust.sensitivities import assert_sensitivities_match_clarabel

X, y = gaussian_classes(24, 4, classes=3)
X += 3 * np.eye(4)[y] + np.roll(3 * np.eye(4), 1, axis=1)[y]
SHIFTS = ca.ImageShifts((1, 4))


def solved(invariance=None, X=X, y=y, **options):
    solution = ca.solve(ca.InvariantSVMProgram(X, y, invariance=invariance, **options))
    assert (solution.status, solution.strategy) == ("optimal", "structured")
    return solution


def same(objective):
    return pytest.approx(objective, rel=3e-6)


class Scaling(ca.Invariance):
    """A user's own search: each feature may shrink by up to a half."""

    def worst_case(self, X, direction):
        return np.where(X * direction > 0, X / 2, X)


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_no_invariance_is_crammer_and_singer(fit_intercept):
    peer = LinearSVC(multi_class="crammer_singer", fit_intercept=fit_intercept, tol=1e-9).fit(X, y)
    solution = solved(fit_intercept=fit_intercept)
    np.testing.assert_allclose(solution["coef"], peer.coef_, atol=2e-3)
    np.testing.assert_allclose(solution["intercept"], peer.intercept_, atol=2e-3)


def test_a_ball_in_one_dimension_has_a_closed_form():
    """The rows at 3 and -3 reach 2 and -2, so the weights differ by a half."""
    solution = solved(ca.NormBall(1), [[-3], [3]], [0, 1])
    np.testing.assert_allclose(solution["coef"], [[-0.25], [0.25]], atol=1e-5)


def listing(operation, operands):
    return [partial(operation, operand) for operand in np.array(list(operands), dtype=float)]


@pytest.mark.parametrize("classes", [None, [1]])
@pytest.mark.parametrize(
    ("build", "transforms"),
    [
        (
            partial(ca.FeatureDeletion, 2),
            listing(np.multiply, (m for m in product([0, 1], repeat=4) if sum(m) >= 2)),
        ),
        (partial(ca.NormBall, 0.8, 1), listing(np.add, 0.8 * np.vstack([np.eye(4), -np.eye(4)]))),
        (partial(ca.NormBall, 0.3, np.inf), listing(np.add, product([-0.3, 0.3], repeat=4))),
        (Scaling, listing(np.multiply, product([0.5, 1], repeat=4))),
    ],
)
def test_a_search_equals_listing_its_corners(build, transforms, classes):
    listed = solved(ca.FiniteTransforms(transforms, classes=classes), fit_intercept=True)
    assert solved(build(classes=classes), fit_intercept=True).objective == same(listed.objective)
    assert listed.objective > 1.01 * solved(fit_intercept=True).objective


def test_the_transformations_of_an_example_share_one_slack():
    W = solved(SHIFTS)["coef"]
    scores = np.array([X, *SHIFTS.copies(X)]) @ W.T
    losses = scores + (y[:, None] != range(3)) - scores[:, range(24), y][..., None]
    assert solved(SHIFTS).objective == same(np.sum(W**2) / 2 + losses.max(axis=(0, 2)).sum())


@pytest.mark.parametrize("solver", ca.solvers(), ids=lambda solver: solver.name)
@pytest.mark.parametrize("invariance", [SHIFTS, ca.FeatureDeletion(1), ca.NormBall(0.5)])
def test_direct_working_set_and_dual_agree(solver, invariance):
    if solver.obstacle:
        pytest.skip(f"{solver.name}: {solver.obstacle}")
    program, optimum = (
        ca.InvariantSVMProgram(X, y, invariance=invariance),
        solved(invariance).objective,
    )
    for strategy in ["direct", "structured"]:
        solution = ca.solve(program, solver.name, strategy, tol=1e-4)
        assert (solution.status, solution.solver) == ("optimal", solver.name)
        assert solution.objective == pytest.approx(optimum, rel=1e-4)
    _, objectives, bounds = np.transpose(solution.history)
    assert len(bounds) > 2 and (np.diff(objectives) <= 0).all() and (np.diff(bounds) >= 0).all()
    assert bounds[-1] <= optimum * (1 + 1e-9) <= objectives[-1] * (1 + 2e-6)


def test_a_kernel_is_the_program_on_a_root_of_the_gram_matrix():
    rows = np.vstack([X, X[:, ::-1]])
    values, vectors = np.linalg.eigh(rbf_kernel(rows, gamma=0.1))
    root = vectors * np.sqrt(values.clip(0))
    lookup = ca.FiniteTransforms([lambda rows: root[24 : 24 + len(rows)]])
    mirrored = solved(ca.FiniteTransforms([np.fliplr]), kernel="rbf", gamma=0.1)
    assert mirrored.objective == same(solved(lookup, root[:24]).objective)


@pytest.mark.parametrize("invariance", [None, SHIFTS, ca.FeatureDeletion(1), ca.NormBall(0.5)])
def test_sparse_rows_weights_and_idle_columns_change_nothing(invariance):
    counts = np.arange(24) % 3 + (np.arange(24) > 12)
    expected = same(solved(invariance, X.repeat(counts, axis=0), y.repeat(counts)).objective)
    assert solved(invariance, sparse.csr_matrix(X), sample_weight=counts).objective == expected
    if invariance is not SHIFTS:
        wide = np.hstack([X, np.zeros((24, 40))])
        assert solved(invariance, wide, sample_weight=counts).objective == expected


def test_sparse_deletion_is_never_made_dense():
    rng, y = np.random.default_rng(0), np.arange(600) % 2
    columns = np.hstack(
        [rng.integers(50_000, size=(600, 8)), 10 * y[:, None] + rng.integers(10, size=(600, 4))]
    )
    tokens = sparse.csr_array(
        (np.ones(7200), (np.arange(600).repeat(12), columns.ravel())), (600, 50_000)
    )
    tracemalloc.start()
    solution = ca.solve(
        ca.InvariantSVMProgram(tokens, y, invariance=ca.FeatureDeletion(2)), tol=1e-4
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert solution.status == "optimal" and peak < 8 * 600 * 50_000 / 4


@pytest.mark.parametrize("invariance", [SHIFTS, ca.FeatureDeletion(1), Scaling()])
def test_a_warm_start_saves_rounds(invariance):
    program = ca.InvariantSVMProgram(X, y, invariance=invariance)
    cold = ca.solve(program)
    warm = ca.solve(program, start=cold)
    assert warm.status == "optimal" and len(warm.history) == 1 < len(cold.history)


def test_a_time_limit_gives_an_honest_status():
    with pytest.warns(ca.AccuracyWarning, match="time limit"):
        solution = ca.solve(ca.InvariantSVMProgram(X, y, invariance=SHIFTS), time_limit=1e-9)
    assert solution.status == "inaccurate"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": np.where(X[3, 2] == X, np.inf, X)}, "infinity at row 3, column 2"),
        ({"y": y[1:]}, "one label a row"),
        ({"y": 0 * y}, "only one class"),
        ({"y": np.where(y, y, np.nan)}, "NaN at row 0"),
        ({"C": 0}, "C must be"),
        ({"rank": 3}, "no rank"),
        ({"invariance": np.fliplr}, "FiniteTransforms"),
        ({"invariance": ca.FeatureDeletion(1, classes=["spam"])}, "limited to class 'spam'"),
        ({"invariance": ca.NormBall(1), "kernel": "rbf"}, "needs a finite invariance"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ca.InputError, match=message):
        ca.InvariantSVMProgram(**{"X": X, "y": y} | arguments)


def test_an_exact_kernel_on_too_many_copies_is_refused():
    program = ca.InvariantSVMProgram(*gaussian_classes(7000, 4), invariance=SHIFTS, kernel="rbf")
    with pytest.raises(ca.TooLargeError, match="rank"):
        ca.solve(program)


def test_the_intercepts_need_not_sum_to_zero():
    program = ca.InvariantSVMProgram(*gaussian_classes(30, 2, classes=3), fit_intercept=True)
    free = ca.solve(program)
    raised = ca.solve(program.subject_to(ca.Linear("intercept", np.ones(3), lower=6)))
    assert raised.status == "optimal"
    # Adding 2 to each changes no margin, and costs only its penalty.
    assert raised.objective == pytest.approx(free.objective + 3 * 2**2 / 2, rel=1e-5)


@pytest.mark.parametrize(
    "invariance",
    [
        None,
        ca.FiniteTransforms([partial(np.add, [0.3, -0.2, 0.1, 0])], classes=[1]),
        ca.FeatureDeletion(1, classes=[0, 2]),
        ca.NormBall(0.5, classes=[1]),
        ca.NormBall(0.5),
    ],
)
def test_the_sensitivities_are_the_solvers_multipliers(invariance):
    program = ca.InvariantSVMProgram(X, y, invariance=invariance, C=0.2, fit_intercept=True)
    assert_sensitivities_match_clarabel(program, at_least_zero=["non-negative"], atol=1e-4)


def test_a_users_search_is_formulated_as_a_relaxation():
    problem = ca.InvariantSVMProgram(X, y, invariance=Scaling()).formulate()
    assert isinstance(problem, Relaxation)
    assert problem.solve("CLARABEL") == same(solved().objective)


@pytest.mark.parametrize(
    "options", [{"C": 1e10}, {"C": 1e3, "sample_weight": 1 + 1e9 * np.eye(24)[0]}]
)
def test_a_huge_cost_of_slack_gives_the_hard_margin(options):
    rows = X + 5 * np.eye(4)[y]
    hard = solved(X=rows, C=1e3)
    assert ca.InvariantSVMProgram(rows, y).margins(hard).min() >= 1 - 1e-6
    assert solved(X=rows, **options).objective == same(hard.objective)
    program = ca.InvariantSVMProgram(rows, y, **options)
    assert program.certify(coef=1.1 * hard["coef"], duals=hard.duals).status() == "inaccurate"


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_units_of_the_rows_change_nothing_but_c(unit):
    found = solved(ca.NormBall(0.5 * unit), unit * X, C=unit**-2)
    assert found.objective * unit**2 == same(solved(ca.NormBall(0.5)).objective)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "invariance", [None, ca.FeatureDeletion(2), ca.NormBall(0.3), ca.NormBall(0.3, p=1)]
)
def test_the_hessian_is_the_gradients_derivative_and_both_factors_invert_it(form, invariance):
    rng, (X, y) = np.random.default_rng(0), gaussian_classes(30, 5, classes=3)
    margins = ca.InvariantSVMProgram(form(X), y, invariance=invariance)._search.listed
    moves = rng.random(0 if invariance is None else len(margins.attack.groups))
    step = proximal._Step(margins, np.ones(30), rng.random(60), moves, sigma=0.3, tau=2.0)
    w, v = rng.normal(size=(2, 15))
    hessian = step.hessian(step.at(w))
    change = step.gradient(step.at(w + 1e-7 * v)) - step.gradient(step.at(w))
    assert hessian.times(v) == pytest.approx(change / 1e-7, abs=1e-4)
    assert hessian._by_columns()(hessian.times(v)) == pytest.approx(v)
    if hessian.mixing is None:
        assert hessian._by_rows()(hessian.times(v)) == pytest.approx(v)


@pytest.mark.parametrize("units", [1e-30, 1e30, [1e4, 1, 1, 1, 1e-4]])
def test_rows_that_single_precision_cannot_hold_are_solved(units):
    X, y = gaussian_classes(40, 5, classes=3)
    program = ca.InvariantSVMProgram(X * units, y, C=np.median(units) ** -2)
    [attempt] = (solution := ca.solve(program)).attempts
    assert solution.status == "optimal", attempt


@pytest.mark.parametrize("form", [np.float32, np.int8, lambda X: sparse.csr_array(X > 0)])
@pytest.mark.parametrize("options", [{}, {"kernel": "rbf", "rank": 5}])
def test_the_certificate_multiplies_in_double_precision(form, options):
    X, y = gaussian_classes(20, 4)
    invariance = ca.FiniteTransforms([lambda rows: rows.astype(np.float32)])
    program = ca.InvariantSVMProgram(form(X), y, invariance=invariance, **options)
    assert program._search.listed.normals.Z.dtype == np.float64


def test_a_copy_shares_the_features_but_does_not_keep_its_original_alive():
    X = np.random.default_rng(0).normal(size=(10, 2))
    program = ca.InvariantSVMProgram(X, np.arange(10) % 2, kernel="rbf")
    features, original = program.features, weakref.ref(program)
    copy = program.replace(C=2)
    del program
    assert original() is None
    assert copy.features is features


@pytest.mark.parametrize("classes", [2, 3])
def test_a_part_that_the_classes_share_changes_only_the_norm(classes):
    rng = np.random.default_rng(0)
    rows, labels = 1e12 * rng.normal(size=(12, 1)), np.arange(12) % classes
    program = ca.InvariantSVMProgram(rows, labels, C=1e6)
    shared = 11.0 + 1e-13 * rng.normal(size=(classes, 1))
    rest = {"intercept": np.zeros(classes)}
    with_part = program.certify(coef=shared, **rest).objective - np.sum(shared**2) / 2
    assert with_part == pytest.approx(program.certify(coef=shared - 11, **rest).objective, rel=1e-9)
