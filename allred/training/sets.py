"""Reads the folders and tables that `allred train` is given."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from allred.errors import AllredError, PixelSizeError
from allred.regions.frames import named_after
from allred.regions.region_file import read_regions
from allred.slides.opening import open_slide
from allred.slides.pixel_size import checked_pixel_size
from allred.tables.images import IMAGES_CSV, ImageList
from allred.tables.manual import Sheet
from allred.tables.points import Frame, Points, read_points_by_image
from allred.training.corrected import corrected_slides
from allred.training.labelled import LabelledSlide
from allred.training.manual_reads import slide_reads

POINTS_CSV = "points.csv"
REGIONS_FOLDER = "regions"


def read_sets(
    folders: Sequence[Path],
    pixel_size_um: float | None = None,
    images: Path | None = None,
    meanings: Sequence[str] = (),
    reader: str | None = None,
) -> list[LabelledSlide]:
    """Labelled sets, tables like their images.csv, and results that people have worked on.

    `pixel_size_um` serves the images that images.csv gives none for. `images` is where scored images lie now.
    """
    slides: list[LabelledSlide] = []
    for folder in map(Path, folders):
        if (table := folder if folder.is_file() else folder / IMAGES_CSV).is_file():
            slides += _labelled_set(table, pixel_size_um, images, meanings, reader)
        elif worked_on := corrected_slides(folder, images):
            slides += worked_on
        else:
            raise AllredError(
                f"{folder} is neither a labelled set (a folder with {IMAGES_CSV}) nor a "
                "folder of results from `allred score`. Check the path."
            )
    return _distinct(slides)


def _labelled_set(
    path: Path, pixel_size_um: float | None, images: Path | None, meanings: Sequence[str], reader: str | None
) -> Iterator[LabelledSlide]:
    folder = path.parent
    listed = ImageList.read(path)
    names, sizes_um, patients = listed.names(), listed.pixel_sizes_um(), listed.patients()
    is_test, reads = listed.are_tests(), slide_reads(Sheet.of(listed.table), reader)
    region_files = _region_files(folder, names)

    frames, slides = {}, []
    for row, name in enumerate(names):
        size_um = sizes_um.get(name, pixel_size_um)
        file = images / name if images and not (folder / name).exists() else folder / name
        with open_slide(file) as slide:
            try:
                size = checked_pixel_size(slide, size_um)
            except PixelSizeError as error:
                raise AllredError(
                    f"{error.problem} Give the true size in the mpp column of {path}."
                ) from error
            frames[name] = Frame(size.x_um, size.y_um, slide.bounds_origin_px, slide.height_px)
            regions = read_regions(region_files[name], slide, meanings) if name in region_files else []
        label = str(Path(folder.resolve().name, name))
        labelled = LabelledSlide(
            label, file, regions=regions, pixel_size_um=size_um, is_test=is_test[row], patient=patients[row]
        )
        slides.append(labelled.with_read(reads[row]))

    has_dots = path.name == IMAGES_CSV and (folder / POINTS_CSV).exists()
    dots = _dots_by_image(folder, frames) if has_dots else {}
    return (replace(each, dots=dots.get(name, each.dots)) for name, each in zip(names, slides, strict=True))


def _region_files(folder: Path, names: Sequence[str]) -> dict[str, Path]:
    """A file that fits no image is refused: its image would be taken as marked from edge to edge."""
    images_called: dict[str, set[str]] = {}
    for name in names:
        for called in Path(name).name, Path(name).stem:
            images_called.setdefault(called.casefold(), set()).add(name)
    files: dict[str, Path] = {}
    for file in sorted((folder / REGIONS_FOLDER).glob("[!.]*")):
        fitting = images_called.get(named_after(file).casefold(), set())
        if len(fitting) != 1 or fitting <= files.keys():
            raise AllredError(
                f"{file} is not the one region file of one image in {IMAGES_CSV}. Name it after its "
                f"image, such as {Path(names[0]).name}.geojson, or remove it."
            )
        files[next(iter(fitting))] = file
    return files


def _dots_by_image(folder: Path, frames: dict[str, Frame]) -> dict[str, Points]:
    path = folder / POINTS_CSV

    def listed(image: str) -> str:
        if image in frames:
            return image
        if not image and len(frames) == 1:
            return next(iter(frames))
        fault = f"names the image {image!r}, which is not in {IMAGES_CSV}" if image else "names no images"
        raise AllredError(f"{path} {fault}. Give each dot's image, spelled as in {IMAGES_CSV}.")

    by_image = read_points_by_image(path, frame_of=lambda image: frames[listed(image)])
    return {listed(image): dots for image, dots in by_image.items()}


def _distinct(slides: Sequence[LabelledSlide]) -> list[LabelledSlide]:
    """One name for each image file, so that no image lands on both sides of the split."""
    name_of: dict[Path, str] = {}
    taken: set[str] = set()
    named = []
    for labelled in slides:
        assert isinstance(labelled.slide, Path)
        file = labelled.slide.resolve()
        if file not in name_of:
            name_of[file] = labelled.name if labelled.name not in taken else f"{labelled.name} ({len(taken)})"
            taken.add(name_of[file])
        named.append(replace(labelled, name=name_of[file]))
    return named
