"""Slide and regions in, result out: the one tile loop."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from os import PathLike
from pathlib import Path
from threading import Semaphore
from typing import Self

import cv2
import msgspec
import numpy as np
from numpy.typing import NDArray

from allred import __version__
from allred.assessment import assess
from allred.cores import granted_cores
from allred.flags import Code, Flag
from allred.methods import load_method
from allred.methods.interface import FEATURES, Columns, Method
from allred.methods.nuclear_size import size_flags
from allred.regions.areas import Region, Role, has_role, with_islands_cut_out, with_unique_names
from allred.regions.coverage import area_mm2, blocks_to_read, share_on_tissue
from allred.regions.nuclei import decided_by_examples, pieces_of, rows_in_regions
from allred.regions.region_file import RegionFile, read_region_file
from allred.result import Result, Run
from allred.settings import Settings
from allred.slides.array_grid import array_cores, pooling_flags
from allred.slides.legibility import focus_flags
from allred.slides.opening import open_slide
from allred.slides.pixel_size import COARSEST_UM, FINEST_UM, checked_pixel_size
from allred.slides.scaled import ScaledSlide
from allred.slides.slide import Box, PixelSize, Slide
from allred.slides.survey import Survey, sample
from allred.slides.tiling import Blocks

Progress = Callable[[int, int], None]
"""Told how many tiles are done, and how many there are, on the thread that called `analyze`."""

_PIXEL_SIZE_TOLERANCE = 0.15


def analyze(
    slide: Slide | str | PathLike[str],
    regions: Iterable[Region] | RegionFile | str | PathLike[str] = (),
    settings: Settings | None = None,
    progress: Progress | None = None,
) -> Result:
    """Find, grade and score the nuclei in the regions, or in all tissue when none is outlined.

    The slide and the regions may be given as the paths of their files.
    """
    if isinstance(slide, str | PathLike):
        with open_slide(Path(slide)) as opened:
            return analyze(opened, regions, settings, progress)

    settings = settings or Settings()
    if isinstance(regions, str | PathLike):
        regions = read_region_file(regions, slide, meanings=settings.meanings)
    with Analyzer(slide, settings) as analyzer:
        return analyzer.analyze(regions, progress)


class Analyzer:
    """A surveyed slide. Each set of regions is scored on its own, and several threads may ask at once."""

    def __init__(
        self, slide: Slide, settings: Settings, method: Method | None = None, survey: Survey | None = None
    ) -> None:
        """The cores of an array share a loaded method, and each brings its own survey."""
        self.slide, self.settings, self._given_survey = slide, settings, survey
        self.pixel_size = checked_pixel_size(slide, settings.pixel_size_um)
        self.workers = settings.workers or granted_cores()
        self._method = method or load_method(settings.method, settings.model)
        self._view = ScaledSlide(slide, self.pixel_size, self._method.pixel_size_um)
        self._cores = Semaphore(self.workers)
        cv2.setNumThreads(1)  # the tile loop owns the cores
        self._pool = ThreadPoolExecutor(self.workers + slide.waiting_readers)

    def __enter__(self) -> Self:
        try:
            self.survey = self._given_survey or Survey.of(self._view, self.pixel_size, self._pool.map)
            self._array = [] if self._given_survey else array_cores(self.survey.tissue, self.pixel_size)
            self._detect = self._method.detector(self.survey.colour, self.survey.samples)
            self._size_flags = _pixel_size_flags(self.slide.pixel_size, self.pixel_size)
            if not self._given_survey:
                self._size_flags += size_flags(self._view, self.survey, self.pixel_size, self._pool.map)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def analyze(
        self, regions: Iterable[Region] | RegionFile = (), progress: Progress | None = None
    ) -> Result:
        view, survey, method = self._view, self.survey, self._method
        file = regions if isinstance(regions, RegionFile) else None
        regions = (
            regions.regions
            if isinstance(regions, RegionFile)
            else with_unique_names(with_islands_cut_out(regions))
        )
        blocks, skipped = blocks_to_read(view, survey.tissue, regions)
        is_whole = not has_role(regions, Role.INCLUDE)
        scored = survey.samples if is_whole or self._given_survey else sample(view, blocks, self._pool.map)
        focus = focus_flags(scored, method.pixel_size_um)

        found = self._measure(blocks, regions, progress, any(region.role.is_example for region in regions))
        cells, method_flags, doubts = method.conclude(found, self.pixel_size, self.settings)
        cells, examples = decided_by_examples(cells, regions)
        if is_whole:
            regions = with_unique_names([*regions, *pieces_of(survey.tissue, cells)])
        run = self._run(blocks, file)
        frame = file.frame_flags(partial(share_on_tissue, view, survey.tissue), "the tissue") if file else []
        cautions = [*survey.flags, *self._size_flags, *focus, *method_flags, *skipped, *examples]
        pooling = pooling_flags(self._array, regions)

        def own_flags(region: int | None, rows: NDArray[np.intp]) -> list[Flag]:
            # An outline on one core keeps its score; only the pooled one is refused.
            return [*(pooling if region is None else []), *doubts(rows)]

        # On another stain, what was measured as DAB means nothing.
        if any(flag.declines for flag in survey.flags):
            result = assess(cells, regions, run, survey.flags)
        else:
            result = assess(cells, regions, run, [*frame, *cautions], own_flags)
            if file and (other_status := file.status_flags(result, self.analyze)):
                result = assess(cells, regions, run, [*other_status, *cautions], own_flags)
        return msgspec.structs.replace(result, overview=survey.tissue.overview)

    def measure(self, regions: Sequence[Region] = (), progress: Progress | None = None) -> Columns:
        """What the method would conclude from, with its features, for training."""
        blocks, _ = blocks_to_read(self._view, self.survey.tissue, regions)
        return self._measure(blocks, regions, progress, keeps_features=True)

    def _measure(
        self, blocks: Blocks, regions: Sequence[Region], progress: Progress | None, keeps_features: bool
    ) -> Columns:
        tiles = list(blocks.tiles(self.settings.tile_px, self._method.margin_px))
        by_tile = []
        # An empty box stands in when there is nothing to read, so that the columns exist.
        for columns in self._pool.map(partial(self._find, blocks), tiles or [Box(0, 0, 0, 0)]):
            by_tile.append({name: c for name, c in columns.items() if keeps_features or name != FEATURES})
            if progress and tiles:
                progress(len(by_tile), len(tiles))
        return rows_in_regions(by_tile, regions, self.pixel_size)

    def _find(self, blocks: Blocks, tile: Box) -> Columns:
        """The nuclei whose centres lie in a tile, in full-resolution pixels."""
        view, window = self._view, tile.grown(self._method.margin_px)
        pixels = view.read(window, self.survey.colour.white_rgb)
        with self._cores:
            found = self._detect(pixels)
        x_px, y_px = found["x_px"].astype(float) + window.left, found["y_px"].astype(float) + window.top
        is_own = (x_px >= tile.left) & (x_px < tile.right) & (y_px >= tile.top) & (y_px < tile.bottom)
        is_own[is_own] = blocks.hold(x_px[is_own], y_px[is_own])
        # Rounded here, so that a table read back falls in the same regions.
        found |= {"x_px": (x_px * view.step_x_px).round(1), "y_px": (y_px * view.step_y_px).round(1)}
        is_own &= (found["x_px"] < view.slide.width_px) & (found["y_px"] < view.slide.height_px)
        return {name: column[is_own] for name, column in found.items()}

    def _run(self, blocks: Blocks, file: RegionFile | None) -> Run:
        slide, settings = self.slide, self.settings
        return Run(
            marker=settings.marker,
            method=settings.method,
            software_version=__version__,
            model_hash=self._method.model.hash,
            grade_limits_od=self._method.grade_limits_od,
            settings={
                "all_nuclei": settings.all_nuclei,
                "tile_px": settings.tile_px,
                "workers": self.workers,
            },
            image=slide.name,
            width_px=slide.width_px,
            height_px=slide.height_px,
            bounds_origin_px=slide.bounds_origin_px,
            pixel_size_um=self.pixel_size.x_um,
            pixel_height_um=self.pixel_size.y_um,
            pixel_size_source=self.pixel_size.source,
            white_point_rgb=self.survey.colour.white_rgb,
            analyzed_area_mm2=area_mm2(self._view, blocks),
            reader_notes={**slide.notes, **({"region_frame": file.note} if file else {})},
        )


def _pixel_size_flags(stated: PixelSize | None, used: PixelSize) -> list[Flag]:
    """A size given for one image of a cohort also replaces the sizes that the others state."""
    if stated is None or not FINEST_UM <= stated.x_um <= COARSEST_UM:
        return []
    if np.allclose(used[:2], stated[:2], rtol=_PIXEL_SIZE_TOLERANCE):
        return []
    message = (
        f"The image states a pixel size of {stated.x_um:.4g} µm, but was scored at the {used.x_um:.4g} µm "
        "that was given. A wrong size gives a wrong score."
    )
    return [Flag(Code.PIXEL_SIZE_REPLACED, message, from_image=True)]
