"""An array on a slide. Each core is scored as if it were its own image, and keeps the slide's coordinates."""

import re
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from typing import Protocol, TypeVar

import numpy as np
import shapely
from msgspec import structs
from shapely.affinity import translate
from shapely.geometry.base import BaseGeometry

from allred.assessment import assess
from allred.cores import thread_pool
from allred.errors import AllredError
from allred.flags import Code, Flag
from allred.methods.interface import ALIGNMENT_PX
from allred.pipeline import Analyzer
from allred.regions.areas import Region, Role, has_role, polygons_of
from allred.regions.region_file import GridCore, RegionFile
from allred.result import Result, Summary
from allred.scoring import Status
from allred.settings import Settings
from allred.slides.colour import haematoxylin
from allred.slides.legibility import stain_flags
from allred.slides.slide import Box, Slide
from allred.slides.stains import SlideColour
from allred.slides.survey import Survey
from allred.study.arrays.core_map import CoreMap, Orientation, Slot
from allred.study.arrays.layout import Core, Layout, find_cores
from allred.study.arrays.names import core_name
from allred.study.arrays.placing import with_map
from allred.study.arrays.windows import HeldSlide, Window
from allred.study.entry import failed_controls
from allred.study.thumbnails import array_picture, shrunk_to

_SAMPLE_PX = 256
_LOCATOR_PX = 600
_WHOLE_CORE = Flag(
    Code.NO_TUMOR_OUTLINED,
    "No tumour was outlined, so the whole core was scored, with any benign glands and carcinoma in situ.",
    from_image=True,
)


class _Scored(Protocol):
    @property
    def summary(self) -> Summary: ...


S = TypeVar("S", bound=_Scored)


