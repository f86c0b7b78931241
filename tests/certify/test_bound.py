"""The check, on multipliers that are made by hand to mislead it. No solver runs here."""

from dataclasses import replace
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from convexadapt.certify.accurate import accurate_product
from convexadapt.certify.bound import Multipliers, dual_bound
from convexadapt.certify.box import implied_box
from convexadapt.certify.cones import contains, dual_contains
from convexadapt.certify.convexity import is_semidefinite
from convexadapt.certify.derived import DerivedCertifier
from convexadapt.certify.faces import on_faces
from convexadapt.certify.rays import is_improving_ray, proves_infeasible
from convexadapt.conic.form import Cones, ConicForm, as_csr

SEEDS = st.integers(0, 2**32 - 1)


def form_of(q, A, b, cones, P=None, constant=0.0):
    P = as_csr((len(q), len(q)) if P is None else np.array(P))
    return ConicForm(
        P, np.array(q, float), constant, as_csr(np.array(A)), np.array(b, float), cones
    )


def bound(form, y, z=None, **parts):
    z = np.zeros(len(form.q)) if z is None else np.array(z, float)
    parts = {name: np.array(part, float) for name, part in parts.items()}
    return dual_bound(form, replace(Multipliers.of(z, np.array(y, float)), **parts))


@given(SEEDS)
def test_an_accurate_product_is_the_exact_one_rounded(seed):
    rng = np.random.default_rng(seed)
    M = rng.normal(size=(4, 30)) * 10.0 ** rng.integers(-9, 9, (4, 30)) * (rng.random((4, 1)) < 0.8)
    v = rng.normal(size=30)
    constant = -M @ v  # so that all but the rounding cancels
    found = accurate_product(sparse.csr_array(M), v, constant)
    for row, c, value in zip(M, constant, found, strict=True):
        exact = sum(Fraction(a) * Fraction(x) for a, x in zip(row, v, strict=True)) + Fraction(c)
        assert abs(value - exact) <= 1e-29 * (np.abs(row) @ np.abs(v))


def test_an_accurate_product_crosses_its_chunks():
    rng = np.random.default_rng(0)
    M, v = rng.integers(-9, 9, (300, 400)), rng.integers(-9, 9, 400)
    assert np.array_equal(accurate_product(as_csr(M), 1.0 * v, 1.0), M @ v + 1)


@pytest.mark.parametrize("tiny", [1e-25, 1e-30, 1e-60])
@pytest.mark.parametrize("limit", [1e-9, 1, 1e9])
def test_a_multiplier_that_is_lost_among_larger_ones_adds_nothing_to_the_bound(limit, tiny):
    # The least t - u under t >= u and t >= limit is zero, and t <= u may hold too.
    difference = form_of([1, -1], [[-1, 1], [1, -1], [-1, 0]], [0, 0, -limit], Cones(nonneg=3))
    assert -1e-20 * limit < bound(difference, [1, 0, tiny]) <= 0
    assert not proves_infeasible(difference, Multipliers.of(np.zeros(2), np.array([1, 1, tiny])))


def test_a_residual_that_a_limit_s_multiplier_can_take_up_costs_nothing():
    # The least x + 1e12 t under x + t >= 1, x + t <= 1e12 and t >= 0 is one.
    form = form_of([1, 1e12], [[-1, -1], [1, 1], [0, -1]], [-1, 1e12, 0], Cones(nonneg=3))
    assert bound(form, [1, 0, 1e12 - 1], y_low=[0, 0, 1e-13]) == pytest.approx(1, abs=1e-14)


@pytest.mark.parametrize("unused", [0, 1e-26])
def test_a_limit_whose_multiplier_is_too_small_takes_up_no_residual(unused):
    # The least t - u under t >= u, t >= 1 and t >= 0 is zero.
    form = form_of([1, -1], [[-1, 1], [-1, 0], [-1, 0]], [0, -1, 0], Cones(nonneg=3))
    assert -1e-20 < bound(form, [1, 1e-25, unused]) <= 0


def test_a_residual_that_counts_as_zero_is_charged_beyond_its_variable_s_size():
    # The least t - u under t >= u and t >= 500 is zero. The row t >= 1 gives t the size 0.5,
    # so 500 is as far as the charge reaches.
    form = form_of([1, -1], [[-1, 1], [-1, 0], [-1, 0]], [0, -500, -1], Cones(nonneg=3))
    assert -1e-20 < bound(form, [1, 1e-25, 0]) <= 0


def test_multipliers_of_the_wrong_sign_give_no_bound_though_they_are_stationary():
    on_interval = form_of([1], [[-1], [1]], [0, 10], Cones(nonneg=2))
    assert bound(on_interval, [1, 0]) == 0
    assert bound(on_interval, [0, -1]) == -np.inf


