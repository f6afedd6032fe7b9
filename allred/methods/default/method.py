"""The default method behind the common interface."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from allred.cells import Cells
from allred.flags import Code, Flag
from allred.methods import shipped_model
from allred.methods.default import maps
from allred.methods.default.detection import MARGIN_PX, TileDetector
from allred.methods.default.doubt import Call, Calls
from allred.methods.default.grading import NuclearDab
from allred.methods.default.neighbours import Neighbours
from allred.methods.default.parameters import Parameters
from allred.methods.default.peaks import are_nuclei
from allred.methods.default.taught import taught_probability, with_shifts
from allred.methods.default.tumor import tumor_call, tumor_limits
from allred.methods.default.tuning import TUNING
from allred.methods.interface import EVERY_NUCLEUS_COUNTED, NO_EXAMPLE, Columns, Conclusion, Detector
from allred.methods.model_folder import ModelFolder
from allred.methods.runtime import load_network
from allred.settings import MethodName, Settings
from allred.slides.slide import PixelSize, Rgb
from allred.slides.stains import SlideColour

if TYPE_CHECKING:
    import torch

NUCLEI, TISSUE = "nuclei", "tissue"

_EARLIER_MODEL = Flag(
    Code.EARLIER_MODEL,
    "This model was made by release 0.2, whose network can take carbon and pigment for stain. "
    "Check the positive nuclei, and train the model again.",
    from_image=True,
)


class DefaultMethod:
    pixel_size_um = maps.PIXEL_SIZE_UM
    margin_px = MARGIN_PX

    def __init__(self, model: ModelFolder) -> None:
        self.model = model = completed(model)
        self._parameters = model.parameters(Parameters)
        self.grade_limits_od: tuple[float, float, float] | None = self._parameters.grade_limits_od
        self._nuclei = load_network(model, NUCLEI, _nucleus_network)
        self._tissue = load_network(model, TISSUE, _tissue_network)

    def detector(self, colour: SlideColour, samples: Sequence[Rgb]) -> Detector:
        detect = TileDetector(self._nuclei, self._tissue, colour, min(self._parameters.min_centre))
        return lambda tile: with_shifts(detect(tile), self._parameters.tumor_weights)

    def conclude(self, found: Columns, pixel_size: PixelSize, settings: Settings) -> Conclusion:
        cells, flags, doubts = conclude(found, pixel_size, settings, self._parameters)
        return Conclusion(cells, [*flags, *([_EARLIER_MODEL] if self.model.elsewhere else [])], doubts)


def conclude(found: Columns, pixel_size: PixelSize, settings: Settings, parameters: Parameters) -> Conclusion:
    """Each group of regions is judged on its own nuclei, so that nothing else can move its score."""
    count, probability = len(found["group"]), found["tumor"].copy()
    is_nucleus, dab_od = np.zeros(count, bool), np.zeros(count, np.float32)
    limits, positive = np.zeros((3, count), np.float32), np.zeros((3, count), bool)
    gains = []
    order = np.argsort(found["group"], kind="stable")
    for peaks in np.split(order, np.flatnonzero(np.diff(found["group"][order])) + 1):
        group = _rows(found, peaks)
        is_kept = are_nuclei(group, Neighbours.of(group, pixel_size), parameters)
        if not is_kept.any():
            continue
        rows, group = peaks[is_kept], _rows(group, is_kept)
        nearby = Neighbours.of(group, pixel_size)
        dab, probability[rows] = NuclearDab.of(group, nearby, parameters), taught_probability(group, nearby)
        is_nucleus[rows], dab_od[rows], positive[:, rows] = True, dab.od, dab.positive
        gains.append(dab.gain)
        if not settings.all_nuclei:
            around = Neighbours.of(group, pixel_size, TUNING.surest_within_um)
            limits[:, rows] = tumor_limits(group["tumor"], dab.positive.made, around, parameters)

    found, dab_od = _rows(found | {"tumor": probability}, is_nucleus), dab_od[is_nucleus]
    is_tumor = tumor_call(found, limits[:, is_nucleus], pixel_size, refits=not settings.all_nuclei)
    is_positive = Call(*positive[:, is_nucleus])
    level = np.searchsorted(np.array(parameters.grade_limits_od, np.float32), dab_od, side="right")
    grade = (level * is_positive.made).astype(np.uint8)
    cells = Cells.of(found["x_px"], found["y_px"], grade, is_tumor.made, dab_od)
    flags = [*_contrast_flags(gains), *([EVERY_NUCLEUS_COUNTED] if settings.all_nuclei else [])]
    is_moved = (found["example"] == NO_EXAMPLE) & (is_tumor.made != (found["tumor"] >= limits[1, is_nucleus]))
    if is_moved.any():
        gained, lost = (is_moved & is_tumor.made).sum(), (is_moved & ~is_tumor.made).sum()
        message = (
            f"Outside the examples, {gained:,} nuclei became tumour, and {lost:,} stroma. Check the dots."
        )
        flags.append(Flag(Code.EXAMPLES_MOVED, message, from_image=True))
    return Conclusion(cells, flags, Calls(settings.marker, is_tumor, is_positive, grade).doubts)


def completed(model: ModelFolder) -> ModelFolder:
    """A folder of release 0.2 has no tissue network, and borrows the shipped one with its limits."""
    if f"{TISSUE}.onnx" in model.manifest.sha256:
        return model
    shipped = ModelFolder.open(shipped_model(MethodName.DEFAULT))
    own = {name: value for name, value in model.manifest.parameters.items() if name != "min_tumor"}
    manifest = msgspec.structs.replace(
        model.manifest,
        parameters=shipped.manifest.parameters | own,
        sha256=shipped.manifest.sha256 | model.manifest.sha256,
    )
    borrowed = {name: shipped.path for name in manifest.sha256 if name.startswith(TISSUE)}
    return replace(model, manifest=manifest, elsewhere=borrowed)


def _rows(found: Columns, rows: np.ndarray) -> Columns:
    return {name: column[rows] for name, column in found.items()}


def _contrast_flags(gains: Sequence[float]) -> list[Flag]:
    if (gain := max(gains, default=1)) < TUNING.notable_gain:
        return []
    message = (
        f"The darkest nuclei show a scan of low contrast, so DAB was multiplied by up to {gain:.1f}. "
        "Check the grades."
    )
    return [Flag(Code.CONTRAST_CORRECTED, message, from_image=True)]


def _nucleus_network() -> "torch.nn.Module":
    from allred.methods.default.network import NucleusNetwork

    return NucleusNetwork()


def _tissue_network() -> "torch.nn.Module":
    from allred.methods.default.tissue_network import TissueNetwork

    return TissueNetwork()
