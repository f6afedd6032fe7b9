"""How a map may lie on its slide. The command line imports this, so it loads no numerical library."""

from enum import StrEnum


class Orientation(StrEnum):
    """What to do to the map, as it is written, so that it lies like the image. Turns are clockwise."""

    UPRIGHT = "upright"
    TURNED_90 = "turned-90"
    TURNED_180 = "turned-180"
    TURNED_270 = "turned-270"
    MIRRORED = "mirrored"
    """Left to right, before any turn."""
    MIRRORED_90 = "mirrored-90"
    MIRRORED_180 = "mirrored-180"
    MIRRORED_270 = "mirrored-270"

    @property
    def is_mirrored(self) -> bool:
        return self.startswith("mirrored")

    @property
    def quarter_turns(self) -> int:
        return list(Orientation).index(self) % 4
