"""From the stain measured in and around each nucleus to its DAB, and what a reader should know about that."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from allred.methods.default.contrast import contrast_gain
from allred.methods.default.neighbours import Neighbours
from allred.methods.interface import Columns
from allred.result import Flag
from allred.stains import off_plane_share

_CLEARLY_BROWN_OD = 0.15
_USUAL_WEAK_OD = 0.16
_CLEAN_BACKGROUND_OD = 0.05
_HEAVY_BACKGROUND_OD = 0.12
_MOST_BACKGROUND_OD = 0.2
_SATURATED_OD = 0.9
_SURELY_STAINED = (0.6, 0.9)
# Pigment comes in granules, so the more uneven the brown, the surer the network must be.
_NOISE_OD = 0.4
_SPREAD_OVER_MEAN = (0.2, 0.4)
_SURE_POSITIVE = (0.36, 0.55)
_CLEAR_CENTRE = 0.3
_MIN_SURE_NEARBY = 0.9
_MANY_SURE_NEARBY = 2.0
# Nearly all stained nuclei of the test sets lie inside these bounds. Green ink is below the first,
# red ink above it, and orange ink below the second.
_OFF_PLANE_SHARE = (-0.26, 0.18)
_LEAST_RED_OVER_STRONGEST = 0.24
_INKED_SHARE = 0.3
_MOST_LOST_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class NuclearDab:
    """DAB above the surroundings; none where the brown is taken for ink, pigment or cytoplasm."""

    found: Columns
    excess_od: NDArray[np.float32]
    """Inside over around, whatever the brown is."""
    above_cast_od: NDArray[np.float32]
    among_ink: NDArray[np.bool_]
    believed_od: NDArray[np.float32]
    doubted_od: NDArray[np.float32]

    @classmethod
    def of(cls, found: Columns, neighbours: Neighbours, min_stained: float) -> Self:
        around_od = found["around_od"].clip(0)
        excess_od = found["inside_od"] - around_od
        # A cast is darkest where the tissue is densest, so what dull nuclei nearby share is background too.
        is_dull = excess_od < _CLEARLY_BROWN_OD
        above_od = excess_od - neighbours.mean(excess_od * is_dull).clip(0, around_od)
        # Between crowded black nuclei there is no clear background, only their own spilled stain.
        stands_out = (above_od >= _CLEARLY_BROWN_OD) | (found["density"].mean(axis=1) >= _SATURATED_OD)
        spilled_share = stands_out * np.interp(found["stained"], _SURELY_STAINED, (0, 1))
        measured_od = (above_od + spilled_share * (around_od - _MOST_BACKGROUND_OD).clip(0)).clip(0)

        is_ink = _are_ink(found["density"], measured_od >= _CLEARLY_BROWN_OD, neighbours)
        unevenness = found["spread_od"] / (found["inside_od"].clip(0) + _NOISE_OD)
        is_sure = found["centre"] * found["stained"] >= np.interp(
            unevenness, _SPREAD_OVER_MEAN, _SURE_POSITIVE
        )
        sure_nearby = neighbours.sum(is_sure & ~is_ink)
        # Saturated DAB can pass for ink and faint DAB for none. Among sure positives, the density decides.
        is_stain = ((found["stained"] >= min_stained) | (sure_nearby >= _MANY_SURE_NEARBY)) & ~is_ink
        # A doubtful brown object is believed beside a sure positive, but not alone in unstained tissue.
        is_believed = sure_nearby >= _MIN_SURE_NEARBY
        stain_od = measured_od * is_stain
        return cls(found, excess_od, above_od, is_ink, stain_od * is_believed, stain_od * ~is_believed)

    def gain(self) -> float | None:
        is_positive = self.believed_od >= _CLEARLY_BROWN_OD
        # Pale leftovers in a wholly stained tumour say nothing of the counterstain.
        rows = is_positive | (self.found["centre"] >= _CLEAR_CENTRE)
        return contrast_gain(self.found["density"][rows], is_positive[rows])

    def corrected_od(self, gain: float) -> NDArray[np.float32]:
        """A gain under 1 may drop the faintest few positives, but never a weakly stained tumour.

        It does not depend on a model's own limits, since those are fitted to it.
        """
        corrected_od = (gain * self.believed_od).round(3).astype(np.float32)
        was_positive, is_scored = self.believed_od >= _USUAL_WEAK_OD, self.found["is_scored"]
        is_lost = was_positive & (corrected_od < _USUAL_WEAK_OD)
        if np.sum(is_lost & is_scored) > _MOST_LOST_SHARE * np.sum(was_positive & is_scored):
            corrected_od[is_lost] = _USUAL_WEAK_OD
        return corrected_od

    def evidence(self, least_od: float) -> dict[str, NDArray[np.bool_]]:
        """Why each nucleus is doubtful, by the field names of `Evidence`. `least_od` is the weak limit."""
        around_od = self.found["around_od"]
        is_clean = around_od < _CLEAN_BACKGROUND_OD
        is_enough = self.excess_od >= least_od
        return {
            "faint": (self.excess_od >= least_od / 2) & ~is_enough & is_clean & ~self.among_ink,
            "taken_for_cast": is_enough & (self.above_cast_od < least_od) & ~self.among_ink,
            "taken_for_ink": is_enough & self.among_ink,
            "among_ink": self.among_ink,
            "on_clean": is_clean,
            "hardly_above_brown": (around_od >= _HEAVY_BACKGROUND_OD) & (self.excess_od < 2 * around_od),
        }

    def flags(self, gain: float) -> Iterator[Flag]:
        around_od = self.found["around_od"]
        if not len(around_od):
            return
        doubted, believed = (np.sum(od >= _CLEARLY_BROWN_OD) for od in (self.doubted_od, self.believed_od))
        if doubted > max(0.005 * len(around_od), 0.25 * believed):
            message = (
                f"{doubted} isolated brown objects were not clearly stained nuclei, and count as negative. "
                "Look for faint nuclear staining."
            )
            yield Flag("doubtful_positives", message, from_image=True)
        if abs(gain - 1) > 0.1:
            message = (
                f"The darkest nuclei show that the scan's contrast is {'low' if gain > 1 else 'high'}, "
                f"so measured DAB was multiplied by {gain:.2f}. Check the grades."
            )
            yield Flag("contrast_corrected", message, from_image=True)
        if (share := np.mean(around_od >= _HEAVY_BACKGROUND_OD)) >= 0.25:
            message = (
                f"{share:.0%} of the nuclei lie in a brown background. It was subtracted, "
                "which can hide faint staining and lower the grades."
            )
            yield Flag("background_stain", message, from_image=True)
        if (share := np.mean((self.excess_od < -0.05) & (around_od >= 0.2))) >= 0.05:
            message = f"{share:.0%} of the cells are browner around the nucleus than in it. Check their dots."
            yield Flag("cytoplasmic_stain", message, from_image=True)


def _are_ink(
    density: NDArray[np.float32], is_brown: NDArray[np.bool_], neighbours: Neighbours
) -> NDArray[np.bool_]:
    """Places where many brown objects have a colour that DAB cannot have. A few such are just stain."""
    off_plane = off_plane_share(density)
    is_odd = is_brown & (
        (off_plane < _OFF_PLANE_SHARE[0])
        | (off_plane > _OFF_PLANE_SHARE[1])
        | (density[:, 0] < _LEAST_RED_OVER_STRONGEST * density.max(axis=1))
    )
    return neighbours.sum(is_odd) > _INKED_SHARE * neighbours.sum(is_brown) + 0.3
