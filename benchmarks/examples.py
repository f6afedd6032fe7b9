"""What two example circles of each kind do to the tumour call on the rest of an outlined image."""

from pathlib import Path

import numpy as np
import shapely

import allred
from allred.pipeline import Analyzer
from allred.slides.opening import open_slide
from benchmarks.measures import outlined_areas, rows

RADIUS_UM = 50
ROLES = {"tumor": allred.Role.TUMOR_EXAMPLE, "other": allred.Role.STROMA_EXAMPLE}


def kept_shares(data: Path, draws: int = 5, kinds: tuple[str, ...] = tuple(ROLES)) -> dict[str, np.ndarray]:
    """For each image, draws x (without examples, with them) x (tumour kept, other nuclei kept)."""
    folder, shares = data / "outlined", {}
    for row in rows(folder / "images.csv"):
        areas = outlined_areas(folder, row["image"])
        settings = allred.Settings(pixel_size_um=float(row["mpp"]))
        with open_slide(folder / row["image"]) as slide:
            analyzer = Analyzer(slide, settings)
            plain = analyzer.analyze().cells
            shares[row["image"]] = np.array([_draw(analyzer, plain, areas, kinds, n) for n in range(draws)])
    return shares


def _draw(analyzer, plain, areas, kinds, seed):
    """A circle lies around a nucleus picked at random, and is cut to its outline."""
    random, xy_px = np.random.default_rng(seed), np.c_[plain.x_px, plain.y_px]
    inside = {kind: shapely.contains_xy(area, xy_px) for kind, area in areas.items()}
    examples = [
        allred.Region(centre.buffer(RADIUS_UM / analyzer.pixel_size.x_um) & areas[kind], role=ROLES[kind])
        for kind in kinds
        for centre in shapely.points(random.choice(xy_px[inside[kind]], 2))
    ]
    is_rest = ~shapely.intersects_xy(shapely.union_all([example.geometry for example in examples]), xy_px)
    rests = [is_inside & is_rest for is_inside in inside.values()]
    taught = analyzer.analyze(examples).cells
    return [
        [cells.tumor[rest].mean() if rest.any() else np.nan for rest in rests] for cells in (plain, taught)
    ]
