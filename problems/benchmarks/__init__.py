"""One module per benchmark, each with ``measure() -> DataFrame``."""
