import numpy as np
import pytest

import convexadapt as ca
from convexadapt.methods.weighting.kmm.certificate import KMMCertifier
from convexadapt.solving import backends, evidence
from tests.contract.attack import FAULTS, METHODS, REFEREED, attack


@pytest.mark.parametrize("method", METHODS)
def test_no_certificate_lies_on_awkward_programs(method):
    outcomes = [attack(method, seed) for seed in range(12)]
    assert not set(outcomes) & {*FAULTS, "failed"}
    assert sum(outcome in ("optimal", "local") for outcome in outcomes) >= 7


@pytest.mark.parametrize("target", REFEREED)
def test_an_independent_referee_confirms_every_verdict(target):
    outcomes = [attack(target, seed) for seed in range(max(round(100 * REFEREED[target][1]), 8))]
    assert not set(outcomes) & set(FAULTS)
    assert sum(
        outcome in ("optimal", "infeasible", "unbounded") for outcome in outcomes
    ) >= 0.8 * len(outcomes)


@pytest.mark.parametrize(
    "seed", [82, 108, 533, 547, 572, 603, 1073, 1279, 2432, 2465, 2812, 202004, 300106, 500455]
)
def test_large_constants_and_distant_origins_do_not_widen_the_scale(seed):
    assert attack("random problems", seed) not in FAULTS


@pytest.mark.parametrize("seed", [700657, 700716, 701411])
def test_a_constant_does_not_set_the_scale_where_an_offset_adds_to_it(seed):
    instance = REFEREED["random problems"][0](np.random.default_rng(seed))
    solution = ca.solve(instance.program)
    assert solution.status == "optimal"
    assert solution.certificate.scale <= 4.01 * abs(solution.objective - instance.constant)


def test_slack_in_the_conic_forms_own_variables_does_not_widen_the_scale():
    assert attack("random problems", 803745) not in FAULTS


def test_a_drift_that_costs_nothing_does_not_widen_the_scale():
    assert attack("random problems", 9003611) not in FAULTS


def test_one_large_constant_does_not_excuse_a_drift_in_the_other_rows():
    assert attack("random problems", 15000082, "DENSE") not in FAULTS


@pytest.mark.parametrize("seed", [1001700, 1003880])
def test_rounding_does_not_excuse_a_run_that_has_diverged(seed):
    assert attack("random problems", seed) not in FAULTS


def test_a_free_intercept_beside_a_timestamp_gives_no_false_bound():
    assert attack("multitask", 1000031) == "optimal"


@pytest.mark.parametrize(
    ("method", "seed"), [("risk", 5000039), ("stackelberg", 5000061), ("risk", 19000000)]
)
def test_terms_that_cancel_do_not_lift_a_hand_written_bound(method, seed):
    assert attack(method, seed) not in FAULTS


def test_a_neglected_residual_does_not_lift_the_bound_on_an_optimum_of_1e_34():
    assert attack("multitask", 50000035) == "optimal"


def test_a_part_that_the_classes_share_hides_no_shortfall():
    assert attack("structured_svm", 17000007, "DENSE") not in FAULTS


def test_a_size_whose_square_overflows_is_no_crash():
    assert attack("kliep", 11000060) not in FAULTS


def test_certify_takes_the_multipliers_of_any_solution():
    assert attack("confusion_matrix", 12000004, "DENSE") not in FAULTS


def test_referees_that_contradict_their_own_infeasible_judge_nothing():
    assert attack("random problems", 5002889) == "unjudged"


def test_a_diagonal_entry_takes_its_size_from_the_rest_of_its_matrix():
    assert attack("wide ranges", 405019) not in FAULTS


def test_a_limit_on_one_variable_counts_however_large_another_variable_is():
    assert attack("wide ranges", 22000797) not in FAULTS


def test_an_optimum_too_distant_for_the_referee_is_upheld_by_a_proof():
    assert attack("random problems", 202072) not in FAULTS


def test_a_referee_that_passes_a_proved_bound_is_corrected():
    assert attack("random problems", 804013) == "optimal"


def test_rounding_does_not_lift_a_kernels_bound_above_an_optimum_of_zero():
    assert attack("kmm", 17) == "optimal"


def test_a_kernel_matrix_that_is_all_rounding_gives_no_positive_bound():
    program = METHODS["kmm"].awkward_program(np.random.default_rng(3))
    with pytest.warns(ca.AccuracyWarning):
        assert ca.solve(program, "CLARABEL", "direct", tol=1e-8).certificate.bound < 0


def test_huge_costs_that_cancel_give_no_false_bound():
    program = METHODS["multitask"].awkward_program(np.random.default_rng(20))
    with pytest.warns(ca.AccuracyWarning):
        direct = ca.solve(program, "CLARABEL", "direct", tol=1e-8)
    assert direct.certificate.bound <= ca.solve(program).objective


def test_a_timestamp_that_cancels_against_the_intercept_leaves_the_objective_its_digits():
    program = METHODS["multitask"].awkward_program(np.random.default_rng(26000025))
    optimum = 32.52033348607026  # from the normal equations, in rational arithmetic
    assert ca.solve(program).objective == pytest.approx(optimum, rel=1e-9)


def test_the_attack_catches_a_bound_that_trusts_the_answer(monkeypatch):
    monkeypatch.setattr(KMMCertifier, "bound", lambda self, point, duals: self.objective(point))
    assert {attack("kmm", seed) for seed in range(5)} & set(FAULTS)


def test_the_referee_catches_a_bound_that_trusts_the_solver(monkeypatch):
    def trusting(form, x, y, *limits):
        return form.objective(x), None

    monkeypatch.setattr(evidence, "best_multipliers", trusting)
    monkeypatch.setitem(vars(backends.CLARABEL), "margin", 1e4)
    assert {attack("random problems", seed) for seed in range(10)} & set(FAULTS)
