"""The files of one result."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np
import orjson
import shapely

from allred import overrides
from allred.errors import AllredError
from allred.flags import Code
from allred.regions.areas import COUNTED_AS_TUMOR
from allred.report.atomic import Content, write_atomically, write_together
from allred.report.evidence import Evidence
from allred.report.overlays import scored_tumor_area
from allred.report.page import render_report
from allred.result import FORMAT_VERSION, Result, Summary
from allred.scoring import GRADE_COLOURS, MIN_NUCLEI, Grade
from allred.slides.slide import Slide
from allred.tables.declined import DECLINED
from allred.tables.spreadsheet import spreadsheet_text

RESULT_JSON = "result.json"
CELLS_CSV = "cells.csv"
CELLS_GEOJSON = "cells.geojson"
REPORT_HTML = "report.html"
ALL_NAMES = (CELLS_CSV, CELLS_GEOJSON, RESULT_JSON, REPORT_HTML)
TUMOR_AREA_COLOUR = "#C400C4"

_CHUNK_ROWS = 50_000
_QUPATH_GRADES = {Grade.N: "Negative", Grade.W: "1+", Grade.M: "2+", Grade.S: "3+"}
_OTHER_COLOUR = "#808080"


class _Versioned(msgspec.Struct):
    format_version: int


def write_result(result: Result, folder: Path, slide: Slide | None = None) -> None:
    """Write result.json, cells.csv, cells.geojson and report.html, replacing any that are there.

    The score is saved first. An earlier score stays, with its tables, until the new ones are complete.
    """
    score = result_json(result)
    if not (folder / RESULT_JSON).exists():
        write_atomically(folder / RESULT_JSON, score)
    with ThreadPoolExecutor(1) as background:
        page = background.submit(render_report, result, slide)
        tables: dict[Path, Content] = {
            folder / CELLS_CSV: _csv_chunks(result),
            folder / CELLS_GEOJSON: cells_geojson(result),
        }
        write_together({folder / RESULT_JSON: score, **tables})
        (folder / REPORT_HTML).unlink(missing_ok=True)  # it shows the earlier score
        write_atomically(folder / REPORT_HTML, page.result().encode())


def write_record(result: Result, folder: Path, slide: Slide | None = None) -> None:
    """Replace result.json and report.html, for a result whose nuclei have not changed."""
    page = render_report(result, slide).encode()
    write_together({folder / RESULT_JSON: result_json(result), folder / REPORT_HTML: page})


def result_json(result: Summary) -> bytes:
    summary = result.summary() if isinstance(result, Result) else result
    return msgspec.json.format(msgspec.json.encode(summary)) + b"\n"


def read_summary(source: Path | bytes) -> Summary:
    """Open a result.json of this release or an earlier one."""
    name = source if isinstance(source, Path) else RESULT_JSON
    try:
        text = (source.read_bytes() if isinstance(source, Path) else source).decode("utf-8-sig")
        version = msgspec.json.decode(text, type=_Versioned).format_version
        if version > FORMAT_VERSION:
            raise AllredError(
                f"{name} has format {version}, from a newer release; this one reads up to format "
                f"{FORMAT_VERSION}. Upgrade allred to open it."
            )
        return msgspec.json.decode(text, type=Summary)
    except (OSError, UnicodeError, msgspec.DecodeError) as error:
        raise AllredError(
            f"{name} cannot be read as a result ({error}). Restore it, or score the image again."
        ) from error


def with_override_in(folder: Path, result: Result) -> Result:
    """A result that is about to replace the one in a folder, with what becomes of that one's override."""
    with suppress(AllredError):  # none, or a damaged one
        return overrides.carried(read_summary(folder / RESULT_JSON), result)
    return result


def counted_area(result: Result) -> shapely.MultiPolygon:
    """Empty for a slide that could not be read. On one that is only in doubt, it shows what to mend."""
    if not result.run.pixel_size_um or not Evidence.of(result).has_dots:
        return shapely.MultiPolygon()
    in_whole_pixels = shapely.set_precision(scored_tumor_area(result, result.run.pixel_size_um), 1)
    return shapely.MultiPolygon([part for part in shapely.get_parts(in_whole_pixels) if part.area])


