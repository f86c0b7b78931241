"""Ways to tempt a certificate into a false bound."""

import numpy as np

from convexadapt.data.validation import LARGEST_VALUE


def worse_by(program, value, reference):
    """How much worse ``value`` is than ``reference``, in the program's sense."""
    return (value - reference) * (1 if program.sense == "minimise" else -1)


def with_noise(value, size, rng):
    """It stays within what ``certify`` takes, which a diverged multiplier may nearly reach."""
    noise = size * (np.abs(value).max(initial=0) or 1) * rng.normal(size=value.shape)
    return np.clip(value + noise, -LARGEST_VALUE, LARGEST_VALUE)


def perturbed(program, solution, size, rng):
    return {name: with_noise(np.asarray(solution[name]), size, rng) for name in program.shapes}


def random_duals(solution, size, rng):
    return {label: with_noise(value, size, rng) for label, value in solution.duals.items()}


def probing_certificates(program, solution, rng, sizes=(1e-8, 1e-4, 1e-2, 1, 100)):
    """Certificates of wrong points, of wrong multipliers, and of both."""
    for size in sizes:
        point, duals = perturbed(program, solution, size, rng), random_duals(solution, size, rng)
        yield program.certify(**point, duals=solution.duals)
        yield program.certify(**solution, duals=duals)
        yield program.certify(**point, duals=duals)
