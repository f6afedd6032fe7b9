"""What a user can choose about an analysis."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from allred.errors import AllredError

TILE_RANGE_PX = (128, 4096)
SAME_NUCLEUS_UM = 3.0
"""Two centres this close are one nucleus."""
DEFAULT_MAX_POINTS = 100_000
"""Dots for one image. Cytomine's viewer draws all that are in sight, and pans slowly past this many."""


class Marker(StrEnum):
    ER = "ER"
    PR = "PR"


class MethodName(StrEnum):
    DEFAULT = "default"
    FAUZI2022 = "fauzi2022"
    SARIKOC2013 = "sarikoc2013"


@dataclass(frozen=True, kw_only=True)
class Settings:
    marker: Marker = Marker.ER
    method: MethodName = MethodName.DEFAULT
    model: Path | None = None
    """A folder made by `allred train`; None takes the weights in the package."""
    pixel_size_um: float | None = None
    """Replaces the size that the slide states."""
    meanings: tuple[str, ...] = ()
    """The user's own labels for outlines, each as LABEL=CLASS, such as "Tumeur=Tumor"."""
    all_nuclei: bool = False
    """Count every nucleus as tumour."""
    workers: int | None = None
    """Threads; None takes the cores granted to this process."""
    tile_px: int = 1536
    """Side of a tile at the method's pixel size. It changes speed and memory, not the result."""

    def __post_init__(self) -> None:
        # Callers in Python may pass plain text.
        for name, choices in ("marker", Marker), ("method", MethodName):
            value = getattr(self, name)
            if value not in list(choices):
                raise AllredError(f"{value!r} is not a {name}. Choose one of: {', '.join(choices)}.")
            object.__setattr__(self, name, choices(value))
        meanings = (self.meanings,) if isinstance(self.meanings, str) else tuple(self.meanings)
        object.__setattr__(self, "meanings", meanings)
        if self.model is not None:
            object.__setattr__(self, "model", Path(self.model))
        if self.workers is not None and self.workers < 1:
            raise AllredError(f"{self.workers} workers cannot do the work. Ask for at least one.")
        smallest, largest = TILE_RANGE_PX
        if not smallest <= self.tile_px <= largest:
            raise AllredError(f"A tile of {self.tile_px} px is out of range. Use {smallest} to {largest} px.")
