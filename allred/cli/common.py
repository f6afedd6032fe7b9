"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

from allred.regions.frame_names import RegionFrame
from allred.settings import Marker, MethodName

OutOption = Annotated[Path, Option("--out", metavar="DIR", help="Folder for the results.")]
MarkerOption = Annotated[
    Marker, Option("--marker", case_sensitive=False, help="The receptor that was stained.")
]
RecordedMarkerOption = Annotated[
    Marker | None,
    Option("--marker", case_sensitive=False, help="By default, the one in result.json, or else ER."),
]
MethodOption = Annotated[
    MethodName, Option("--method", case_sensitive=False, help="How to find and grade nuclei.")
]
ModelOption = Annotated[
    Path | None, Option("--model", metavar="DIR", help="A model folder from `allred train`.")
]
MppOption = Annotated[float | None, Option("--mpp", metavar="UM", help="Pixel size in microns.")]
RoiOption = Annotated[
    Path | None,
    Option(
        "--roi", metavar="FILE", help="Regions, as GeoJSON, WKT, or the XML of ImageScope, NDP.view or ASAP."
    ),
]
MeaningOption = Annotated[
    list[str] | None,
    Option(
        "--meaning",
        metavar="LABEL=CLASS",
        help="What a label or term of yours means: Tumor, Exclude, Control or Note. May be repeated.",
    ),
]
RoiFrameOption = Annotated[
    RegionFrame | None,
    Option(
        "--roi-frame",
        case_sensitive=False,
        help="Where the outlines count from. By default, qupath for GeoJSON, and cytomine (y up) for WKT.",
    ),
]
AllNucleiOption = Annotated[bool, Option("--all-nuclei", help="Count every nucleus as tumour.")]
WorkersOption = Annotated[
    int | None, Option("--workers", metavar="N", min=1, help="Threads. By default, the cores granted.")
]
JsonOption = Annotated[bool, Option("--json", help="Print JSON instead of tables.")]
