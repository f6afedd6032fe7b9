"""The automatic result for outlines that a person has changed since the run."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from allred.cells import Cells
from allred.corrections import carry_over, reassess
from allred.display import names_text
from allred.errors import AllredError
from allred.pipeline import Progress, analyze
from allred.regions.areas import Membership, Region, Role, has_role, with_islands_cut_out, with_unique_names
from allred.regions.files import RegionFile
from allred.result import Flag, Result, Run, Summary
from allred.settings import Settings
from allred.slides.slide import Slide
from allred.study.receipt import model_hash


def given_outlines(result: Summary) -> list[Region]:
    return [region for region in result.outlines() if region.role is not Role.PIECE]


def lacking(regions: Sequence[Region], among: Sequence[Region]) -> list[Region]:
    """The regions that have no like among the others. Viewers round vertices and rename outlines."""

    def are_alike(one: Region, other: Region) -> bool:
        shape = one.geometry
        is_near = one.role is other.role and shape.envelope.intersects(other.geometry.envelope)
        return is_near and (shape ^ other.geometry).area <= 0.05 * shape.length

    return [region for region in regions if not any(are_alike(region, other) for other in among)]


def revision(before: Sequence[Region], after: Sequence[Region]) -> str:
    """How the outlines differ, in words; empty if they do not."""
    parts = {"with": lacking(after, before), "without": lacking(before, after)}
    return ", and ".join(
        f"{word} {names_text([r.name for r in part])}" for word, part in parts.items() if part
    )


def settings_of(run: Run, slide: Slide, model: Path | None = None, workers: int | None = None) -> Settings:
    """Those that find the same nuclei again."""
    names = {field.name for field in dataclasses.fields(Settings)}
    chosen: dict[str, Any] = {name: value for name, value in run.settings.items() if name in names}
    chosen |= {"marker": run.marker, "method": run.method, "model": model, "workers": workers}
    is_stated = slide.pixel_size and slide.pixel_size[:2] == (run.pixel_size_um, run.pixel_height_um)
    chosen["pixel_size_um"] = None if is_stated else run.pixel_size_um
    return Settings(**chosen)


def left_out(result: Result, regions: Sequence[Region], lack: str) -> Result:
    """What can be done without analysing again. `lack` says what that would need, and how to give it."""
    before = given_outlines(result)
    new = lacking(regions, before)
    if lacking(before, regions) or any(region.role is not Role.EXCLUDE for region in new):
        raise AllredError(f"To score {revision(before, regions)}, the slide must be analysed again. {lack}")
    cells = result.cells
    members = Membership([*before, *new], cells.x_px, cells.y_px)
    message = (
        "Areas were left out without analysing the slide again, so the doubts about the remaining nuclei "
        "were not weighed anew. Score the image again to have that done."
    )
    flags = [Flag("not_analysed_again", message, from_image=True)]
    rest = reassess(cells[members.scored | members.in_control], result, flags, new)
    return replace(rest, overview=result.overview)


def revised(
    corrected: Result,
    before: Cells | None,
    drawn: RegionFile,
    slide: Slide | None,
    model: Path | None,
    progress: Progress | None,
) -> Result:
    """A file that outlines tumour replaces the recorded outlines, and any other adds to them.

    `before` are the nuclei as the run found them, if a table still holds those.
    """
    run, recorded = corrected.run, given_outlines(corrected)
    kept = [] if has_role(drawn.regions, Role.INCLUDE) else recorded

    def merged(regions: Sequence[Region]) -> list[Region]:
        return with_unique_names(with_islands_cut_out([*kept, *lacking(regions, kept)]))

    rivals = {frame: merged(regions) for frame, regions in drawn.rivals.items()}
    drawn = dataclasses.replace(drawn, regions=merged(drawn.regions), rivals=rivals)
    if not (changes := revision(recorded, drawn.regions)):
        return corrected
    settings = slide and settings_of(run, slide, model)
    if slide and settings and model_hash(settings) == run.model_hash:
        after = analyze(slide, drawn, settings, progress)
        # An analysis of the recorded outlines would not doubt their frame again.
        inherited = ("synthetic", "frame_") if kept else "synthetic"
        flags = [flag for flag in corrected.flags if flag.code.startswith(inherited)]
        record = replace(after.run, image=run.image, reader_notes=run.reader_notes | after.run.reader_notes)
        after = replace(after, flags=(*flags, *after.flags), run=record)
        result = carry_over(corrected, before or analyze(slide, recorded, settings, progress).cells, after)
    else:
        lack = (
            f"That needs the model {run.model_hash}: give its folder with --model, or score the image again."
        )
        result = left_out(corrected, drawn.regions, lack if slide else "Give the slide with --image.")
        frame = drawn.frame_flags(lambda regions: 0.0, "")
        result = replace(result, correction=corrected.correction, flags=(*result.flags, *frame))
    return replace(result, flags=(*result.flags, Flag("outlines_revised", f"Rescored {changes}.")))
