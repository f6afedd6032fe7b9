"""Points in a table: our cells.csv, a labelled set's points.csv, or QuPath's points and measurements."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike, NDArray

from allred.errors import PixelSizeError
from allred.tables.images import IMAGE_COLUMNS
from allred.tables.labels import ADVICE, UNKNOWN, Label, parse_label, plain_number
from allred.tables.point_set import Frame, Points
from allred.tables.spreadsheet import plain_text
from allred.tables.table import Table, key_of, naming, parse_table

_IN_PX = {axis: (axis, f"{axis} px", f"centroid {axis} px") for axis in "xy"}
# The last has lost its µ.
_IN_UM = {
    axis: (f"{axis} μm", f"{axis} um", f"centroid {axis} μm", f"centroid {axis} um", f"centroid {axis} m")
    for axis in "xy"
}
_QUPATH_POINT_COLUMNS = {"x", "y", "c", "z", "t", "class", "name", "color", ""}
_CYTOMINE_COLUMNS = {"image id", "image filename", "view annotation picture", "view annotation on image"}
_GRADE_COLUMNS = ("grade", "intensity")
_CLASS_COLUMNS = ("stain", "class", "classification", "label", "term", "cell type")
_YES_NO_COLUMNS = {"tumor": ("tumor", "tumour", "is tumor"), "positive": ("positive", "is positive")}
_YES_NO = dict.fromkeys(("1", "true", "yes", "y"), 1) | dict.fromkeys(("0", "false", "no", "n"), 0)


def parse_point_table(text: str, name: str, frame_of: Callable[[str], Frame]) -> dict[str, Points]:
    table = parse_table(
        text, name, naming(*(_IN_PX[axis] + _IN_UM[axis] for axis in "xy")), "the columns x and y"
    )
    if (type_column := table.find("object type")) is not None:
        is_area = [kind in ("Annotation", "TMA core", "Tile", "Image") for kind in table.text(type_column)]
        table.refuse(
            is_area, type_column, "is not a nucleus. Export detections, or export points as GeoJSON."
        )
    (x_column, x_in_um), (y_column, y_in_um) = _axis(table, "x"), _axis(table, "y")
    x, y = table.numbers(x_column), table.numbers(y_column)
    dab_column, region_column = table.find("dab od"), table.find("region")
    grade, positive, tumor = _labels(table).T
    dab_od = np.nan if dab_column is None else table.numbers(dab_column, required=False)
    region: ArrayLike = ""
    if region_column is not None:
        names, codes = _names(table, region_column)
        region = np.array([name.replace("\xa0", " ") for name in names], object)[codes]
    points = Points.of(x, y, grade, positive, tumor, dab_od, region)

    keys = set(map(key_of, table.header))
    is_from_qupath = "centroid" in key_of(table.header[x_column]) or (
        keys <= _QUPATH_POINT_COLUMNS and (table.separator == "\t" or "color" in keys)
    )
    # Any script may write one of these names; the download of annotations has them all.
    is_from_cytomine = len(keys & _CYTOMINE_COLUMNS) > 1
    by_image = _split_by_image(table, points)
    for image, own in by_image.items():
        frame = frame_of(image)
        for axis, (values, in_um) in enumerate([(own.x_px, x_in_um), (own.y_px, y_in_um)]):
            if in_um:
                if frame.xy_um is None:
                    raise PixelSizeError(f"{name} gives positions in microns, and the pixel size is unknown.")
                values /= frame.xy_um[axis]
            if is_from_qupath:
                values += frame.bounds_origin_px[axis]
        if is_from_cytomine:
            own.y_px[:] = frame.y_from_top(own.y_px, name)
    return by_image


def _axis(table: Table, axis: str) -> tuple[int, bool]:
    """The column, and whether it is in microns. Pixels are preferred."""
    if (in_px := table.find(*_IN_PX[axis])) is not None:
        return in_px, False
    in_um = table.find(*_IN_UM[axis])
    assert in_um is not None
    return in_um, True


def _names(table: Table, column: int) -> tuple[list[str], NDArray[np.int32]]:
    names, codes = table.codes(column)
    return [plain_text(name) for name in names], codes


def _labels(table: Table) -> NDArray[np.int8]:
    """A `Label` for each row, from all the columns that say something about it."""
    labels = np.full((len(table), len(Label._fields)), UNKNOWN, np.int8)

    def add(column: int | None, parse: Callable[[str], Label | None], advice: str) -> None:
        if column is None:
            return
        values, codes = table.codes(column)
        parsed = [parse(value) for value in values]
        table.refuse(np.array([label is None for label in parsed], bool)[codes], column, advice)
        new = np.array(parsed, np.int8).reshape(-1, labels.shape[1])[codes]
        clashes = ((new != labels) & (new != UNKNOWN) & (labels != UNKNOWN)).any(axis=1)
        table.refuse(clashes, column, "contradicts another column of that row. Correct one of them.")
        np.maximum(labels, new, out=labels)

    for key in _GRADE_COLUMNS:
        add(table.find(key), lambda v: parse_label(v, numbers_are_grades=True), f"is not a grade. {ADVICE}")
    for key in _CLASS_COLUMNS:
        add(table.find(key), parse_label, f"is not a known class. {ADVICE}")
    for field, keys in _YES_NO_COLUMNS.items():
        add(table.find(*keys), partial(_yes_or_no, field), "is neither 1 nor 0. Use one of them.")
    return labels


def _yes_or_no(field: str, cell: str) -> Label | None:
    said = _YES_NO.get(plain_number(cell).casefold())
    return None if said is None else Label(**{field: said})


def _split_by_image(table: Table, points: Points) -> dict[str, Points]:
    column = table.find(*IMAGE_COLUMNS)
    if column is None or not len(table):
        return {"": points}
    images, codes = _names(table, column)
    if len(images) > 1 and "" in images:
        table.refuse(codes == images.index(""), column, "names no image. Fill in every row.")
    rows = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return {image: points[own] for image, own in zip(images, rows, strict=True)}
