"""Who may import whom, and what importing does."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import convexadapt as ca

ROOT = Path(ca.__file__).parent
BELOW = {
    "core": set(),
    "numerics": {"core"},
    "tables": {"core"},
    "solving": {"core", "tables"},
    "methods": {"core", "numerics"},
    "diagnostics": {"core", "numerics", "tables", "methods"},
    "estimators": {"core", "numerics", "tables", "methods", "solving", "diagnostics"},
    "cli": {"core", "tables"},  # and the public names
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_every_layer_has_its_place():
    assert {path.parent.name for path in ROOT.glob("*/__init__.py")} == set(BELOW)


@pytest.mark.parametrize("layer", BELOW)
def test_a_layer_imports_only_those_below_it(layer):
    forbidden = ("problems", "tests", "skada")
    forbidden += tuple(f"convexadapt.{other}." for other in set(BELOW) - BELOW[layer] - {layer})
    for path in (ROOT / layer).rglob("*.py"):
        assert [name for name in imports(path) if name.startswith(forbidden)] == [], path


def test_no_certificate_uses_cvxpy_or_its_own_formulation():
    certificates = list(ROOT.glob("methods/*/certificate.py"))
    assert certificates
    for path in certificates:
        assert [n for n in imports(path) if n.startswith("cvxpy") or ".program." in n] == [], path


def test_help_loads_no_numerical_library():
    script = """
import sys
from convexadapt.cli.main import cli
for command in [[], *([name] for name in cli.commands)]:
    cli([*command, "--help"], standalone_mode=False)
assert not {"cvxpy", "numpy", "pandas"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_every_export_is_documented_and_changes_no_global_setting():
    script = """
import os, warnings
import cvxpy, matplotlib, numpy, pandas, sklearn.svm, sklearn.model_selection
def settings():
    random = numpy.random.get_state()[1].tolist()
    style = dict.copy(matplotlib.rcParams)
    return sklearn.get_config(), numpy.geterr(), random, style, {**os.environ}, [*warnings.filters]
before = settings()
import convexadapt as ca
assert all(getattr(ca, name).__doc__ for name in ca.__all__)
assert settings() == before
"""
    subprocess.run([sys.executable, "-c", script], check=True)
