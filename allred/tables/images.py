"""The list of images that goes with a labelled set's points."""

from pathlib import Path

from allred.tables.source import read_text
from allred.tables.table import key_of, parse_table

IMAGE_COLUMNS = ("image", "image name", "image filename", "slide", "file", "filename")


def read_pixel_sizes(path: Path) -> dict[str, float]:
    """Microns per pixel, for the images that state it."""
    table = parse_table(read_text(path, str(path)), str(path), _names_images, "the column image")
    image_column, size_column = table.find(*IMAGE_COLUMNS), table.find("mpp")
    if image_column is None or size_column is None:
        return {}
    sizes_um = table.numbers(size_column, required=False).tolist()
    return {name: size for name, size in zip(table.text(image_column), sizes_um, strict=True) if size > 0}


def _names_images(cells: list[str], _below: list[list[str]]) -> bool:
    return any(key_of(cell) in IMAGE_COLUMNS for cell in cells)
