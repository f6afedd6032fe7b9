"""Finds the two sides of a comparison in files, and pairs their images."""

import csv
import io
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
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


def _finder(names: Collection[str]) -> Callable[[str], str | None]:
    """Finds the one name that is equal, or else equal but for folder, letter case or missing extension."""
    by_file, by_stem = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    for name in names:
        path = PureWindowsPath(name.casefold())  # splits at either kind of slash
        by_file[path.name].add(name)
        by_stem[path.stem].add(name)

    def find(name: str) -> str | None:
        if name in names:
            return name
        path = PureWindowsPath(name.casefold())
        # An image with no name may be any.
        fitting = (
            by_file[path.name] | by_stem[path.name] | by_file[path.stem] | by_file[""] if name else names
        )
        return next(iter(fitting)) if len(fitting) == 1 else None

    return find


class _Frames:
    """Pixel sizes come from, in order of trust: the option, a result, and the list beside the truth."""

    def __init__(self, given_um: float | None, records: Mapping[str, Summary], listing: Path) -> None:
        listed = ImageList.read(listing).pixel_sizes_um() if given_um is None and listing.is_file() else {}
        self._given_um, self._records = given_um, records
        self._listed_um = {name: size for name, size in listed.items() if size > 0}
        self._scored, self._listed = _finder(records), _finder(self._listed_um)

    def of(self, image: str) -> Frame:
        scored, listed = self._scored(image), self._listed(image)
        frame = Frame() if scored is None else Frame.of(self._records[scored].run)
        if self._given_um is not None:
            return replace(frame, pixel_size_um=self._given_um, pixel_height_um=None)
        return frame if frame.pixel_size_um or listed is None else Frame(self._listed_um[listed])

    def read(self, path: Path) -> tuple[dict[str, Points], bool]:
        """The points by image, and whether some count up from the bottom of an image of unknown height."""

        def with_any_height(image: str) -> Frame:
            frame = self.of(image)
            return replace(frame, height_px=frame.height_px or 0)

        try:
            return read_points_by_image(path, frame_of=self.of), False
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
    tables, records = _results(predicted)
    frames = _Frames(pixel_size_um, records, truth.parent / IMAGES_CSV)
    # A folder's tables are read when they are needed, since the truth may cover few of them.
    by_image, ours_lack_height = (tables, False) if predicted.is_dir() else frames.read(predicted)
    ours: dict[str, Points | Path] = {name or next(iter(tables)): own for name, own in by_image.items()}
    theirs, theirs_lack_height = frames.read(truth)
    check = FrameCheck(
        (truth.name, predicted.name), radius_um, fit_frame, (theirs_lack_height, ours_lack_height)
    )
    pairs, notes = _paired_names(ours, theirs, predicted, truth), []
    # A table has no row for an image in which nothing was found; a result has a folder all the same.
    is_plain_table = not (predicted.is_dir() or records or "" in ours)
    if is_plain_table and not skip_missing and (empty := [name for name in theirs if name not in pairs]):
        ours |= dict.fromkeys(empty, Points.of([], []))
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

    images = []
    for true_name, our_name in pairs.items():
        name = true_name or our_name or predicted.name
        frame, record = frames.of(our_name or true_name), records.get(our_name)
        if frame.pixel_size_um is None:
            raise PixelSizeError(f"The pixel size of {name} is unknown, and the radius is in microns.")
        found = ours[our_name]
        found = read_points(found, frame=frame) if isinstance(found, Path) else found
        check_scale(name, frame.pixel_size_um, radius_um)
        marked, found = check.checked(name, theirs[true_name], found, frame, is_ours=record is not None)
        if record:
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

    runs = [records[name].run for name in pairs.values() if name in records]
    markers = {marker} if marker else {run.marker for run in runs} or {Marker.ER}
    methods = {run.method for run in runs} or {MethodName.DEFAULT}
    if len(markers) > 1 or len(methods) > 1:
        raise AllredError(
            f"{predicted} mixes markers or methods, which cannot be pooled. Compare each alone."
        )
    comparison, matched = compare(images, radius_um, tumor_only, markers.pop(), methods.pop())
    notes = [*check.notes(), *comparison.notes, *notes]
    return structs.replace(comparison, notes=tuple(notes), doubts_frame=bool(check.at_chance)), matched


def disagreements_csv(matched: Sequence[Matched]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(["image", "x", "y", "kind", "truth", "predicted"])
    for own in matched:
        name = spreadsheet_text(own.image.name)
        writer.writerows([name, *disagreement] for disagreement in own.disagreements())
    return text.getvalue().encode(errors="backslashreplace")


def _results(path: Path) -> tuple[dict[str, Path], dict[str, Summary]]:
    """By image: the table that is named, or those in a folder; and the records beside them."""
    paths = ([*path.glob(CELLS_CSV)] or sorted(path.glob(f"*/{CELLS_CSV}"))) if path.is_dir() else [path]
    if not paths:
        raise AllredError(f"{path} holds no {CELLS_CSV}. Give a folder that `allred score` wrote.")
    tables, records = {}, {}
    for table in paths:
        name = table.parent.resolve().name if path.is_dir() else ""
        if (table.parent / RESULT_JSON).is_file():
            record = read_summary(table.parent / RESULT_JSON)
            name = name if len(paths) > 1 else record.run.image or ""
            records[name] = record
        tables[name] = table
    return tables, records


def _paired_names(
    ours: Collection[str], theirs: Collection[str], predicted: Path, truth: Path
) -> dict[str, str]:
    """The predicted image for each image of the truth that has one."""
    in_ours, in_theirs = _finder(ours), _finder(theirs)
    pairs = {name: own for name in theirs if (own := in_ours(name)) is not None and in_theirs(own) == name}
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