@pytest.mark.parametrize("slope", [1e-7, 1e-10, 1e-13, 2e-15])
def test_a_small_residual_on_a_free_variable_gives_no_bound(slope):
    # Minimise x - (1 + slope) t with t <= x. It is unbounded, though y = 1 is all but stationary.
    form = form_of([1, -1 - slope], [[-1, 1]], [0], Cones(nonneg=1))
    assert bound(form, [1]) == bound(form, [1], y_low=[slope / 2]) == -np.inf


def test_a_low_part_removes_a_residual_that_no_float_can():
    form = form_of([1], [[-3]], [-3], Cones(nonneg=1))  # minimise x with 3x >= 3
    free = replace(form, q=np.array([1.0, -1]), A=as_csr([[-3, 3]]), P=as_csr((2, 2)))
    low = float(Fraction(1, 3) - Fraction(1 / 3))
    assert bound(free, [1 / 3]) == -np.inf
    assert 1 - 1e-15 < bound(free, [1 / 3], y_low=[low]) <= 1


def test_a_residual_is_charged_at_the_far_end_of_the_box():
    form = form_of([-1e-9, 1], [[1, 0], [-1, 0], [0, -1]], [1e9, 0, 0], Cones(nonneg=3))
    assert -1 - 1e-12 < bound(form, [0, 0, 1]) <= -1


def test_the_rounding_of_large_terms_that_cancel_is_taken_off():
    # Minimise 3x - c with 3x >= 3 limit. CVXPY rounds that product up, by two.
    limit, c = 2.0**53 + 2, 3 * 2**53
    form = form_of([3], [[-3]], [-3 * limit], Cones(nonneg=1), constant=-float(c))
    assert int(3 * limit) - c == 8
    assert -100 < bound(form, [1], z=[limit]) <= 3 * int(limit) - c == 6


@pytest.mark.parametrize("tiny", [1e-8, 1e-17, 1e-22])
def test_a_residual_that_a_cone_keeps_alive_is_not_taken_for_collinearity(tiny):
    # Minimise v + t - s with s <= t and 1 <= tv. The infimum is 0.
    A = [[0, -1, 1], [0, -1, 0], [-1, 0, 0], [0, 0, 0]]
    form = form_of([1, 1, -1], A, [0, 0, 0, 1], Cones(nonneg=1, soc=[3], rotated=[0]))
    y = [1, tiny, 1, -np.sqrt(tiny)]
    assert bound(form, y) == bound(form, y, y_low=[-tiny, 0, 0, 0]) == -np.inf
    assert bound(form, [1, 0, 1, 0]) == 0


def test_a_negative_curvature_is_charged_over_the_box_or_gives_no_bound():
    box = form_of([0], [[1], [-1]], [3, 1], Cones(nonneg=2), P=[[-2]])
    assert bound(box, [0, 0]) == bound(box, [0, 0], shift=[1.9]) == -np.inf
    assert bound(box, [0, 0], shift=[2]) == pytest.approx(-9)
    assert bound(replace(box, A=as_csr([[1], [0]])), [0, 0], shift=[2]) == -np.inf


@pytest.mark.parametrize("order", [3, 200])
@pytest.mark.parametrize("unit", [1, 1e-9])
def test_convexity_is_judged_without_units(order, unit):
    ring = 2 * np.eye(order) - np.roll(np.eye(order), 1, 0) - np.roll(np.eye(order), -1, 0)
    units = np.where(np.arange(order) % 2, unit, 1)
    assert is_semidefinite(as_csr(ring * np.outer(units, units)))
    assert not is_semidefinite(as_csr((ring - 1e-10 * np.eye(order)) * np.outer(units, units)))


#: For each cone, a point on its boundary and a direction that leaves it. Then the same for its
#: dual.
BOUNDARIES = {
    "soc": (Cones(soc=[3]), [5, 3, 4], [-1, 0, 0], [5, 3, 4], [-1, 0, 0]),
    "rotated": (Cones(soc=[3], rotated=[0]), [1e9, 1e-9, 1], [0, 0, 1], [1e9, 1e-9, 2], [0, 0, 1]),
    "psd": (Cones(psd=[2]), [1e9, 1, 1e-9], [0, 1, 0], [1e9, 2, 1e-9], [0, 1, 0]),
    "exp": (Cones(exp=1), [1, 1, np.e], [1, 0, 0], [-1, 0, 1 / np.e], [0, -1, 0]),
    "power": (Cones(p3d=[0.25]), [16, 1, 2], [0, 0, 1], [4, 0.75, 2], [0, 0, 1]),
}


