import pytest

import convexadapt as ca
from tests.contract.attack import FAULTS, METHODS, attack


@pytest.mark.parametrize("method", METHODS)
def test_no_certificate_lies_on_awkward_programs(method):
    outcomes = [attack(method, seed) for seed in range(12)]
    assert not set(outcomes) & {*FAULTS, "failed"}
    assert sum(outcome in ("optimal", "local") for outcome in outcomes) >= 7


def test_the_attack_catches_a_bound_that_trusts_the_answer(monkeypatch):
    monkeypatch.setattr(ca.KMMProgram, "bound", lambda self, point, duals: self.objective(point))
    assert {attack("kmm", seed) for seed in range(5)} & set(FAULTS)
