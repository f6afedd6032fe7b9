"""Ahmad Fauzi et al., Diagnostics 12:3093, 2022: two networks with a colour rule between them."""

from allred.methods.fauzi2022.method import Fauzi2022
from allred.methods.fauzi2022.parameters import PIXEL_SIZE_UM
from allred.methods.model_folder import ModelFolder

__all__ = ["PIXEL_SIZE_UM", "load"]


def load(folder: ModelFolder) -> Fauzi2022:
    return Fauzi2022(folder)
