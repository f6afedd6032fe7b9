"""A result of `allred score`, with the cell table as people corrected it, as a labelled slide."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from allred.errors import AllredError
from allred.methods.interface import EVERY_NUCLEUS_COUNTED
from allred.report.files import CELLS_CSV, RESULT_JSON, read_summary
from allred.study.receipt import Receipt, content_id
from allred.tables.points import UNKNOWN, Frame, read_points
from allred.training.labelled import LabelledSlide


def result_folders(folder: Path) -> list[Path]:
    """The folder itself if it is one image's result, or else those in it that a person has changed."""
    if (folder / RESULT_JSON).is_file():
        return [folder]
    results = [record.parent for record in sorted(folder.glob(f"*/{RESULT_JSON}"))]
    # An untouched table may never have been looked at, and would teach the old model's own answers.
    corrected = [
        result
        for result in results
        if Receipt.read(result).changed(result, CELLS_CSV) or read_summary(result / RESULT_JSON).correction
    ]
    if results and not corrected:
        raise AllredError(
            f"No {CELLS_CSV} in {folder} has been corrected. Correct some, or name each image's own folder "
            "to use its table as it is."
        )
    return corrected


def corrected_slide(folder: Path, images: Path | None) -> LabelledSlide:
    summary = read_summary(folder / RESULT_JSON)
    run = summary.run
    if run.image is None:
        raise AllredError(f"{folder / RESULT_JSON} names no image. Train on results from `allred score`.")
    dots = read_points(folder / CELLS_CSV, frame=Frame.of(run))
    # Nobody reviews the grade of a nucleus that is not counted, so it would only echo the old model.
    dots = replace(dots, grade=np.where(dots.tumor == 0, np.int8(UNKNOWN), dots.grade))
    if any(flag.code == EVERY_NUCLEUS_COUNTED.code for flag in summary.flags):
        dots = replace(dots, tumor=np.where(dots.tumor == 1, np.int8(UNKNOWN), dots.tumor))  # nobody said so
    is_square = run.pixel_height_um in (None, run.pixel_size_um)
    return LabelledSlide(
        run.image,
        _image(folder, run.image, images),
        dots,
        summary.outlines(),
        run.pixel_size_um if is_square else None,
    )


def _image(folder: Path, name: str, images: Path | None) -> Path:
    """Where it was when scored, unless the user says that it has moved."""
    receipt = Receipt.read(folder)
    image = images / Path(name).name if images else Path(receipt.source)
    if not image.is_file():
        raise AllredError(
            f"{name}, scored in {folder}, is not found. Name the folder it is in with --images."
        )
    if receipt.content and receipt.content != content_id(image):
        raise AllredError(
            f"{image} is not the image scored in {folder}. Name that one's folder with --images."
        )
    return image
