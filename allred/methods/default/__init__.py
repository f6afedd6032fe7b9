"""The default method: a network finds nuclei and tumour, and DAB measured inside each gives its grade."""

from allred.methods.default.maps import PIXEL_SIZE_UM
from allred.methods.default.method import DefaultMethod as load

__all__ = ["PIXEL_SIZE_UM", "load"]
