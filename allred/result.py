"""What an analysis says. `Summary` is the content of result.json."""

from typing import Any, Literal

import numpy as np
import shapely
from msgspec import Struct
from numpy.typing import NDArray

from allred.cells import Cells
from allred.flags import Flag
from allred.regions.areas import Region, Role
from allred.scoring import Allred, Control, Counts, Status
from allred.settings import Marker, MethodName

FORMAT_VERSION = 1


class Reading(Struct, frozen=True, kw_only=True):
    """The score of one set of nuclei. The figures are None when the status is indeterminate."""

    status: Status
    percent_positive: float | None
    allred: Allred | None
    h_score: float | None
    counts: Counts
    """Tumour nuclei; for a control region, all its nuclei."""
    percent_positive_all_nuclei: float | None
    counts_all_nuclei: Counts
    control: Control
    flags: tuple[Flag, ...]


class RegionReading(Reading, frozen=True, kw_only=True):
    name: str
    role: Role
    outline_wkt: str | None
    """None for a region known only by its name in a cell table."""


class Run(Struct, frozen=True, kw_only=True):
    """How a result was made. A table scored with no record beside it knows only the first three fields."""

    marker: Marker
    method: MethodName
    software_version: str
    model_hash: str | None = None
    grade_limits_od: tuple[float, float, float] | None = None
    """The least DAB of a weak, a moderate and a strong nucleus, for a method that grades by them."""
    settings: dict[str, Any] = {}
    image: str | None = None
    width_px: int | None = None
    height_px: int | None = None
    bounds_origin_px: tuple[int, int] = (0, 0)
    """Subtract it from a position to get QuPath's, which counts from the corner of the scanned area."""
    pixel_size_um: float | None = None
    pixel_height_um: float | None = None
    pixel_size_source: str | None = None
    white_point_rgb: tuple[int, int, int] | None = None
    analyzed_area_mm2: float | None = None
    reader_notes: dict[str, str] = {}
    """What the reader did to the pixels, such as applying a colour profile."""


class Correction(Struct, frozen=True, kw_only=True):
    """How a person's edits changed an automatic result."""

    automatic: Reading
    relabelled: int | None
    """All three counts are None when the automatic cell table was not at hand."""
    added: int | None
    deleted: int | None
    shown_percent: float = 100.0
    """The share of tumour nuclei that the person could see."""


class Override(Struct, frozen=True, kw_only=True):
    """A person's last word on a result."""

    kind: Literal["refusal_lifted", "own_score"]
    by: str
    at: str
    """An ISO 8601 time, with its offset."""
    reason: str = ""
    automatic: Reading
    """What the result said before."""
    automatic_regions: tuple[Reading, ...] = ()
    """And what each of its regions said, if the override changed that."""


class Summary(Reading, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    regions: tuple[RegionReading, ...]
    run: Run
    correction: Correction | None = None
    override: Override | None = None

    def outlines(self) -> list[Region]:
        return [
            Region(shapely.from_wkt(region.outline_wkt), region.name, region.role)
            for region in self.regions
            if region.outline_wkt
        ]


class Result(Summary, frozen=True, kw_only=True):
    cells: Cells
    overview: NDArray[np.uint8] | None = None
    """The whole slide, small, kept so that a report need not read it again."""

    def summary(self) -> Summary:
        return Summary(**{name: getattr(self, name) for name in Summary.__struct_fields__})
