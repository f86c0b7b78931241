"""One module per experiment, each with ``run(quick=False) -> Reproduction``."""
