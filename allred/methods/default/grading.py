"""From the stain measured in and around each nucleus to its DAB, and whether that is nuclear stain."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from allred.methods.default.contrast import contrast_gain
from allred.methods.default.doubt import Call
from allred.methods.default.neighbours import Neighbours
from allred.methods.default.parameters import Parameters
from allred.methods.default.tuning import TUNING
from allred.methods.interface import Columns
from allred.slides.stains import lowest, off_plane_share

Values = NDArray[np.float32]
Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class NuclearDab:
    """Of one region's nuclei."""

    od: Values
    """DAB above the surroundings, whatever holds it."""
    gain: float
    positive: Call

    @classmethod
    def of(cls, found: Columns, neighbours: Neighbours, parameters: Parameters) -> Self:
        min_stained, weak_od = parameters.min_stained, parameters.grade_limits_od[0]
        density, stained = found["density"], found["stained"]
        around_od = found["around_od"].clip(0)
        excess_od = found["inside_od"] - around_od
        # A cast is darkest where the tissue is densest, so what dull nuclei nearby share is background too.
        above_od = excess_od - neighbours.mean(excess_od * (excess_od < TUNING.brown_od)).clip(0, around_od)
        is_brown = above_od >= TUNING.brown_od
        blackness = is_brown * np.interp(lowest(density), TUNING.nearly_black_od, (0, 1))
        spilled_od = (around_od - TUNING.most_background_od).clip(0)
        own_od = above_od.clip(0) + spilled_od * stained * is_brown
        is_grey = density[:, 2] <= density[:, 0]
        own_od += blackness * is_grey * (np.linalg.norm(density, axis=1) - around_od - own_od).clip(0)

        is_ink, may_be_soot = _odd_colours(density, is_brown, neighbours)
        is_sure = (found["centre"] * stained >= TUNING.sure_positive) & ~is_ink
        sure_nearby = neighbours.sum(is_sure)
        # Saturated DAB can pass for pigment, and faint DAB for none. Among sure positives, density decides.
        support = np.maximum(sure_nearby, is_brown * sure_nearby.mean())
        is_stain = (support >= np.where(stained >= min_stained, *TUNING.sure_nearby)) & ~is_ink

        gain = contrast_gain(density[is_stain & is_brown], density[stained < min_stained])
        # A deep violet nucleus measures as faintly brown, so the network is overruled only by clear brown.
        is_stain &= (stained >= min_stained) | (max(gain, 1) * above_od >= TUNING.brown_od)
        od = (gain * own_od).round(3).astype(np.float32)
        never, always = parameters.stained_limits
        # Trust in a laboratory's brown does not reach what may be carbon: black, or grey on a blue nucleus.
        is_trusted = (stained > always) & ~is_ink & (blackness == 0)
        is_trusted &= (stained >= min_stained) | (density[:, 2] >= TUNING.bluest_trusted * density[:, 0])
        made = ((is_stain & (stained >= never)) | is_trusted) & (od >= np.float32(weak_od))
        loose_od, strict_od = weak_od * np.array(TUNING.stain_doubt)
        # A sure nucleus is excused a cast that covers the whole region, but not a patch such as a dried edge.
        patch_od = around_od - is_sure * np.median(around_od)
        stands_out = (excess_od >= TUNING.over_background * patch_od) | (own_od >= TUNING.black_od)
        is_believed = (stained >= max(min_stained, never)) | is_trusted
        sure = made & is_believed & (od >= strict_od) & stands_out & ~may_be_soot
        is_enough = (od >= loose_od) | (gain * excess_od >= weak_od)
        # Ink lies in places, so a colour that is odd nearly everywhere may be the scanner's.
        possible = made | (is_believed & is_enough & (~is_ink | _is_most(is_ink)))
        # The network may never have met this laboratory's brown, so it cannot rule out a clear nucleus.
        is_clear = (found["centre"] >= max(parameters.min_centre)) & (excess_od >= around_od)
        possible |= is_brown & is_clear & (stained >= never) & ~is_ink
        return cls(od, gain, Call(sure, made, possible))


def _odd_colours(density: Values, is_brown: Mask, neighbours: Neighbours) -> tuple[Mask, Mask]:
    """Places where many brown objects are too coloured for DAB, and too black. A few such are just stain."""

    def where_common(is_odd: Mask) -> Mask:
        return neighbours.sum(is_odd & is_brown) > TUNING.common_share * (neighbours.sum(is_brown) + 1)

    red, green, blue = density.T
    greenest, pinkest = TUNING.off_plane_share
    off_plane = off_plane_share(density)
    is_orange = red < green * np.where(blue < TUNING.ink_od, *TUNING.orange_red_over_green)
    if _is_most(where_common(is_orange)):  # the DAB of a vivid scan
        is_orange[:] = False
    is_coloured = (off_plane < greenest) | (off_plane > pinkest) | is_orange
    has_hue = lowest(density) < TUNING.ink_od  # in black, the hue is noise
    is_inked = where_common(is_coloured & has_hue)
    # At its edge, ink thins out to the colour of stain.
    is_inked |= neighbours.mean(is_inked) > TUNING.common_share
    is_sooty = where_common((blue <= red) & (blue >= TUNING.ink_od))
    return is_inked & has_hue, is_sooty


def _is_most(mask: Mask) -> bool:
    return bool(2 * mask.sum() > len(mask))
