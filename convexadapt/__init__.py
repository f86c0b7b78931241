"""Learning under drift and adversaries, as convex programs with checked optimality gaps."""

import ast
from pathlib import Path

import lazy_loader

__version__ = "0.1.0"

# The public names are listed in the stubs and imported on first use, since CVXPY takes a second.
_names: dict[str, list[str]] = {}
for _stub in Path(__file__).parent.glob("_*.pyi"):
    for _line in ast.parse(_stub.read_text()).body:
        if isinstance(_line, ast.ImportFrom):
            _names.setdefault(_line.module, []).extend(alias.name for alias in _line.names)
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs=_names)
