"""Numerical building blocks that several methods use. They know nothing of programs."""
