"""The automatic result for outlines that a person has changed since the run."""

import dataclasses
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import shapely
from msgspec.structs import replace

from allred.cells import Cells
from allred.corrections import carry_over, reassess
from allred.display import names_text, status_text
from allred.errors import AllredError
from allred.flags import NAME_DOUBTS, Code, Flag
from allred.methods import load_method
from allred.pipeline import Progress, analyze
from allred.regions.areas import Membership, Region, Role, has_role, with_islands_cut_out, with_unique_names
from allred.regions.region_file import RegionFile
from allred.result import Result, Run, Summary
from allred.scoring import Control
from allred.settings import Marker, Settings
from allred.slides.slide import Slide
from allred.study.arrays.layout import Core
from allred.study.arrays.microarray import Microarray, check_frame_is_stated
from allred.study.entry import tells_of_failed_controls

_NOT_ANALYSED = Code.SYNTHETIC, "marker_", "core_", *NAME_DOUBTS
_ANALYSED_AS_PR = Flag(
    Code.NOT_ANALYSED_AGAIN,
    "The slide was analysed as PR, so its uncertain nuclei were not weighed against ER's cut-off at 10%. "
    "Score the image again as ER to have that done.",
    from_image=True,
)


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
    flags = [Flag(Code.NOT_ANALYSED_AGAIN, message, from_image=True)]
    rest = reassess(cells[members.scored | members.in_control], result, flags, new)
    return replace(rest, overview=result.overview)


def _joined(standing: Summary, drawn: RegionFile) -> RegionFile:
    """The outlines of a result, as a file changes them."""
    recorded = given_outlines(standing)

    def merged(regions: Sequence[Region]) -> list[Region]:
        kept = _not_replaced(recorded, regions, standing.control)
        return with_unique_names(with_islands_cut_out([*kept, *lacking(regions, kept)]))

    rivals = {frame: merged(regions) for frame, regions in drawn.rivals.items()}
    return dataclasses.replace(drawn, regions=merged(drawn.regions), rivals=rivals)


def _not_replaced(recorded: list[Region], drawn: Sequence[Region], control: Control) -> list[Region]:
    if has_role(drawn, Role.INCLUDE):
        # A failed control is evidence about the stain, which a new tumour outline does not undo.
        stays = control is Control.UNSTAINED and not has_role(drawn, Role.CONTROL)
        return [region for region in recorded if stays and region.role is Role.CONTROL]
    old, new = ([region for region in regions if region.role.is_example] for regions in (recorded, drawn))
    # A file that repeats an example is the whole set, saved again.
    is_whole_set = len(lacking(old, new)) < len(old)
    replaced = [
        region
        for region in lacking(old, new)
        if is_whole_set or any(region.geometry.intersects(other.geometry) for other in new)
    ]
    return [region for region in recorded if region not in replaced]


def revised(
    corrected: Result,
    before: Cells | None,
    standing: Summary,
    drawn: RegionFile | None,
    slide: Slide | None,
    model: Path | None,
    progress: Progress | None,
    is_new_marker: bool = False,
) -> Result:
    """The corrected result, for the outlines of `standing` as `drawn` changes them.

    `before` are the nuclei as the run found them, if a table still holds those.
    """
    file = _joined(standing, drawn) if drawn else None
    run, recorded = corrected.run, given_outlines(corrected)
    regions = file.regions if file else given_outlines(standing)
    changes = revision(recorded, regions)
    # Only ER has a cut-off at 10%, so an analysis of PR has not asked whether the doubts cross it.
    if not changes and not (is_new_marker and run.marker is Marker.ER):
        return corrected
    if slide and load_method(run.method, model).model.hash == run.model_hash:
        analysed = partial(_analysis, corrected, slide, settings_of(run, slide, model), progress)
        after = analysed(file or regions)
        # No analysis sees these, and one of the recorded outlines would not doubt their frame again.
        inherited = _NOT_ANALYSED + ("frame_",) * (not (drawn and has_role(drawn.regions, Role.INCLUDE)))
        flags = [flag for flag in standing.flags if flag.code.startswith(inherited)]
        flags += [replace(flag, declines=False) for flag in standing.flags if tells_of_failed_controls(flag)]
        record = replace(after.run, image=run.image, reader_notes=run.reader_notes | after.run.reader_notes)
        after = replace(after, flags=(*flags, *after.flags), run=record)
        return carry_over(corrected, before or (analysed(recorded) if changes else after).cells, after)
    if not changes:
        return replace(corrected, flags=tuple(dict.fromkeys((*corrected.flags, _ANALYSED_AS_PR))))
    lack = (
        f"That needs the model {run.model_hash}, as in release {run.software_version}. If it is a "
        "trained one, give its folder with --model. Otherwise score the image again, with --roi."
    )
    rest = partial(left_out, corrected, lack=lack if slide else "Give the slide with --image.")
    result, frame = rest(regions), file.frame_flags(lambda _: 0.0, "") if file else []
    result = replace(result, correction=corrected.correction, flags=(*result.flags, *frame))
    if file and (doubts := file.status_flags(result, rest)):
        raise AllredError(doubts[0].message)
    return result


def revision_flags(before: Summary, after: Summary) -> list[Flag]:
    """What changed in the outlines, the examples that did not, and how far that moved the count."""
    old, new = given_outlines(before), given_outlines(after)
    if not (changes := revision(old, new)):
        return []
    message = f"Rescored {changes}."
    if stay := [region.name for region in new if region.role.is_example and not lacking([region], old)]:
        message += f" Earlier examples still count: {names_text(stay)}."
    if after.allred:
        status = f", and the result was {status_text(before.status).lower()}"
        message += f" Before that, {before.counts.total:,} nuclei were tumour"
        message += f"{status * (after.status is not before.status)}."
    return [Flag(Code.OUTLINES_REVISED, message)]


def _analysis(
    earlier: Summary,
    slide: Slide,
    settings: Settings,
    progress: Progress | None,
    outlines: RegionFile | list[Region],
) -> Result:
    """A core of a microarray is analysed as it was before: alone, whatever is outlined on the others."""
    if not (name := earlier.run.reader_notes.get("core")):
        return analyze(slide, outlines, settings, progress)
    if isinstance(outlines, RegionFile):
        check_frame_is_stated(outlines)
        outlines = outlines.regions
    array = Microarray(slide, settings, outlines)
    tumors = {r.name: r.geometry for r in given_outlines(earlier) if r.role is Role.INCLUDE}
    area = shapely.union_all(list(tumors.values()))
    if f"Core {name}" not in tumors:  # only the tumour in it was recorded
        with suppress(AllredError):
            found = [core.outline for core in array.layout().cores if core.outline and core.outline & area]
            area |= max(found, key=lambda outline: (outline & area).area, default=area)
    return array.score(Core(name, area))[0]
