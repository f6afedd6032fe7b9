"""Simulated artefacts, as optical density to lay over tissue in which no nucleus is stained."""

from collections.abc import Iterator

import cv2
import numpy as np

from allred.slides.stains import DAB, HAEMATOXYLIN
from benchmarks.restained import Tissue

INKS_OD = {
    "black": (1.5, 1.5, 1.5),
    "green": (1.2, 0.4, 0.9),
    "blue": (1.3, 0.8, 0.2),
    "red": (0.1, 1.1, 0.9),
    "orange": (0.05, 0.5, 1.1),
}
PIGMENTS_OD = {"haemosiderin": (0.15, 0.4, 0.9), "melanin": (0.55, 0.75, 0.95), "carbon": (1.2, 1.2, 1.2)}


def artefacts(tissue: Tissue) -> Iterator[tuple[str, np.ndarray]]:
    random, blue = np.random.default_rng(0), tissue.haematoxylin
    rows, columns = np.indices(blue.shape)

    # Blots the size of nuclei are the hardest kind of ink.
    blots = _soft((_soft(random.normal(size=blue.shape), 3) > 0.07) & (columns < blue.shape[1] / 6), 0.8)
    for name, colour in INKS_OD.items():
        yield f"{name} ink", blots[..., None] * colour

    granules = np.zeros_like(blue)
    for cell in random.uniform((0, 0), blue.shape[::-1], (len(tissue.tumor) // 30, 2)):
        for x, y in (cell + random.normal(0, 4.5, (25, 2))).astype(int).tolist():
            cv2.circle(granules, (x, y), int(random.integers(1, 3)), random.uniform(0.5, 1), -1)
    for name, colour in PIGMENTS_OD.items():
        yield name, _soft(granules, 0.7)[..., None] * colour

    outside_px = cv2.distanceTransform((tissue.inside < 0.5).astype(np.uint8), cv2.DIST_L2, 3)
    fold = _soft(abs(rows - columns) < 60, 2)
    following = tissue.on_tissue() * (0.5 + 2 * blue)
    browns = {
        "brown cytoplasm": 0.8 * _soft((outside_px > 0) & (outside_px < 7), 1),
        "a flat cast of 0.5": 0.5 * tissue.on_tissue(),
        "a cast of 0.15 that follows the tissue": 0.15 * following,
        "a brown edge": 0.7 * np.exp(-abs(columns - 40) / 50) * following,
    }
    for name, dab in browns.items():
        yield name, dab[..., None] * DAB
    layers = (blue[::-1] + blue[:, ::-1])[..., None] * HAEMATOXYLIN + 0.3 * np.array(DAB)
    yield "a fold", (fold * tissue.on_tissue())[..., None] * layers


def _soft(image: np.ndarray, sigma_px: float) -> np.ndarray:
    return cv2.GaussianBlur(image.astype(np.float32), (0, 0), sigma_px)
