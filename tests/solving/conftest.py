from dataclasses import replace

import pytest

from convexadapt.solving import rules


@pytest.fixture
def without_mosek(monkeypatch):
    """The choice among the free solvers, even where MOSEK is licensed."""
    monkeypatch.setattr(rules, "MOSEK", replace(rules.MOSEK, licence_problem=lambda: "no licence"))
