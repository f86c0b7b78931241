"""Experiments, benchmarks and test instances. The package never imports them."""
