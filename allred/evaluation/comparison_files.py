"""Finds the two sides of a comparison in files, and pairs their images."""

import csv
import io
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path, PureWindowsPath

from msgspec import structs

from allred.display import names_text
from allred.errors import AllredError, PixelSizeError
from allred.evaluation.comparison import Comparison, ImagePoints, Matched, check_scale, compare, inside
from allred.evaluation.point_frames import FrameCheck
from allred.overrides import refusals_of, without_override
from allred.regions.frame_names import RegionFrame
from allred.regions.region_file import read_region_file
from allred.report.files import CELLS_CSV, RESULT_JSON, read_summary
from allred.result import Summary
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
    if unscored := [name for name in theirs if name not in pairs]:
        notes.append(f"Left out, with truth but no prediction: {_listed(unscored)}.")
    if unmarked := sorted(set(ours) - set(pairs.values())):
        notes.append(f"Left out, with a prediction but no truth: {_listed(unmarked)}.")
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
        is_declined = record is not None and without_override(record).status is Status.INDETERMINATE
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
    notes = [*frames.notes(), *comparison.notes, *notes]
    return structs.replace(comparison, notes=tuple(notes), doubts_frame=bool(frames.at_chance)), matched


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

    def named(folder: Path, name: str, is_alone: bool) -> str:
        if (folder / RESULT_JSON).is_file():
            record = read_summary(folder / RESULT_JSON)
            name = (record.run.image or "") if is_alone else name
            sizes.records[name] = record
        return name

    if not path.is_dir():
        name = named(path.parent, "", is_alone=True)
        by_image, lacks_height = sizes.read(path)
        return {image or name: points for image, points in by_image.items()}, lacks_height
    if not (tables := [*path.glob(CELLS_CSV)] or sorted(path.glob(f"*/{CELLS_CSV}"))):
        raise AllredError(f"{path} holds no {CELLS_CSV}. Give a folder that `allred score` wrote.")
    return {
        named(table.parent, table.parent.resolve().name, len(tables) == 1): table for table in tables
    }, False


def _same_image(name: str, among: Collection[str]) -> str | None:
    """The one name that is equal, or else equal but for its folder, letter case or a missing extension."""
    if name in among:
        return name
    own_file, own_stem = _file_and_stem(name)
    fitting = [
        other
        for other, (file, stem) in zip(among, map(_file_and_stem, among), strict=True)
        if own_file in (file, stem) or own_stem == file or not (name and other)
    ]
    return fitting[0] if len(fitting) == 1 else None


@cache
def _file_and_stem(name: str) -> tuple[str, str]:
    path = PureWindowsPath(name.casefold())  # splits at either kind of slash
    return path.name, path.stem


def _paired_names(
    ours: Collection[str], theirs: Collection[str], predicted: Path, truth: Path
) -> dict[str, str]:
    """The predicted image for each image of the truth that has one."""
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


def _record_notes(name: str, record: Summary, unscored_count: int) -> Iterator[str]:
    if unscored_count:
        yield f"{unscored_count} true points of {name} lie outside the scored area, and are left out."
    if record.correction:
        yield f"The predicted points of {name} were corrected by a person."
    for flag in refusals_of(without_override(record)):
        yield f"The app declined {name}, so its points count for detection and stain only. {flag.message}"


def _listed(names: Iterable[str]) -> str:
    return names_text([name or "one unnamed image" for name in names])
