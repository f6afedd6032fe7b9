"""A stand-in for Cytomine: real HTTP on loopback, with the quirks of each generation's source."""

from tests.standin.faults import Faults
from tests.standin.profiles import PROFILES
from tests.standin.server import StandIn

__all__ = ["PROFILES", "Faults", "StandIn"]
