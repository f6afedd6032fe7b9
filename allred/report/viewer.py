"""What the page's script needs to show any place on the slide."""

import base64
from typing import Any

import numpy as np

from allred.report.closeups import Closeups
from allred.report.drawing import MARKS
from allred.report.evidence import Evidence
from allred.report.scene import TILE_PX, Scene

_MOST_DOTS = 1_200_000


def packed_dots(scene: Scene, evidence: Evidence) -> dict[str, Any]:
    """Three bytes for a nucleus: its x and y in its tile, and its mark. The tiles follow in reading order."""
    counts = scene.by_tile().ravel() * evidence.has_dots
    is_kept = np.full(len(scene.cells), evidence.has_dots)
    is_thinned = np.zeros(len(counts), bool)
    if counts.sum() > _MOST_DOTS:
        # Whole tiles go, those with the fewest positives first. A low result keeps every positive.
        order = np.argsort(-scene.by_tile(scene.is_positive).ravel(), kind="stable")
        is_thinned[order] = np.cumsum(counts[order]) > _MOST_DOTS
        is_kept = ~is_thinned[scene.tile_of] | (scene.is_positive & evidence.is_low)
    rows = np.flatnonzero(is_kept)
    rows = rows[np.argsort(scene.tile_of[rows], kind="stable")]
    kept = scene.by_tile(is_kept).ravel()
    tiles = np.flatnonzero(counts)
    columns = [(positions[rows] % TILE_PX).astype(np.uint8) for positions in (scene.x_px, scene.y_px)]
    return {
        "tiles": tiles,
        "counts": kept[tiles],
        "thinned": tiles[is_thinned[tiles]],
        "bytes": base64.b64encode(np.column_stack([*columns, scene.marks[rows]]).tobytes()).decode(),
    }


def viewer_data(
    scene: Scene, evidence: Evidence, closeups: Closeups | None, dots: dict[str, Any]
) -> dict[str, Any]:
    return {
        "size": scene.bounds[2:],
        "corner": scene.box[:2],
        "step": scene.step_px,
        "pixelUm": scene.pixel_um,
        "tilePx": TILE_PX,
        "isScored": evidence.is_scored,
        "isLow": evidence.is_low,
        "marks": [mark._asdict() for mark in MARKS],
        "dots": dots,
        "isComplete": bool(closeups and closeups.is_complete),
        "layers": [
            {"reduction": layer.reduction, "tiles": {f"{x},{y}": url for (y, x), url in layer.tiles.items()}}
            for layer in (closeups.layers if closeups else ())
        ],
    }
