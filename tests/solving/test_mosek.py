"""All that can be tested against the real MOSEK package without a licence."""

import subprocess
import sys
from dataclasses import replace

import pytest

import convexadapt as ca
from convexadapt.solving import rules
from convexadapt.solving.backends import MOSEK
from tests.solving.toys import small_kmm

mosek = pytest.importorskip("mosek", reason="needs the mosek extra")
unlicensed = pytest.mark.skipif(MOSEK.obstacle() is None, reason="MOSEK is licensed here")


@unlicensed
def test_it_is_passed_over_with_the_reason():
    solution = ca.solve(small_kmm(), strategy="direct")
    assert solution.status == "optimal"
    assert "MOSEK was passed over: it has no usable licence" in solution.attempts[0].reason


@unlicensed
def test_naming_it_gives_a_clear_error():
    with pytest.raises(ca.SolverUnavailableError, match=r"licence.*MOSEKLM_LICENSE_FILE"):
        ca.solve(small_kmm(), "mosek")


@unlicensed
def test_it_goes_first_if_the_probe_passes_and_its_own_refusal_is_survived(monkeypatch):
    monkeypatch.setattr(rules, "MOSEK", replace(MOSEK, licence_problem=lambda: None))
    first, *_, last = ca.solve(small_kmm(), strategy="direct", time_limit=60).attempts
    # It reached the licence check, so MOSEK had taken the problem and our options.
    assert (first.solver, first.status) == ("MOSEK", "failed")
    assert "license" in first.claimed.lower()
    assert last.status == "optimal"


def test_it_accepts_our_option_names_and_values():
    parameters = MOSEK.options(1e-8, 5.0, {"mosek_params": {"MSK_DPAR_INTPNT_TOL_PFEAS": 1e-5}})
    parameters = parameters["mosek_params"]
    assert parameters["MSK_DPAR_INTPNT_TOL_PFEAS"] == 1e-5
    assert parameters["MSK_DPAR_OPTIMIZER_MAX_TIME"] == 5
    with mosek.Task() as task:
        for name, value in parameters.items():
            task.putnadouparam(name, value)
            member = getattr(mosek.dparam, name.removeprefix("MSK_DPAR_").lower())
            assert task.getdouparam(member) == value
        with pytest.raises(mosek.Error):
            task.putnadouparam("MSK_DPAR_NO_SUCH_THING", 1.0)


def test_the_licence_is_probed_anew_each_time_and_never_at_import():
    script = """
import mosek
probes = []
def checkout(self, feature):
    probes.append(feature)
    if len(probes) == 1:
        raise mosek.Error(mosek.rescode.err_missing_license_file, "")
mosek.Env.checkoutlicense = checkout
import convexadapt as ca
ca.solve, ca.KMMProgram
assert not probes
assert [ca.solvers()[0].obstacle is None for _ in range(2)] == [False, True]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@unlicensed
def test_a_licence_path_set_after_import_is_honoured(tmp_path, monkeypatch):
    missing = MOSEK.obstacle()
    (tmp_path / "empty.lic").write_text("This file grants nothing.\n")
    monkeypatch.setenv("MOSEKLM_LICENSE_FILE", str(tmp_path / "empty.lic"))
    assert MOSEK.obstacle() not in (None, missing)
