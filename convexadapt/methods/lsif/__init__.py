"""Least-squares importance fitting."""
