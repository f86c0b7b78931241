"""Find the modules of a folder, so that adding one needs no registry."""

import importlib
import pkgutil
from types import ModuleType


def modules_with(package: str, attribute: str) -> dict[str, ModuleType]:
    """The modules of ``package`` that define ``attribute``, by name."""
    names = [
        found.name for found in pkgutil.iter_modules(importlib.import_module(package).__path__)
    ]
    modules = {n: importlib.import_module(f"{package}.{n}") for n in names if not n.startswith("_")}
    return {name: module for name, module in modules.items() if hasattr(module, attribute)}
