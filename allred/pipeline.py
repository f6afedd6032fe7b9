"""Slide and regions in, result out: the one tile loop."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager
from copy import copy
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from threading import Semaphore
from typing import Self

import cv2
import msgspec
import numpy as np
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from allred import __version__
from allred.assessment import assess
from allred.cores import granted_cores, thread_pool
from allred.flags import Flag
from allred.methods import load_method
from allred.methods.interface import FEATURES, Columns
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
from allred.slides.pixel_size import checked_pixel_size, replaced_size_flags
from allred.slides.scaled import ScaledSlide
from allred.slides.slide import Box, Slide
from allred.slides.survey import Survey, sample
from allred.slides.tiling import Blocks

Progress = Callable[[int, int], None]
"""Told how many tiles are done, and how many there are, on the thread that called `analyze`."""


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
    return Analyzer(slide, settings).analyze(regions, progress)


class Analyzer:
    """A surveyed slide. Each set of regions is scored on its own."""

    def __init__(self, slide: Slide, settings: Settings) -> None:
        self.slide, self.settings = slide, settings
        self.pixel_size = checked_pixel_size(slide, settings.pixel_size_um)
        self.workers = settings.workers or granted_cores()
        self.method = load_method(settings.method, settings.model)
        cv2.setNumThreads(1)  # the tile loop owns the cores
        self._view, self._is_core = self.view_of(slide), False
        with self._threads() as pool:
            self.survey = Survey.of(self._view, self.pixel_size, pool.map)

    def view_of(self, slide: Slide) -> ScaledSlide:
        return ScaledSlide(slide, self.pixel_size, self.method.pixel_size_um)

    def of_core(self, window: Slide, survey: Survey) -> Self:
        """For one core of an array, on one thread. The pixel size is checked once, on the whole slide."""
        core = copy(self)
        core.slide, core._view, core.survey = window, self.view_of(window), survey
        core.workers, core._is_core, core._array, core._size_flags = 1, True, [], self._size_flags
        return core

    def analyze(
        self, regions: Iterable[Region] | RegionFile = (), progress: Progress | None = None
    ) -> Result:
        view, survey, method = self._view, self.survey, self.method
        file = regions if isinstance(regions, RegionFile) else None
        regions = (
            regions.regions
            if isinstance(regions, RegionFile)
            else with_unique_names(with_islands_cut_out(regions))
        )
        blocks, skipped = blocks_to_read(view, survey.tissue, regions)
        is_whole = not has_role(regions, Role.INCLUDE)
        with self._threads() as pool:
            scored = survey.samples if is_whole or self._is_core else sample(view, blocks, pool.map)
            # Beside the tile loop, since each keeps only one core busy.
            checks = pool.submit(lambda: (self._size_flags, self._array))
            found = self._measure(blocks, regions, pool, progress, any(r.role.is_example for r in regions))
            size, array = checks.result()

        cells, method_flags, doubts = method.conclude(found, self.pixel_size, self.settings)
        cells, examples = decided_by_examples(cells, regions)
        if is_whole:
            regions = with_unique_names([*regions, *pieces_of(survey.tissue, cells)])
        run, focus = self._run(blocks, file), focus_flags(scored, method.pixel_size_um)
        frame = file.frame_flags(partial(share_on_tissue, view, survey.tissue), "the tissue") if file else []
        cautions = [*survey.flags, *size, *focus, *method_flags, *skipped, *examples]
        pooling = pooling_flags(array, regions)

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
        with self._threads() as pool:
            return self._measure(blocks, regions, pool, progress, keeps_features=True)

    @cached_property
    def _size_flags(self) -> list[Flag]:
        return [
            *replaced_size_flags(self.slide.pixel_size, self.pixel_size),
            *size_flags(self._view, self.survey, self.pixel_size),
        ]

    @cached_property
    def _array(self) -> list[BaseGeometry]:
        return array_cores(self.survey.tissue, self.pixel_size)

    def _threads(self) -> AbstractContextManager[Executor]:
        return thread_pool(self.workers + self.slide.waiting_readers)

    def _measure(
        self,
        blocks: Blocks,
        regions: Sequence[Region],
        pool: Executor,
        progress: Progress | None,
        keeps_features: bool,
    ) -> Columns:
        detect, cores = self.method.detector(self.survey.colour, self.survey.samples), Semaphore(self.workers)

        def find(tile: Box) -> Columns:
            window = tile.grown(self.method.margin_px)
            pixels = self._view.read(window, self.survey.colour.white_rgb)
            with cores:
                found = detect(pixels)
            return self._own_rows(found, window, tile, blocks)

        tiles, by_tile = list(blocks.tiles(self.settings.tile_px, self.method.margin_px)), []
        # An empty box stands in when there is nothing to read, so that the columns exist.
        for columns in pool.map(find, tiles or [Box(0, 0, 0, 0)]):
            by_tile.append({name: c for name, c in columns.items() if keeps_features or name != FEATURES})
            if progress and tiles:
                progress(len(by_tile), len(tiles))
        return rows_in_regions(by_tile, regions, self.pixel_size)

    def _own_rows(self, found: Columns, window: Box, tile: Box, blocks: Blocks) -> Columns:
        """Of the nuclei in a window, those whose centres lie in its tile, in full-resolution pixels."""
        view = self._view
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
            model_hash=self.method.model.hash,
            grade_limits_od=self.method.grade_limits_od,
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