def cells_csv(result: Result) -> bytes:
    return b"".join(_csv_chunks(result))


def cells_geojson(result: Result) -> bytes:
    """The tumour's outline, and one MultiPoint annotation for each of QuPath's classes, in QuPath's frame."""
    cells, origin_px = result.cells, result.run.bounds_origin_px
    points = (np.column_stack([cells.x_px, cells.y_px]) - origin_px).round(3)
    metadata = {"metadata": {DECLINED: codes}} if (codes := _refusal_codes(result)) else {}
    features = []

    def add(geometry: object, name: str, colour: str, **more: object) -> None:
        classification = {"name": name, "color": list(bytes.fromhex(colour[1:]))}
        properties = {"objectType": "annotation", "classification": classification, **more}
        features.append({"type": "Feature", "geometry": geometry, "properties": properties})

    for is_tumor, kind in (True, "Tumor"), (False, "Other"):
        for grade, intensity in _QUPATH_GRADES.items():
            if (rows := (cells.tumor == is_tumor) & (cells.grade == grade.value)).any():
                dots = {"type": "MultiPoint", "coordinates": points.compress(rows, axis=0)}
                add(
                    dots,
                    f"{kind}: {intensity}",
                    GRADE_COLOURS[grade] if is_tumor else _OTHER_COLOUR,
                    **metadata,
                )
    if not (area := counted_area(result)).is_empty:
        outline = shapely.transform(area, lambda xy: xy - origin_px).__geo_interface__
        add(outline, COUNTED_AS_TUMOR, TUMOR_AREA_COLOUR, isLocked=True)
    return orjson.dumps(
        {"type": "FeatureCollection", "features": features}, option=orjson.OPT_SERIALIZE_NUMPY
    )


def _refusal_codes(result: Summary) -> str:
    """An override is in the record alone, so a table that leaves its record is declined again."""
    refusals = overrides.refusals_of(result.override.automatic if result.override else result)
    codes = dict.fromkeys(flag.code for flag in refusals)
    is_evident = list(codes) == [Code.TOO_FEW_CELLS] and result.counts.total < MIN_NUCLEI
    return "" if is_evident else " ".join(codes)


def _csv_chunks(result: Result) -> Iterator[bytes]:
    # Importing a data-frame library takes longer than writing a whole slide's table this way.
    # The refusal is in every row, since any may be deleted.
    codes = _refusal_codes(result)
    header_end, row_end = (f",{DECLINED}", f",{_csv_field(codes)}") if codes else ("", "")
    yield f"x,y,tumor,grade,dab_od,region{header_end}\n".encode()
    classes = np.array([[f",{tumor},{grade.name},".encode() for grade in Grade] for tumor in (0, 1)], object)
    # NO_REGION is -1, so it picks the last of these.
    names = [*(_csv_field(region.name) for region in result.regions), ""]
    endings = np.array([f",{name}{row_end}\n".encode() for name in names], object)
    for start in range(0, len(result.cells), _CHUNK_ROWS):
        cells = result.cells[start : start + _CHUNK_ROWS]
        positions = orjson.dumps(np.column_stack([cells.x_px, cells.y_px]), option=orjson.OPT_SERIALIZE_NUMPY)
        # Rounded down, so that no density is printed at a grade limit that it did not reach.
        densities, density_of = np.unique(np.floor(cells.dab_od * 1000) / 1000, return_inverse=True)
        density_texts = np.array(
            [b"" if math.isnan(od) else b"%.3f" % od for od in densities.tolist()], object
        )
        parts = [b""] * (4 * len(cells))
        parts[0::4] = positions[2:-2].split(b"],[")
        parts[1::4] = classes[cells.tumor.astype(int), cells.grade].tolist()
        parts[2::4] = density_texts[density_of].tolist()
        parts[3::4] = endings[cells.region].tolist()
        yield b"".join(parts)


def _csv_field(text: str) -> str:
    # Always quoted, so that a spreadsheet that splits at semicolons cannot cut a formula out of a name.
    return '"{}"'.format(spreadsheet_text(text).replace('"', '""'))