class Microarray:
    """Surveys the slide when it is made. `outlines` may mark tumour, controls and what to leave out."""

    def __init__(self, slide: Slide, settings: Settings, outlines: Sequence[Region] = ()) -> None:
        self.slide, self._outlines, self._analyzer = slide, outlines, Analyzer(slide, settings)
        self.survey = self._analyzer.survey
        self._locator, self._layout = shrunk_to(self.survey.tissue.overview, _LOCATOR_PX), Layout(())

    def layout(
        self,
        grid: Sequence[GridCore] = (),
        core_map: CoreMap | None = None,
        orientation: Orientation | None = None,
    ) -> Layout:
        """The cores of a grid that a person laid out, or else those found, under any map's names."""
        name = self.slide.name
        found = _named(grid) if grid else find_cores(self.survey.tissue, self._analyzer.pixel_size, name)
        controls = shapely.union_all([r.geometry for r in self._outlines if r.role is Role.CONTROL])
        cores = (
            replace(core, patient="", control="Control") if _covers(controls, core.outline) else core
            for core in found.cores
        )
        self._layout = replace(found, cores=tuple(cores))
        if core_map:
            self._layout = with_map(self._layout, core_map, name, orientation)
        return self._layout

    def picture(self) -> bytes:
        """With the cores as far as `layout` got, so that a person can see why it failed."""
        return array_picture(self.survey.tissue, self._layout)

    def in_turns(self, work: Callable[[Core], S]) -> Generator[tuple[Core, S | AllredError], None, None]:
        """Runs `work` on the layout's cores, several at once. A core's error costs only that core.

        Positive controls go first, so that the other cores can be told whether those have failed.
        """
        layout, statuses = self._layout, set[Status]()

        def attempt(core: Core) -> tuple[Core, S | AllredError]:
            try:
                return core, work(core)
            except AllredError as error:
                return core, error

        with thread_pool(self._analyzer.workers + min(self.slide.waiting_readers, 2)) as pool:
            for are_controls in True, False:
                have_failed = statuses - {Status.INDETERMINATE} == {Status.NEGATIVE}
                turn = [
                    replace(
                        core,
                        name_flags=tuple(
                            structs.replace(f, from_image=True) for f in core.name_flags + layout.flags
                        ),
                        controls_failed=have_failed and not core.control,
                    )
                    for core in layout.cores
                    if core.outline and _must_stain(core.control) is are_controls
                ]
                for core, outcome in pool.map(attempt, turn):
                    if not isinstance(outcome, AllredError):
                        statuses.add(outcome.summary.status)
                    yield core, outcome

    def score(self, core: Core) -> tuple[Result, Slide]:
        """The slide is the whole one, with this core's pixels at hand for the report and the thumbnail."""
        if core.outline is None or (box := self._box_around(core.outline)).is_empty:
            raise AllredError(f"Core {core.name} lies outside {self.slide.name}. Check the grid.")
        regions = list(self._regions_in(core.outline))
        flags = list(core.flags)
        if not has_role(regions, Role.INCLUDE):
            regions.insert(0, Region(core.outline, f"Core {core.name}"))
            flags.append(_WHOLE_CORE)
        held = HeldSlide(self.slide, box)
        window = Window(held, box)
        moved = [
            replace(region, geometry=translate(region.geometry, -box.left, -box.top)) for region in regions
        ]
        survey = self._survey_of(window, box, translate(core.outline, -box.left, -box.top))
        result = self._analyzer.of_core(window, survey).analyze(moved)
        if core.controls_failed:
            flags.insert(0, failed_controls(result.counts))
            if result.allred and flags[0].declines:
                result = assess(
                    result.cells,
                    result.outlines(),
                    result.run,
                    [flags.pop(0), *(f for f in result.flags if f.from_image)],
                )
        return self._on_slide(result, box, core, [*flags, *core.name_flags]), held

    def _box_around(self, outline: BaseGeometry) -> Box:
        """Tight, so that the networks see glass around the core instead of its neighbours."""
        bounds = np.array(outline.bounds)
        box = Box(*(bounds // ALIGNMENT_PX + [0, 0, 1, 1]).astype(int).tolist()).scaled(ALIGNMENT_PX)
        return box.overlap(Box(0, 0, self.slide.width_px, self.slide.height_px))

    def _regions_in(self, outline: BaseGeometry) -> Iterator[Region]:
        for region in self._outlines:
            if not region.geometry.intersects(outline):
                continue
            # An outline around the whole core says nothing of what is tumour in it.
            is_around = region.role in (Role.INCLUDE, Role.CONTROL) and _covers(region.geometry, outline)
            if not is_around and (inside := polygons_of(region.geometry & outline)).area:
                yield replace(region, geometry=inside)

    def _survey_of(self, window: Window, box: Box, outline: BaseGeometry) -> Survey:
        """The slide's white point, with the core's own counterstain and its own checks of the stain."""
        whole, view = self.survey.tissue, self._analyzer.view_of(window)
        step_x, step_y = whole.step_px
        rows = slice(int(box.top / step_y), int(np.ceil(box.bottom / step_y)))
        columns = slice(int(box.left / step_x), int(np.ceil(box.right / step_x)))
        mask = np.ascontiguousarray(whole.mask[rows, columns])
        steps = box.width / mask.shape[1], box.height / mask.shape[0]
        tissue = replace(whole, overview=whole.overview[rows, columns], mask=mask, step_px=steps)

        # Four squares about the middle, inside the core, so that no neighbour is judged with it.
        left, top, right, bottom = np.divide(outline.bounds, [view.step_x_px, view.step_y_px] * 2)
        half = np.array([right - left, bottom - top]) / 2
        sides = np.clip(0.7 * half, 16, _SAMPLE_PX)
        corners = [left, top] + half + 0.35 * half * [[-1, -1], [1, -1], [-1, 1], [1, 1]] - sides / 2
        white_rgb = self.survey.colour.white_rgb
        samples = [view.read(Box(*map(int, [*at, *(at + sides)])), white_rgb) for at in corners.clip(0)]
        colour = SlideColour(white_rgb, haematoxylin(samples, white_rgb))
        flags = stain_flags(self._locator[::4, ::4], samples, colour, view.pixel_area_um2**0.5)
        return Survey(tissue, colour, samples, flags)

    def _on_slide(self, result: Result, box: Box, core: Core, flags: Sequence[Flag]) -> Result:
        def moved(wkt: str | None) -> str:
            return shapely.to_wkt(translate(shapely.from_wkt(wkt), box.left, box.top), rounding_precision=3)

        cells, slide = result.cells, self.slide
        notes = {"core": core.name, **result.run.reader_notes}
        return structs.replace(
            result,
            flags=(*result.flags, *flags),
            cells=replace(cells, x_px=(cells.x_px + box.left).round(1), y_px=(cells.y_px + box.top).round(1)),
            regions=tuple(structs.replace(r, outline_wkt=moved(r.outline_wkt)) for r in result.regions),
            run=structs.replace(
                result.run, width_px=slide.width_px, height_px=slide.height_px, reader_notes=notes
            ),
            overview=self._locator,
        )


def check_frame_is_stated(file: RegionFile) -> None:
    if file.rivals:
        raise AllredError(
            f"{file.path.name} does not state its frame, which could shift cores. Give --roi-frame."
        )


def _must_stain(control: str) -> bool:
    """Only a core that the map calls positive: liver, say, is there to be negative."""
    return bool(re.search(r"(?i)(?<![a-z])pos(itive)?(?![a-z])|\+", control))


def _covers(area: BaseGeometry, outline: BaseGeometry | None) -> bool:
    return outline is not None and (area & outline).area >= 0.9 * outline.area


def _named(grid: Sequence[GridCore]) -> Layout:
    cores: dict[str, Core] = {}
    for number, given in enumerate(grid, 1):
        # A name becomes a folder.
        name = (
            core_name(given.name)
            or "".join(c if c.isalnum() else "-" for c in given.name[:40])
            or str(number)
        )
        if name.casefold() in cores:
            raise AllredError(
                f"The grid has two cores named {name}. Give each its own name, and export it again."
            )
        slot = Slot.of(name, given.case_id)
        outline = None if given.is_missing else given.geometry
        cores[name.casefold()] = Core(name, outline, patient=slot.patient, control=slot.control)
    return Layout(tuple(cores.values()))
