"""The default method: networks find nuclei and tumour, and the DAB measured in a nucleus gives its grade."""

from allred.methods.default.maps import PIXEL_SIZE_UM
from allred.methods.default.method import DefaultMethod as load

__all__ = ["PIXEL_SIZE_UM", "load"]
