"""Trains the default method's network: `fit` adapts it to a laboratory, and `__main__` rebuilds it."""

from allred.training.default.fitting import fit

__all__ = ["fit"]
