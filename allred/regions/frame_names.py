"""Where a region file counts its positions from. Apart from its reader, so that `--help` stays quick."""

from enum import StrEnum


class RegionFrame(StrEnum):
    TOP_LEFT = "top-left"
    QUPATH = "qupath"
    CYTOMINE = "cytomine"

    @property
    def meaning(self) -> str:
        return {
            RegionFrame.TOP_LEFT: "y down from the top left of the image",
            RegionFrame.QUPATH: "y down from the top left of the scanned area",
            RegionFrame.CYTOMINE: "y up from the bottom left",
        }[self]
