"""The default method: a network finds nuclei and tells tumour, and DAB measured inside each gives its grade."""

from allred.methods.default.method import DefaultMethod as load

__all__ = ["load"]
