"""Trains the default method's networks: `fit` adapts them to a laboratory, and `__main__` rebuilds them."""

from allred.training.default.fitting import fit

__all__ = ["fit"]
