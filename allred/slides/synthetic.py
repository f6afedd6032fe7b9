"""A synthetic ER-like slide with known truth. It shows that the parts work together, not their accuracy."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from allred.cells import Cells
from allred.slides.slide import Box, PixelSize, Rgb
from allred.slides.stains import DAB, HAEMATOXYLIN

_WHITE_RGB = (243, 242, 244)
_TUMOR_SPACING_UM = 13.5
_STROMA_SPACING_UM = {False: 30.0, True: 19.0}  # by whether it is reactive
_NEST_UM = 45.0
# By grade; each DAB density lies midway between two grade limits.
_DAB_OD = (0.0, 0.30, 0.50, 0.85)
_HAEMATOXYLIN_OD = (0.42, 0.26, 0.20, 0.16)

Plane = NDArray[np.float32]


@dataclass(eq=False)
class DrawnSlide:
    """A `Slide` in memory, and the nuclei that were drawn on it."""

    pixels: Rgb
    truth: Cells
    pixel_size_um: float
    name: str = "synthetic.tif"
    notes: Mapping[str, str] = field(default_factory=dict)
    waiting_readers: int = 0

    def __post_init__(self) -> None:
        self.height_px, self.width_px = self.pixels.shape[:2]
        self.pixel_size: PixelSize | None = PixelSize(self.pixel_size_um, self.pixel_size_um, "as drawn")
        self.bounds_origin_px = (0, 0)

    def read(self, box: Box, reduction: int) -> Rgb:
        pixels = self.pixels[box.top : box.bottom, box.left : box.right]
        return _resized(pixels, box.width // reduction, box.height // reduction)

    def overview(self, max_side_px: int) -> Rgb:
        scale = max_side_px / max(self.width_px, self.height_px)
        return _resized(self.pixels, round(self.width_px * scale), round(self.height_px * scale))

    def save(self, path: Path) -> Path:
        """As a tiled TIFF that states its pixel size or, for another suffix, as a picture that does not."""
        if path.suffix in (".tif", ".tiff"):
            import tifffile

            per_cm = (1e4 / self.pixel_size_um,) * 2
            tifffile.imwrite(
                path, self.pixels, tile=(256, 256), resolution=per_cm, resolutionunit="CENTIMETER"
            )
        else:
            from PIL import Image

            Image.fromarray(self.pixels).save(path, quality=92, compress_level=1)
        return path


def draw_slide(
    width_px: int = 768,
    height_px: int = 576,
    *,
    percent_positive: float = 60.0,
    grade_shares: tuple[float, float, float] = (1, 1, 1),
    pixel_size_um: float = 0.5,
    stroma_share: float = 0.3,
    is_reactive: bool = False,
    glass_um: float = 0.0,
    seed: int = 0,
) -> DrawnSlide:
    """Nests of tumour in stroma, about 6,000 tumour nuclei to the square millimetre of nest.

    `percent_positive` of the tumour nuclei are stained, divided into weak, moderate and strong by
    `grade_shares`. `stroma_share` of the tissue is stroma, whose nuclei are unstained and not tumour.
    Reactive stroma has more cells, and fibres that sweep around the nests.
    `glass_um` is the width of a bare border.
    """
    rng = np.random.default_rng(seed)
    canvas = _Canvas(width_px, height_px, pixel_size_um, rng)
    tissue = canvas.tissue(glass_um)
    relief = canvas.noise(_NEST_UM)
    nests = tissue & (relief >= np.quantile(relief, stroma_share))
    canvas.paint_background(nests, tissue & ~nests, relief if is_reactive else None)

    tumor = canvas.scatter(_TUMOR_SPACING_UM, nests, clearance_um=4.0, jitter=0.15)
    stromal = canvas.scatter(_STROMA_SPACING_UM[is_reactive], tissue & ~nests, clearance_um=6.0, jitter=0.33)
    grades = _grades(len(tumor), percent_positive, grade_shares, rng)
    for centre_px, grade in zip(tumor, grades, strict=True):
        radius_um, stretch = rng.uniform(4.0, 4.9), rng.uniform(1.0, 1.2)
        haematoxylin_od = _HAEMATOXYLIN_OD[grade] * rng.uniform(0.85, 1.15)
        dab_od = _DAB_OD[grade] * rng.uniform(0.94, 1.06)
        canvas.paint_nucleus(centre_px, radius_um, stretch, rng.uniform(0, np.pi), haematoxylin_od, dab_od)
    along = is_reactive * (np.arctan2(*np.gradient(relief)) + np.pi / 2)
    for centre_px in stromal:
        column, row = centre_px.astype(int)
        if rng.random() < 0.3:  # a lymphocyte
            canvas.paint_nucleus(centre_px, 2.6, 1.0, 0.0, 0.8, 0.0)
        else:
            canvas.paint_nucleus(centre_px, 2.9, 1.8, rng.normal(along[row, column], 0.3), 0.5, 0.0)

    truth = Cells.concatenate(
        Cells.of(tumor[:, 0], tumor[:, 1], grades), Cells.of(stromal[:, 0], stromal[:, 1], 0, tumor=False)
    )
    return DrawnSlide(canvas.photograph(), truth, pixel_size_um)


def _grades(
    count: int, percent_positive: float, shares: tuple[float, float, float], rng: np.random.Generator
) -> NDArray[np.intp]:
    positive = round(count * percent_positive / 100)
    starts = count - positive + (positive * np.cumsum([0, *shares[:2]]) / sum(shares)).round()
    return rng.permutation(np.searchsorted(starts, np.arange(count), side="right"))


def _resized(pixels: Rgb, width_px: int, height_px: int) -> Rgb:
    size = max(1, width_px), max(1, height_px)
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), np.uint8)


class _Canvas:
    """The amount of each stain, in optical density."""

    def __init__(self, width_px: int, height_px: int, pixel_um: float, rng: np.random.Generator) -> None:
        self.size_px, self.pixel_um, self.rng = (width_px, height_px), pixel_um, rng
        self.haematoxylin = np.zeros((height_px, width_px), np.float32)
        self.dab = np.zeros_like(self.haematoxylin)
        self.chromatin = 0.6 * self.noise(1.0) + 0.5 * self.noise(2.2)

    def noise(self, grain_um: float, elongation: float = 1.0) -> Plane:
        """Smooth, with a spread of about one."""
        width_um, height_um = np.multiply(self.size_px, self.pixel_um)
        shape = int(height_um / grain_um) + 2, int(width_um / grain_um / elongation) + 2
        coarse = self.rng.standard_normal(shape, np.float32)
        return np.asarray(cv2.resize(coarse, self.size_px, interpolation=cv2.INTER_CUBIC), np.float32)

    def blurred(self, plane: NDArray[np.generic], sigma_um: float) -> Plane:
        return np.asarray(cv2.GaussianBlur(plane.astype(np.float32), (0, 0), sigma_um / self.pixel_um))

    def tissue(self, glass_um: float) -> NDArray[np.bool_]:
        across, down = (np.minimum(np.arange(n), np.arange(n)[::-1]) * self.pixel_um for n in self.size_px)
        return np.minimum.outer(down, across) >= glass_um * (1.4 + 0.2 * self.noise(70.0).clip(-2, 2))

    def paint_background(
        self, nests: NDArray[np.bool_], stroma: NDArray[np.bool_], relief: Plane | None
    ) -> None:
        """Fibres follow the contours of `relief`, or else lie level."""
        cytoplasm = 0.115 + 0.022 * self.noise(5.0) + 0.016 * self.noise(1.3)
        fibres = self.noise(1.8, 9) if relief is None else np.sin(20 * relief + 2.6 * self.noise(6.0))
        collagen = (0.065 + 0.028 * fibres + 0.014 * self.noise(9.0, 3)).clip(0)
        self.haematoxylin += self.blurred(nests, 1.0) * cytoplasm + self.blurred(stroma, 1.0) * collagen
        self.dab += 0.22 * self.haematoxylin

    def scatter(
        self, spacing_um: float, area: NDArray[np.bool_], clearance_um: float, jitter: float
    ) -> NDArray[np.float64]:
        """Points of a shaken and gently warped hexagonal grid that lie well inside an area."""
        spacing_px = spacing_um / self.pixel_um
        columns, rows = np.meshgrid(*(np.arange(side / spacing_px / 0.866) for side in self.size_px))
        points = np.column_stack([(columns + rows % 2 / 2).ravel(), 0.866 * rows.ravel()])
        points += 0.45 * np.sin(0.45 * points[:, ::-1] + self.rng.uniform(0, 2 * np.pi, 2))
        points = ((points + self.rng.uniform(-jitter, jitter, points.shape)) * spacing_px).round(1)
        points = points[((points >= 0) & (points < self.size_px)).all(axis=1)]
        depth_px = cv2.distanceTransform(np.pad(area, 1).astype(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
        column, row = points.astype(int).T
        return points[depth_px[row, column] * self.pixel_um >= clearance_um]

    def paint_nucleus(
        self,
        centre_px: NDArray[np.float64],
        radius_um: float,
        stretch: float,
        angle: float,
        haematoxylin_od: float,
        dab_od: float,
    ) -> None:
        reach_px = int(1.3 * radius_um * stretch / self.pixel_um) + 1
        x, y = centre_px.astype(int)
        box = Box(x, y, x + 1, y + 1).grown(reach_px).overlap(Box(0, 0, *self.size_px))
        patch = np.s_[box.top : box.bottom, box.left : box.right]
        rows, columns = np.ogrid[patch]
        # Complex numbers, in radii along the nucleus's own axes.
        place = (columns + 0.5 - centre_px[0] + 1j * (rows + 0.5 - centre_px[1])) * np.exp(-1j * angle)
        place = (place.real / stretch + 1j * place.imag * stretch) * self.pixel_um / radius_um
        distance = abs(place) * (1 + 0.05 * np.cos(3 * np.angle(place) + self.rng.uniform(0, 2 * np.pi)))
        inside = ((1 - distance) * radius_um / 0.7 + 0.5).clip(0, 1)
        membrane = np.exp(-(((distance - 0.88) / 0.15) ** 2))
        nucleolus = np.exp(-((abs(place - complex(*self.rng.uniform(-0.35, 0.35, 2))) / 0.19) ** 2))
        chromatin = self.chromatin[patch]
        blue = haematoxylin_od * (0.88 + 0.24 * chromatin + 0.3 * membrane + 0.7 * nucleolus)
        brown = dab_od * (1 + 0.16 * chromatin - 0.25 * nucleolus)
        self.haematoxylin[patch] += inside * (blue - self.haematoxylin[patch])
        self.dab[patch] += inside * (brown - self.dab[patch])

    def photograph(self) -> Rgb:
        amounts = np.dstack([self.haematoxylin, self.dab]).clip(0)
        density = cv2.transform(amounts, np.array([HAEMATOXYLIN, DAB]).T)
        light = self.blurred(
            np.exp(np.float32(-np.log(10)) * density) * np.array(_WHITE_RGB, np.float32), 0.3
        )
        light += self.rng.standard_normal((*self.dab.shape, 1), np.float32)
        return light.round().clip(0, 255).astype(np.uint8)
