"""Finds the two sides of a comparison in files, and pairs their images."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path, PureWindowsPath

from msgspec import structs

from allred.display import names_text
from allred.errors import AllredError, PixelSizeError
from allred.evaluation.comparison import (
    Comparison,
    ImagePoints,
    Matched,
    check_scale,
    compare,
    inside,
)
from allred.evaluation.frame_check import FrameCheck
from allred.regions.frame_names import RegionFrame
from allred.regions.region_file import read_region_file
from allred.report.files import CELLS_CSV, RESULT_JSON, read_summary
from allred.result import Reading, Summary
from allred.scoring import Status
from allred.settings import SAME_NUCLEUS_UM, Marker, MethodName
from allred.tables.images import IMAGES_CSV, ImageList
from allred.tables.point_set import UnknownHeightError
from allred.tables.points import Frame, Points, read_points, read_points_by_image
from allred.tables.spreadsheet import spreadsheet_text


@dataclass
class _Sizes:
    """Where pixel sizes come from, in order of trust."""

    given_um: float | None
    listed_um: Mapping[str, float]
    records: dict[str, Summary] = field(default_factory=dict)

    def frame(self, image: str) -> Frame:
        scored, listed = _same_image(image, self.records), _same_image(image, self.listed_um)
        frame = Frame() if scored is None else Frame.of(self.records[scored].run)
        if self.given_um is not None:
            return replace(frame, pixel_size_um=self.given_um, pixel_height_um=None)
        return frame if frame.pixel_size_um or listed is None else Frame(self.listed_um[listed])

    def read(self, path: Path) -> tuple[dict[str, Points], bool]:
        """The points by image, and whether some count up from the bottom of an image of unknown height."""

        def with_any_height(image: str) -> Frame:
            frame = self.frame(image)
            return replace(frame, height_px=frame.height_px or 0)

        try:
            return read_points_by_image(path, frame_of=self.frame), False
        except UnknownHeightError:
            return read_points_by_image(path, frame_of=with_any_height), True


def compare_files(
    predicted: Path,
    truth: Path,
    pixel_size_um: float | None = None,
    roi: Path | None = None,
    radius_um: float = SAME_NUCLEUS_UM,
    tumor_only: bool | None = None,
    marker: Marker | None = None,
    roi_frame: RegionFrame | None = None,
    skip_missing: bool = False,
    fit_frame: bool = False,
    meanings: Sequence[str] = (),
) -> tuple[Comparison, list[Matched]]:
    """`predicted` is a file of points or a folder from `allred score`; `truth` a file or a labelled set."""
    if truth.is_dir():
        truth = truth / (CELLS_CSV if (truth / CELLS_CSV).is_file() else "points.csv")
    listing = truth.parent / IMAGES_CSV
    is_listed = pixel_size_um is None and listing.is_file()
    listed = ImageList.read(listing).pixel_sizes_um() if is_listed else {}
    sizes = _Sizes(pixel_size_um, {name: size for name, size in listed.items() if size > 0})
    ours, ours_lack_height = _predicted(predicted, sizes)
    theirs, theirs_lack_height = sizes.read(truth)
    frames = FrameCheck(
        (truth.name, predicted.name), radius_um, fit_frame, (theirs_lack_height, ours_lack_height)
    )
    pairs = _paired_names(ours, theirs, predicted, truth)
    notes = []
    # A table has no row for an image in which nothing was found; a result has a folder all the same.
    is_plain_table = not (predicted.is_dir() or sizes.records or "" in ours)
    if is_plain_table and not skip_missing and (empty := [name for name in theirs if name not in pairs]):
        ours = {**ours, **dict.fromkeys(empty, Points.of([], []))}
        pairs = {name: pairs.get(name, name) for name in theirs}
        notes.append(
            f"No predicted points, so all their truth counts as missed: {_listed(empty)}. "
            "If they were not analysed, add --skip-missing."
        )
    notes += _left_out(ours, theirs, pairs)
    if roi and len(pairs) > 1:
        raise AllredError(
            f"{roi} outlines one image, but {len(pairs)} are compared. Compare them one by one."
        )

    images, records = [], []
    for true_name, our_name in pairs.items():
        name = true_name or our_name or predicted.name
        frame, record = sizes.frame(our_name or true_name), sizes.records.get(our_name)
        if frame.pixel_size_um is None:
            raise PixelSizeError(f"The pixel size of {name} is unknown, and the radius is in microns.")
        found = ours[our_name]
        found = read_points(found, frame=frame) if isinstance(found, Path) else found
        check_scale(name, frame.pixel_size_um, radius_um)
        marked, found = frames.checked(name, theirs[true_name], found, frame, is_ours=record is not None)
        if record:
            records.append(record)
            found, marked = (inside(points, record.outlines()) for points in (found, marked))
            notes += _record_notes(name, record, len(theirs[true_name]) - len(marked))
        regions = []
        if roi:
            file = read_region_file(roi, record.run if record else None, roi_frame, meanings)
            flags = file.checked_against(marked.x_px, marked.y_px)
            notes += [flag.message for flag in flags] or [f"{roi.name} was read with {file.note}."]
            regions = file.regions
        is_declined = record is not None and _before_override(record).status is Status.INDETERMINATE
        images.append(
            ImagePoints(name, found, marked, frame.pixel_size_um, regions, frame.pixel_height_um, is_declined)
        )

    markers = {marker} if marker else {record.run.marker for record in records} or {Marker.ER}
    methods = {record.run.method for record in records} or {MethodName.DEFAULT}
    if len(markers) > 1 or len(methods) > 1:
        raise AllredError(
            f"{predicted} mixes markers or methods, which cannot be pooled. Compare each alone."
        )
    comparison, matched = compare(images, radius_um, tumor_only, markers.pop(), methods.pop())
    return structs.replace(
        comparison, notes=(*frames.notes(), *comparison.notes, *notes), doubts_frame=bool(frames.at_chance)
    ), matched


def disagreements_csv(matched: Sequence[Matched]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(["image", "x", "y", "kind", "truth", "predicted"])
    for own in matched:
        name = spreadsheet_text(own.image.name)
        writer.writerows([name, *disagreement] for disagreement in own.disagreements())
    return text.getvalue().encode(errors="backslashreplace")


def _predicted(path: Path, sizes: _Sizes) -> tuple[Mapping[str, Points | Path], bool]:
    """As `_Sizes.read`. A folder's tables are left unread, since the truth may cover few of them."""
    if path.is_dir():
        tables = (
            sorted(path.glob(f"*/{CELLS_CSV}")) if not (path / CELLS_CSV).exists() else [path / CELLS_CSV]
        )
        if not tables:
            raise AllredError(f"{path} holds no {CELLS_CSV}. Give a folder that `allred score` wrote.")
        by_name = {table.parent.resolve().name: table for table in tables}
        for name, table in by_name.items():
            if (table.parent / RESULT_JSON).is_file():
                sizes.records[name] = read_summary(table.parent / RESULT_JSON)
        if len(by_name) == 1 and sizes.records:
            _, record = sizes.records.popitem()
            name = record.run.image or ""
            sizes.records[name], by_name = record, {name: tables[0]}
        return by_name, False

    name = ""
    if (path.parent / RESULT_JSON).is_file():
        record = read_summary(path.parent / RESULT_JSON)
        name = record.run.image or ""
        sizes.records[name] = record
    by_image, lacks_height = sizes.read(path)
    return {image or name: points for image, points in by_image.items()}, lacks_height