@pytest.mark.parametrize("name", BOUNDARIES)
def test_a_point_must_be_inside_by_more_than_rounding(name):
    cones, *vectors = BOUNDARIES[name]
    s, outwards, y, dual_outwards = (np.array(vector, float) for vector in vectors)
    for test, point, direction in [(contains, s, outwards), (dual_contains, y, dual_outwards)]:
        assert test(cones, point - 1e-10 * direction)
        assert not test(cones, point)
        assert not test(cones, point + 1e-10 * direction)
        assert not test(cones, -point + 1e-3 * direction)
        assert not test(cones, np.nan * point)
        assert test(cones, 0 * point)


@given(SEEDS, st.sampled_from(list(BOUNDARIES)))
def test_what_passes_for_the_dual_cone_has_no_negative_product(seed, name):
    cones, rng = BOUNDARIES[name][0], np.random.default_rng(seed)
    vectors = rng.normal(size=(60, 3)) * (rng.random((60, 3)) < 0.8)
    inside = [s for s in vectors if contains(cones, s)]
    dual = [y for y in vectors if dual_contains(cones, y)]
    assert all(y @ s >= 0 for y in dual for s in inside)


@given(SEEDS)
def test_the_implied_box_holds_every_feasible_point(seed):
    rng = np.random.default_rng(seed)
    A = np.vstack([rng.normal(size=(4, 4)) * (rng.random((4, 4)) < 0.6), -np.eye(4)])
    x = rng.random(4)
    slack = np.concatenate([[0], rng.random(7) * (rng.random(7) < 0.5)]) + 1e-15 * np.arange(8)
    lower, upper = implied_box(form_of(0 * x, A, A @ x + slack, Cones(zero=1, nonneg=7)))
    assert (lower <= x + 1e-14).all() and (x - 1e-14 <= upper).all()


def test_the_box_passes_through_a_sum():
    simplex = form_of([0, 0], [[1, 1], [-1, 0], [0, -1]], [1, 0, 0], Cones(zero=1, nonneg=2))
    assert implied_box(simplex).upper == pytest.approx([1, 1])


def test_the_box_allows_for_the_rounding_of_its_own_sums():
    # The others sum to at least -1, which 1e17 swallows, so the first variable can reach 1.
    A = [[1, 1, 1, 1], [0, -1, 0, 0], [0, 0, -1, 0], [0, 0, 0, -1]]
    form = form_of([0, 0, 0, 0], A, [0, -1e17, 1, 1e17], Cones(0, 4))
    assert implied_box(form).upper[0] >= 1


def test_a_ray_must_start_at_a_feasible_point():
    x = cp.Variable(2, name="x")
    derived = DerivedCertifier(lambda: cp.Problem(cp.Minimize(-x[0]), [x[0] >= 1]))
    ray = np.array([1.0, 0.0])
    assert derived.is_unbounded({"x": np.ones(2)}, ray, 0 * ray)
    assert not derived.is_unbounded({"x": np.zeros(2)}, ray, 0 * ray)


def test_a_ray_must_be_exact():
    # t >= x^2 + x and x >= 1e8 can hold together, though these multipliers nearly say otherwise.
    A = [[-1, 0], [1, -1], [0, 0], [-1, 0]]
    form = form_of([0, 0], A, [-1e8, 0, 1, 0], Cones(nonneg=1, soc=[3], rotated=[0]))
    nearly = np.array([1e-8, 1e-15, 0.03, -1e-8 + 1e-15])
    assert dual_contains(form.cones, nearly) and form.b @ nearly < -0.9
    assert not proves_infeasible(form, Multipliers.of(np.zeros(2), nearly))
    crossed = form_of([0], [[1], [-1]], [0, -1], Cones(nonneg=2))
    assert proves_infeasible(crossed, Multipliers.of(np.zeros(1), np.ones(2)))

    wedge = form_of([-1, 0], [[1, -1], [-1, 1]], [1, 1], Cones(nonneg=2))
    assert is_improving_ray(wedge, np.ones(2), np.zeros(2))
    assert not is_improving_ray(wedge, np.array([1, 1 + 2.0**-52]), np.zeros(2))
    assert not is_improving_ray(wedge, -np.ones(2), np.zeros(2))
    assert not is_improving_ray(
        replace(wedge, P=as_csr(1e-20 * np.eye(2))), np.ones(2), np.zeros(2)
    )


def test_a_face_is_used_only_if_nothing_is_rounded():
    form = form_of([1], [[-1], [-1], [-1]], [1, 0, 3], Cones(psd=[2]))
    V = np.array([[1.0], [-1]])
    relaxed = on_faces(form, {0: V})
    assert (relaxed.cones.psd, relaxed.b.tolist(), relaxed.A.nnz) == ([1], [4], 0)
    assert on_faces(form, {0: V / 3}) is None
    assert on_faces(replace(form, A=as_csr([[-1], [-1e-17], [-1]])), {0: V}) is None
