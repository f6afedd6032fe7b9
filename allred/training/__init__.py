"""Labelled sets, augmentation and fitting. The engine never imports this package."""