def _same_image(name: str, among: Iterable[str]) -> str | None:
    """The one name that is equal, or else equal but for its folder, letter case or a missing extension."""
    among = list(among)
    if name in among:
        return name

    def fits(other: str) -> bool:
        (own_file, own_stem), (file, stem) = _file_and_stem(name), _file_and_stem(other)
        return not name or not other or own_file in (file, stem) or own_stem == file

    fitting = list(filter(fits, among))
    return fitting[0] if len(fitting) == 1 else None


@cache
def _file_and_stem(name: str) -> tuple[str, str]:
    path = PureWindowsPath(name.casefold())  # splits at either kind of slash
    return path.name, path.stem


def _paired_names(ours: Iterable[str], theirs: Iterable[str], predicted: Path, truth: Path) -> dict[str, str]:
    """The predicted image for each image of the truth that has one."""
    ours, theirs = list(ours), list(theirs)
    pairs = {
        name: own
        for name in theirs
        if (own := _same_image(name, ours)) is not None and _same_image(own, theirs) == name
    }
    if not pairs:
        raise AllredError(
            f"No images pair up: {predicted} has {_listed(ours)}, and {truth} has {_listed(theirs)}. "
            "Give both a column image with the same names."
        )
    return pairs


def _left_out(ours: Iterable[str], theirs: Iterable[str], pairs: Mapping[str, str]) -> Iterator[str]:
    if unscored := [name for name in theirs if name not in pairs]:
        yield f"Left out, with truth but no prediction: {_listed(unscored)}."
    if unmarked := sorted(set(ours) - set(pairs.values())):
        yield f"Left out, with a prediction but no truth: {_listed(unmarked)}."


def _record_notes(name: str, record: Summary, unscored_count: int) -> Iterator[str]:
    if unscored_count:
        yield f"{unscored_count} true points of {name} lie outside the scored area, and are left out."
    if record.correction:
        yield f"The predicted points of {name} were corrected by a person."
    for flag in _before_override(record).flags:
        if flag.declines:
            yield f"The app declined {name}, so its points count for detection and stain only. {flag.message}"


def _before_override(record: Summary) -> Reading:
    return record.override.automatic if record.override else record


def _listed(names: Sequence[str]) -> str:
    return names_text([name or "one unnamed image" for name in names])
