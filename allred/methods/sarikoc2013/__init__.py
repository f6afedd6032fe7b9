"""Sarıkoç et al. 2013: Otsu's threshold, texture features and a Functional Tree."""

from collections.abc import Sequence

import msgspec
import numpy as np

from allred.cells import Cells
from allred.errors import AllredError
from allred.flags import Code, Flag
from allred.methods.interface import EVERY_NUCLEUS_COUNTED, Columns, Conclusion, Detector
from allred.methods.model_folder import ModelFolder
from allred.methods.sarikoc2013.features import FEATURES, measure
from allred.methods.sarikoc2013.segmentation import Parameters, otsu_threshold, segment
from allred.methods.sarikoc2013.tree import FunctionalTree
from allred.scoring import Grade
from allred.settings import Settings
from allred.slides.slide import PixelSize, Rgb
from allred.slides.stains import SlideColour

TREE_FILE = "tree.json"

_ONE_THRESHOLD = Flag(
    Code.ONE_THRESHOLD,
    "This method drops touching nuclei, misses pale blue ones beside brown, and may call weak stain "
    "negative. Its percentage can be far too high or too low, so use it for comparison only.",
    from_image=True,
)


class Sarikoc2013:
    grade_limits_od: tuple[float, float, float] | None = None

    def __init__(self, model: ModelFolder) -> None:
        self.model = model
        self.tree = read_tree(model)
        self._parameters = model.parameters(Parameters)
        self.pixel_size_um = self._parameters.pixel_size_um
        self.margin_px = self._parameters.margin_px

    def detector(self, colour: SlideColour, samples: Sequence[Rgb]) -> Detector:
        threshold, features = otsu_threshold(samples, colour), self.tree.features()

        def detect(rgb: Rgb) -> Columns:
            nuclei = segment(rgb, threshold, self._parameters)
            grade = self.tree.predict(measure(rgb, nuclei, features), len(nuclei))
            return {"x_px": nuclei.x_px, "y_px": nuclei.y_px, "grade": grade.astype(np.uint8)}

        return detect

    def conclude(self, found: Columns, pixel_size: PixelSize, settings: Settings) -> Conclusion:
        cells = Cells.of(found["x_px"], found["y_px"], found["grade"])
        return Conclusion(cells, [EVERY_NUCLEUS_COUNTED, _ONE_THRESHOLD])


load = Sarikoc2013


def read_tree(folder: ModelFolder) -> FunctionalTree:
    """Its classes are the grades, in order. `print` shows it as the paper's Table 3."""
    try:
        tree = msgspec.json.decode(folder.read(TREE_FILE), type=FunctionalTree)
    except msgspec.DecodeError as error:
        raise AllredError(f"{folder.path / TREE_FILE} is not a tree ({error}). Train it again.") from error
    if tree.classes != tuple(Grade.__members__) or not set(tree.features()) <= set(FEATURES):
        raise AllredError(f"{folder.path / TREE_FILE} has unknown grades or features. Train it again.")
    return tree
