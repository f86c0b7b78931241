"""Learning under drift and adversaries, as convex programs with checked optimality gaps."""

import lazy_loader

__version__ = "0.1.0"

# The public names are listed in __init__.pyi and imported on first use, since CVXPY takes a second.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
