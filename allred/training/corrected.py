"""A result of `allred score`, with whatever people corrected, outlined or entered, as a labelled slide."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from allred.errors import AllredError
from allred.flags import Code
from allred.report.files import CELLS_CSV, RESULT_JSON, read_summary
from allred.result import Summary
from allred.study.receipt import Receipt, content_id
from allred.tables.points import UNKNOWN, Frame, Points, read_points
from allred.training.labelled import LabelledSlide, as_reviewed


def corrected_slides(folder: Path, images: Path | None) -> list[LabelledSlide]:
    """The folder itself if it is one image's result, or else those in it that a person has worked on."""
    if (folder / RESULT_JSON).is_file():
        return [_slide(folder, read_summary(folder / RESULT_JSON), images)]
    results = {record.parent: read_summary(record) for record in sorted(folder.glob(f"*/{RESULT_JSON}"))}
    # An untouched table may never have been looked at, and would teach the old model's own answers.
    slides = [
        _slide(result, summary, images)
        for result, summary in results.items()
        if _is_corrected(result, summary) or _teaches_otherwise(summary)
    ]
    if results and not slides:
        raise AllredError(
            f"No {CELLS_CSV} in {folder} has been corrected, and no result has examples or a person's score. "
            "Correct some, or name each image's own folder to use its table as it is."
        )
    return slides


def _slide(folder: Path, summary: Summary, images: Path | None) -> LabelledSlide:
    run = summary.run
    if run.image is None:
        raise AllredError(f"{folder / RESULT_JSON} names no image. Train on results from `allred score`.")
    is_reviewed = _is_corrected(folder, summary) or not _teaches_otherwise(summary)
    dots = read_points(folder / CELLS_CSV, frame=Frame.of(run)) if is_reviewed else Points.of([], [])
    if any(flag.code == Code.ALL_NUCLEI_COUNTED for flag in summary.flags):
        dots = replace(dots, tumor=np.where(dots.tumor == 1, np.int8(UNKNOWN), dots.tumor))  # nobody said so
    is_square = run.pixel_height_um in (None, run.pixel_size_um)
    return LabelledSlide(
        run.image,
        _image(folder, run.image, images),
        as_reviewed(dots),
        summary.outlines(),
        run.pixel_size_um if is_square else None,
        percent_positive=summary.percent_positive if _has_own_score(summary) else None,
        intensity=summary.allred.intensity if _has_own_score(summary) and summary.allred else None,
        is_reviewed=is_reviewed,
    )


def _is_corrected(folder: Path, summary: Summary) -> bool:
    edits = summary.correction
    is_edited = edits is not None and (edits.relabelled, edits.added, edits.deleted) != (0, 0, 0)
    return is_edited or bool(Receipt.read(folder).changed(folder, CELLS_CSV))


def _teaches_otherwise(summary: Summary) -> bool:
    return _has_own_score(summary) or any(region.role.is_example for region in summary.regions)


def _has_own_score(summary: Summary) -> bool:
    return summary.override is not None and summary.override.kind == "own_score"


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
