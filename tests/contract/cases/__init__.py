"""One module per method.

``CASES`` names functions that each build a small, well-posed program with no added constraints.
``awkward_program(rng)`` draws a tiny one that is badly scaled, degenerate or duplicated.
"""
