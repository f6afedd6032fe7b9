"""Real tissue with its DAB removed or painted in. None of these sources is used in training."""

import csv
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from allred.slides.colour import white_point
from allred.slides.stains import DAB, HAEMATOXYLIN, SlideColour
from allred.training.default.nucleus_shapes import fit_outlines
from allred.training.default.open_sets import point_set

PIXEL_SIZE_UM = 0.5
WHITE = 240


@dataclass(frozen=True)
class Tissue:
    """Haematoxylin alone, and the nuclei that DAB can be painted into."""

    haematoxylin: np.ndarray
    nucleus: np.ndarray
    """For each pixel, the index of the nearest nucleus."""
    inside: np.ndarray
    """From 0 outside a nucleus to 1 inside."""
    tumor: np.ndarray

    @classmethod
    def of(cls, haematoxylin, x_px, y_px, tumor):
        outlines = fit_outlines(haematoxylin, x_px, y_px)
        return cls(haematoxylin, outlines.nucleus, 1 / (1 + np.exp(-2.5 * outlines.depth_px)), tumor)

    def painted(self, dab_od):
        return np.append(dab_od, 0)[self.nucleus] * self.inside

    def stained(self, dab_od, cast_od=0.0, artefact_od=0.0):
        """`dab_od` has a value for each nucleus. The cast covers everything, nuclei too."""
        dab = self.painted(dab_od) + cast_od * self.on_tissue()
        density = self.haematoxylin[..., None] * HAEMATOXYLIN + dab[..., None] * DAB + artefact_od
        return (WHITE * 10**-density).round().clip(0, 255).astype(np.uint8)

    def on_tissue(self):
        return np.clip(cv2.GaussianBlur(self.haematoxylin, (0, 0), 6) / 0.01, 0, 1)


def read_field(path: Path, pixel_size_um: float) -> np.ndarray:
    scale = pixel_size_um / PIXEL_SIZE_UM
    rgb = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
    return cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def without_dab(rgb: np.ndarray) -> np.ndarray:
    """The amount of haematoxylin, with brown nuclei turned into blue ones of an ordinary strength."""
    red = SlideColour(white_point([rgb])).optical_density(rgb)[..., 0].clip(0)
    return (0.3 * np.tanh(red / 0.3) / HAEMATOXYLIN[0]).astype(np.float32)


def breast(data: Path) -> Tissue:
    """The test patches of brca-m2c and their mirror images, with the eosin taken out."""
    fields = []
    for example in point_set(data / "brca-m2c", split="test"):
        red = example.colour.optical_density(example.rgb)[..., 0].clip(0)
        at_nuclei = np.median(red[example.y_px.astype(int) - 1, example.x_px.astype(int) - 1])
        fields.append(
            (0.4 * (red / at_nuclei).clip(max=1.6) ** 1.5, example.x_px, example.y_px, example.tumor)
        )
    return _mosaic(fields)


def prostate(data: Path) -> Tissue:
    """The fields of two-readers and their mirror images: a real counterstain. No nucleus has a class."""
    folder, fields = data / "two-readers", []
    points = list(csv.DictReader((folder / "points.csv").read_text().splitlines()))
    for row in csv.DictReader((folder / "images.csv").read_text().splitlines()):
        xy_px = np.array([(float(p["x"]), float(p["y"])) for p in points if p["image"] == row["image"]])
        x_px, y_px = xy_px.T * float(row["mpp"]) / PIXEL_SIZE_UM
        haematoxylin = without_dab(read_field(folder / row["image"], float(row["mpp"])))
        fields.append((haematoxylin, x_px, y_px, np.ones(len(x_px))))
    return _mosaic(fields)


def _mosaic(fields) -> Tissue:
    fields = fields + [(stain[:, ::-1], stain.shape[1] - x, y, tumor) for stain, x, y, tumor in fields]
    side_px, border_px = max(max(stain.shape) for stain, *_ in fields), 40
    canvas = np.zeros(
        (-(-len(fields) // 4) * side_px + 2 * border_px, 4 * side_px + 2 * border_px), np.float32
    )
    points = []
    for index, (stain, x_px, y_px, tumor) in enumerate(fields):
        top, left = border_px + index // 4 * side_px, border_px + index % 4 * side_px
        canvas[top : top + stain.shape[0], left : left + stain.shape[1]] = stain
        points.append(np.c_[x_px + left, y_px + top, tumor])
    x_px, y_px, tumor = np.concatenate(points).T
    return Tissue.of(canvas, x_px, y_px, tumor > 0)
